#include "report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/analysis/findings.hpp"
#include "report/analysis/number_format.hpp"
#include "report/render/chart.hpp"
#include "report/render/csv.hpp"
#include "report/render/figures.hpp"
#include "report/render/tables.hpp"
#include "support/files.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

/// Further curves get their tables only: nobody reads more plots, and each costs a file.
constexpr std::size_t max_plotted = 12;

std::string file_suffix(std::size_t index) { return index == 0 ? "" : fmt::format("-{}", index + 1); }

std::string describe_workload(const Workload& workload) {
  return describe_task(workload) + "; " + describe_hardware(workload) + ".";
}

/// Groups the runs that have epochs by their workload, longest and then newest first. A resumed run lists the
/// earlier epochs too, so it stands for the runs that it continues.
std::map<Workload, std::vector<const Run*>> group_training_runs(const std::vector<Run>& runs) {
  std::map<Workload, std::vector<const Run*>> groups;
  for (const Run& run : runs) {
    if (!run.epochs.empty()) groups[run.workload].push_back(&run);
  }
  for (auto& [workload, group] : groups) {
    std::ranges::stable_sort(group, std::greater{}, [](const Run* run) {
      return std::pair<std::size_t, std::string_view>(run->epochs.size(), run->provenance.started_at);
    });
    std::vector<const Run*> kept;
    for (const Run* run : group) {
      const bool continued = std::ranges::any_of(kept, [run](const Run* later) {
        return later->epochs.size() > run->epochs.size() &&
               std::equal(run->epochs.begin(), run->epochs.end(), later->epochs.begin());
      });
      if (!continued) kept.push_back(run);
    }
    group = kept;
  }
  return groups;
}

/// Lays out the page and, from the same blocks, the shorter summary.
class ReportBuilder {
 public:
  ReportBuilder(const RecordSet& records, const std::optional<SizingGoal>& goal,
                const std::optional<RegressionCheck>& regression)
      : collection_(records), goal_(goal), curves_(make_curves(records.runs)) {
    add_findings(regression);
    if (regression) add_comparisons(*regression);
    for (std::size_t i = 0; i < curves_.size(); ++i) add_curve(i);
    add_allreduces();
    add_trainings();
    add_left_out();
    add_provenance();
  }

  RenderedReport finish() const {
    RenderedReport report{.files = {{"report.html", to_html(page_)},
                                    {"report.md", to_markdown(page_)},
                                    {"scaling.csv", to_csv(curves_, collection_.runs)}},
                          .summary = to_text(summary_)};
    const auto add_files = [&](const Figures& figures) {
      for (const Figure& figure : figures) report.files[figure.file] = figure.svg;
    };
    if (curves_.empty()) add_files(empty_throughput_figure());
    for (const DocumentBlock& block : page_) {
      if (const auto* figures = std::get_if<Figures>(&block)) add_files(*figures);
    }
    return report;
  }

 private:
  void add(DocumentBlock block) { page_.push_back(std::move(block)); }

  void add_figures(Figures figures) {
    if (!figures.empty()) add(std::move(figures));
  }

  void add_to_page_and_summary(const DocumentBlock& block) {
    page_.push_back(block);
    summary_.push_back(block);
  }

  std::string title_of(std::size_t index) const {
    return (curves_.size() > 1 ? fmt::format("Curve {}: ", index + 1) : "") +
           curves_[index].describe_scaling();
  }

  void add_findings(const std::optional<RegressionCheck>& regression) {
    add(Heading{1, "Scaling report"});
    const bool several = curves_.size() > 1;
    if (curves_.size() == 1)
      add(Paragraph{curves_[0].describe_scaling() + "; " + describe_workload(curves_[0].key.workload)});
    if (several)
      add(Paragraph{fmt::format("{} curves: runs of different work are kept apart.", curves_.size())});
    add(Heading{2, "Findings"});
    if (regression) add_to_page_and_summary(Findings{finding_of(*regression)});

    for (std::size_t i = 0; i < std::min(curves_.size(), max_plotted); ++i) {
      if (several) add_to_page_and_summary(Heading{3, title_of(i)});
      if (several) add(Paragraph{describe_workload(curves_[i].key.workload)});
      if (curves_[i].points.size() > 1) add(highlights_of(curves_[i]));
      Findings findings = findings_of(curves_[i]);
      if (goal_) {
        const JobSizing sizing(curves_[i], *goal_, collection_.allreduce_runs);
        findings.push_back({"For " + sizing.question() + ":", sizing.verdict()});
      }
      add_to_page_and_summary(findings);
    }
    Findings general = findings_of(collection_);
    if (goal_ && curves_.empty())
      general.push_back({"No estimate:", "sizing a job takes a measured run.", Tone::warning});
    if (general.empty()) return;
    if (several) add_to_page_and_summary(Heading{3, "All runs"});
    add_to_page_and_summary(general);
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
    const Curve& curve = curves_[index];
    const std::string suffix = file_suffix(index);
    const bool plotted = index < max_plotted;
    add_to_page_and_summary(Heading{2, title_of(index)});
    summary_.emplace_back(Paragraph{describe_workload(curve.key.workload)});
    if (plotted) {
      add_figures(throughput_figure(curve, suffix));
      add_figures(scaling_figures(curve, suffix));
    } else {
      add(Paragraph{describe_workload(curve.key.workload)});
    }
    add_to_page_and_summary(points_table(curve));
    const Point &baseline = curve.baseline(), &node = curve.main_baseline();
    add_to_page_and_summary(Paragraph{fmt::format(
        "Images/s is the median of the runs. Speed-up and efficiency are against {}{}.",
        curve.describe_point(baseline),
        &node == &baseline ? "" : "; the last column is efficiency against " + curve.describe_point(node))});
    if (!plotted) return;
    add_figures(phases_figure(curve, suffix));
    add_sizing(curve, suffix);
  }

