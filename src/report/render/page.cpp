#include "report/render/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "report/analysis/number_format.hpp"
#include "report/render/figures.hpp"
#include "report/render/sections.hpp"
#include "report/render/tables.hpp"

namespace trainer::report {
namespace {

Paragraph workload_paragraph(const Workload& workload) { return {describe_workload(workload) + "."}; }

/// Two points fit any model exactly, so their error says nothing.
std::string describe_fit(const JobSizing& sizing) {
  if (sizing.fitted_points > 2)
    return "It is within " + format_percent(sizing.model->max_relative_error(), 1) +
           " of every point that it was fitted to.";
  return "It was fitted to only " + format_count(sizing.fitted_points, "point") +
         ", so its error is unknown; measure another size.";
}

/// Lays out the page and, from the same blocks, the shorter summary.
class ReportBuilder {
 public:
  explicit ReportBuilder(const Analysis& analysis)
      : analysis_(analysis), records_(analysis.records), curves_(analysis.curves) {
    add_findings();
    if (analysis.is_about_training()) add_trainings();
    if (analysis.request.regression) add_comparisons(*analysis.request.regression);
    add_screens();
    for (std::size_t i = 0; i < analysis.comparisons.size(); ++i)
      add_section(comparison_section(analysis.comparisons[i], file_suffix(i)));
    if (!analysis.histories.empty()) add_section(history_section(analysis.histories));
    for (std::size_t i = 0; i < curves_.size(); ++i)
      analysis.is_about_training() ? add_speed(i) : add_curve(i);
    add_benchmarks();
    if (!analysis.is_about_training()) add_trainings();
    for (const Run& run : records_.evaluations) {
      for (DocumentBlock& block : evaluation_section(run)) add(std::move(block));
    }
    add_left_out();
    add_provenance();
  }

  ReportPage finish() { return {std::move(page_), std::move(summary_)}; }

 private:
  void add(DocumentBlock block) { page_.push_back(std::move(block)); }

  void add_figures(Figures figures) {
    if (!figures.empty()) add(std::move(figures));
  }

  void add_to_page_and_summary(const DocumentBlock& block) {
    page_.push_back(block);
    summary_.push_back(block);
  }

  void add_section(const Document& section, bool with_figures = true) {
    for (const DocumentBlock& block : section) {
      if (!std::holds_alternative<Figures>(block)) {
        add_to_page_and_summary(block);
      } else if (with_figures) {
        add(block);
      }
    }
  }

  std::string title_of(std::size_t index) const {
    return (curves_.size() > 1 ? fmt::format("Curve {}: ", index + 1) : "") +
           curves_[index].curve.describe_scaling();
  }

  std::string title() const {
    if (!analysis_.request.title.empty()) return analysis_.request.title;
    if (analysis_.is_scaling_study()) return "Scaling report";
    if (analysis_.is_about_training()) return "Training report";
    if (!records_.evaluations.empty() && records_.all_runs().empty()) return "Evaluation report";
    if (!records_.acceptances.empty()) return "Acceptance report";
    return analysis_.screened.empty() ? "Benchmark report" : "Screening report";
  }

  void add_findings() {
    add(Heading{1, title()});
    const std::size_t curves = analysis_.is_about_training() ? 0 : curves_.size();
    const bool several = curves > 1;
    if (curves == 1)
      add(Paragraph{curves_[0].curve.describe_scaling() + "; " +
                    describe_workload(curves_[0].curve.key.workload) + "."});
    if (several)
      add(Paragraph{fmt::format("{} curves: runs of different work are kept apart.", curves_.size())});
    add(Heading{2, "Findings"});
    if (analysis_.is_about_training() && analysis_.trainings.size() == 1) {
      if (Highlights highlights = highlights_of(analysis_.trainings[0]); !highlights.empty())
        add(std::move(highlights));
    }
    if (!analysis_.leading_findings.empty()) add_to_page_and_summary(analysis_.leading_findings);
    for (const Run& run : records_.evaluations) add_to_page_and_summary(Findings{finding_of_evaluation(run)});

    for (std::size_t i = 0; i < std::min(curves, max_plotted); ++i) {
      const Curve& curve = curves_[i].curve;
      if (several) add_to_page_and_summary(Heading{3, title_of(i)});
      if (several) add(workload_paragraph(curve.key.workload));
      if (curve.points.size() > 1) add(highlights_of(curve));
      add_to_page_and_summary(curves_[i].findings);
    }
    if (analysis_.general_findings.empty()) return;
    if (several) add_to_page_and_summary(Heading{3, "All runs"});
    add_to_page_and_summary(analysis_.general_findings);
  }

  /// Shows the screens that have the latest verdict on any node.
  void add_screens() {
    std::set<const Run*> current;
    for (const ScreenedHost& host : analysis_.screened) current.insert(host.run);
    for (std::size_t index = 0; const Run* run : current) {
      add_section(screen_section(*run, file_suffix(index)), /*with_figures=*/index < max_plotted);
      ++index;
    }
  }

  void add_comparisons(const RegressionCheck& regression) {
    add_to_page_and_summary(Heading{2, "Against the baseline"});
    for (std::span<const PointComparison> rest = regression.comparisons; !rest.empty();) {
      const std::string& workload = rest.front().workload;
      const std::size_t alike =
          std::ranges::find_if(rest, [&](const PointComparison& pair) { return pair.workload != workload; }) -
          rest.begin();
      add_to_page_and_summary(Paragraph{workload.empty() ? "Layouts with no measured run." : workload + "."});
      add_to_page_and_summary(comparison_table(rest.first(alike)));
      rest = rest.subspan(alike);
    }
  }

