// What the report's files hold.
#pragma once

#include "report/analysis/analysis.hpp"
#include "report/analysis/curve.hpp"
#include "report/analysis/training_ranking.hpp"
#include "report/render/document.hpp"

#include <span>
#include <string>

namespace trainer::report {

struct ReportPage {
  Document whole;
  Document summary;  ///< These findings and tables go to standard output.
};

/// Every report.md has this text, which tells it from a user's.
constexpr std::string_view throughput_definition =
    "Throughput is all ranks' images over the wall time of whole training steps, with the wait for data and "
    "without warm-up.";

ReportPage lay_out_report(const Analysis& analysis);

/// Returns a summary of the first curve that prints on one page. There must be a curve.
Document proposal_page(const Analysis& analysis);

/// Returns the curve's table in LaTeX, with a caption that says what was measured.
std::string proposal_latex(const Curve& curve);

/// These are scaling.csv's first columns.
constexpr std::string_view scaling_csv_signature =
    "curve,status,scaling,nodes,ranks,threads_per_rank,cores,gpus,";

/// Returns a row for each point, then one for each run that is on no curve. It holds no projections.
std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs);

/// These are training.csv's first columns.
constexpr std::string_view training_csv_signature =
    "place,name,best_val_top1,best_epoch,status,last_epoch,train_loss,train_top1,val_loss,val_top1,"
    "images_per_second,ranks,global_batch_size,data,set,";

/// Returns a row for each training, with a further column for each setting that differs within a ranking.
std::string to_csv(std::span<const TrainingRanking> rankings);

/// Returns every point, finding and verdict for scripts, as docs/report.md describes.
std::string to_summary_json(const Analysis& analysis);

}  // namespace trainer::report