  void add_sizing(const Curve& curve, const std::string& suffix) {
    const JobSizing sizing(curve, goal_.value_or(SizingGoal{}), collection_.allreduce_runs);
    if (!sizing.model) return;
    add(Heading{3, fmt::format("How many {}s does a job need?", sizing.unit)});
    add(Findings{{"For " + sizing.question() + ":", sizing.verdict()}});
    add_figures(sizing_figure(sizing, suffix));
    add(sizing_table(sizing));
    add(Paragraph{fmt::format(
        "Projections are not measurements. They come from a model of one step, where x is the size as a "
        "multiple of "
        "{}: {}. It is within {} of every point that it was fitted to. Times leave out start-up, validation "
        "and "
        "checkpoints{}.{} Size another job with --epochs, --images and --hours.",
        sizing.fitted_from, sizing.model->formula(), format_percent(sizing.model->max_relative_error(), 1),
        curve.key.workload.data.empty() ? ", and on random data the reading of images" : "",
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

  void add_allreduces() {
    if (collection_.allreduce_runs.empty()) return;
    add_to_page_and_summary(Heading{2, "Allreduce benchmark"});
    add_to_page_and_summary(allreduce_table(collection_.allreduce_runs));
  }

  void add_trainings() {
    std::size_t index = 0;
    for (const auto& [workload, runs] : group_training_runs(collection_.runs)) {
      if (index == 0) add(Heading{2, "Training"});
      add(Paragraph{describe_workload(workload)});
      const std::span plotted = std::span(runs).first(std::min(runs.size(), colour_count));
      if (index < max_plotted) add_figures(training_figures(plotted, file_suffix(index)));
      add(training_table(runs));
      if (std::ranges::any_of(runs, [](const Run* run) { return run->target.has_value(); })) {
        summary_.insert(summary_.end(), {Heading{2, "Time to accuracy"},
                                         Paragraph{describe_workload(workload)}, training_table(runs)});
      }
      ++index;
    }
  }

  void add_left_out() {
    const Table runs = left_out_table(collection_.runs);
    if (!runs.rows.empty()) {
      add_to_page_and_summary(Heading{2, "Runs kept out of the efficiency figures"});
      add_to_page_and_summary(runs);
    }
    if (!collection_.skipped.empty()) {
      add(Heading{2, "Skipped files"});
      add(skipped_table(collection_.skipped));
    }
  }

  void add_provenance() {
    add(Heading{2, "Provenance"});
    add(Paragraph{
        "Made from " + format_count(collection_.runs.size(), "run record") +
        ". Throughput is all ranks' images over the wall time of whole training steps, with the wait for "
        "data and without warm-up. Efficiency is the speed-up divided by the growth in cores or GPUs."});
    const Table provenance = provenance_table(collection_.runs);
    if (!provenance.rows.empty()) add(provenance);
    add(records_table(collection_.runs));
  }

  const RecordSet& collection_;
  std::optional<SizingGoal> goal_;
  std::vector<Curve> curves_;
  Document page_;
  Document summary_;
};

}  // namespace

RenderedReport make_report(const RecordSet& records, const std::optional<SizingGoal>& goal,
                           const std::optional<RegressionCheck>& regression) {
  return ReportBuilder(records, goal, regression).finish();
}

void write_report(const RenderedReport& report, const fs::path& folder) {
  for (const auto& [name, contents] : report.files) write_file(folder / name, contents);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (report.files.contains(name) || !is_figure_name(name) || !entry.is_regular_file()) continue;
    if (MappedFile(entry).text().starts_with(svg_signature)) fs::remove(entry);
  }
}

}  // namespace trainer::report