  void add_curve(std::size_t index) {
    const Curve& curve = curves_[index].curve;
    const std::string suffix = file_suffix(index);
    const bool plotted = index < max_plotted;
    add_to_page_and_summary(Heading{2, title_of(index)});
    summary_.emplace_back(workload_paragraph(curve.key.workload));
    if (plotted) {
      add_figures(throughput_figure(curve, suffix));
      add_figures(scaling_figures(curve, suffix));
    } else {
      add(workload_paragraph(curve.key.workload));
    }
    add_to_page_and_summary(points_table(curve));
    const Point &baseline = curve.baseline(), &node = curve.main_baseline();
    add_to_page_and_summary(Paragraph{fmt::format(
        "Images/s is the median of the runs. Speed-up and efficiency are against {}{}.",
        curve.describe_point(baseline),
        &node == &baseline ? "" : ", and in the next column against " + curve.describe_point(node))});
    if (!plotted) return;
    add_figures(phases_figure(curve, suffix));
    add_figures(energy_figure(curve, suffix));
    if (const std::optional<JobSizing>& sizing = curves_[index].sizing; sizing && sizing->model)
      add_sizing(curve, *sizing, suffix);
  }

  /// Shows the one point of a curve that is no part of a scaling study.
  void add_speed(std::size_t index) {
    const Curve& curve = curves_[index].curve;
    if (index == 0) add_to_page_and_summary(Heading{2, "Speed"});
    add_to_page_and_summary(workload_paragraph(curve.key.workload));
    add_to_page_and_summary(curves_[index].findings);
    if (index >= max_plotted) return;
    add_figures(phases_figure(curve, file_suffix(index)));
    add_figures(energy_figure(curve, file_suffix(index)));
  }

  void add_sizing(const Curve& curve, const JobSizing& sizing, const std::string& suffix) {
    add(Heading{3, fmt::format("How many {}s does a job need?", sizing.unit)});
    add(Findings{{"For " + sizing.question() + ":", sizing.verdict()}});
    add_figures(sizing_figure(sizing, suffix));
    add(sizing_table(sizing));
    add(Paragraph{fmt::format(
        "Projections are not measurements. They come from a model of one step, where x is the size as a "
        "multiple of {}: {}. {} Times leave out {}.{} Size another job "
        "with --epochs, --images and --hours.",
        sizing.fitted_from, sizing.model->formula(), describe_fit(sizing), sizing.left_out,
        curve.key.is_strong_scaling
            ? ""
            : " The batch grows with the machine, and a very large one may need more epochs.")});
    if (sizing.benchmarked_nodes == 0) return;
    add(Paragraph{
        "A projected step lasts at least until backward begins, and then for as long as the exchange takes "
        "by the allreduce benchmark, which ran on up to " +
        format_count(sizing.benchmarked_nodes, "node") +
        ", less what can travel during the next forward pass."});
  }

  void add_benchmarks() {
    if (!records_.allreduce_runs.empty())
      add_section({Heading{2, "Allreduce benchmark"}, allreduce_table(records_.allreduce_runs)});
    if (const Table table = message_size_table(records_.allreduce_runs); !table.rows.empty())
      add_section({Heading{3, "By the size of the message"}, table});
    if (const Table table = io_table(records_.io_runs); !table.rows.empty())
      add_section({Heading{2, "Reading and loading images"}, table});
  }

  void add_trainings() {
    for (std::size_t index = 0; index < analysis_.trainings.size(); ++index) {
      const TrainingRanking& ranking = analysis_.trainings[index];
      const Paragraph description = describe_trainings(ranking);
      const Table table = training_table(ranking);
      if (index == 0) add(Heading{2, "Training"});
      add(description);
      if (index < max_plotted) add_figures(training_figures(ranking, file_suffix(index)));
      add(table);
      const bool has_target =
          std::ranges::any_of(ranking.runs, [](const Run* run) { return run->record.target.has_value(); });
      if (has_target || ranking.is_search())
        summary_.insert(
            summary_.end(),
            {Heading{2, has_target ? "Time to accuracy" : "Trainings, the best first"}, description, table});
    }
  }

  void add_left_out() {
    const Table runs = left_out_table(records_.all_runs());
    if (!runs.rows.empty()) {
      add_to_page_and_summary(Heading{2, analysis_.is_about_training()
                                             ? "Jobs that were stopped or not measured"
                                             : "Runs kept out of the efficiency figures"});
      add_to_page_and_summary(runs);
    }
    if (!records_.skipped.empty()) {
      add(Heading{2, "Skipped files"});
      add(skipped_table(records_.skipped));
    }
  }

  void add_provenance() {
    const std::vector<const Run*> runs = records_.all_runs();
    add(Heading{2, "Provenance"});
    add(Paragraph{"Made from " + format_count(runs.size() + records_.evaluations.size(), "run record") + "." +
                  (runs.empty() ? "" : " " + std::string(throughput_definition)) +
                  (analysis_.is_scaling_study()
                       ? " Efficiency is the speed-up divided by the growth in cores or GPUs."
                       : "")});
    const Table provenance = provenance_table(runs);
    if (!provenance.rows.empty()) add(provenance);
    if (!runs.empty()) add(records_table(runs));
  }

  const Analysis& analysis_;
  const RecordSet& records_;
  const std::vector<CurveAnalysis>& curves_;
  Document page_;
  Document summary_;
};

}  // namespace

ReportPage lay_out_report(const Analysis& analysis) { return ReportBuilder(analysis).finish(); }

}  // namespace trainer::report
