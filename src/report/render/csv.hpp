#pragma once

#include <span>
#include <string>

#include "report/analysis/curve.hpp"
#include "report/analysis/training_ranking.hpp"

namespace trainer::report {

/// Returns a row for each point, then one for each run that is on no curve. It holds no projections.
std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs);

/// These are training.csv's first columns.
constexpr std::string_view training_csv_signature =
    "place,name,best_val_top1,best_epoch,status,last_epoch,train_loss,train_top1,val_loss,val_top1,"
    "images_per_second,ranks,global_batch_size,data,set,";

/// Returns a row for each training, with a further column for each setting that differs within a ranking.
std::string to_csv(std::span<const TrainingRanking> rankings);

}  // namespace trainer::report
