#include "report/render/sections.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/analysis/number_format.hpp"
#include "report/render/figures.hpp"
#include "report/render/tables.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

using Metric = std::optional<double> EpochSummary::*;

/// Draws each run's validation values as a solid line and its training values as a dashed one.
LineChart epoch_chart(const TrainingRanking& ranking, const std::string& title, Metric training,
                      Metric validation, double factor) {
  constexpr std::size_t legend_characters = 58;
  LineChart chart{{title, "Solid: validation. Dashed: training.", ChartFrame::half_width},
                  {.title = "Epoch"},
                  {.title = title}};
  long last_epoch = 0;
  for (std::size_t i = 0; i < std::min(ranking.runs.size(), colour_count); ++i) {
    const Run& run = *ranking.runs[i];
    std::string name =
        printable("Run " + std::to_string(i + 1) + ": " + ranking.describe(run), legend_characters);
    for (const Metric value : {validation, training}) {
      Series series{.colour = static_cast<Colour>(i),
                    .line = value == training ? Series::Line::dashed : Series::Line::solid};
      for (const EpochSummary& epoch : run.record.epochs) {
        if (!(epoch.*value)) continue;
        series.data_points.push_back({static_cast<double>(epoch.epoch), *(epoch.*value) * factor});
        last_epoch = std::max<long>(last_epoch, epoch.epoch);
      }
      if (series.data_points.empty()) continue;
      series.marker = series.data_points.size() > 20 ? Series::Marker::none
                      : value == training            ? Series::Marker::hollow
                                                     : Series::Marker::filled;
      series.name = std::exchange(name, "");
      chart.series.push_back(std::move(series));
    }
  }
  // Round ticks would fall between so few epochs.
  for (long epoch = 1; last_epoch <= 10 && epoch <= last_epoch; ++epoch)
    chart.x.ticks.push_back({static_cast<double>(epoch), std::to_string(epoch)});
  return chart;
}

/// Returns a loss well above that of guessing, and above where some run spends all its training.
double highest_useful_loss(const TrainingRanking& ranking) {
  double calmest = HUGE_VAL;
  for (const Run* run : ranking.runs) {
    if (run->record.epochs.empty()) continue;
    const double highest =
        std::ranges::max(run->record.epochs, {}, &EpochSummary::train_loss).train_loss.value_or(HUGE_VAL);
    calmest = std::min(calmest, std::max(highest, run->record.epochs.back().val_loss.value_or(0)));
  }
  return std::ceil(1.5 * std::max(calmest, std::log(std::max(ranking.runs.front()->workload.classes, 2L))));
}

/// One diverged run would otherwise press all the others against the axis.
void cut_off_above(double limit, LineChart& chart) {
  bool has_cut = false;
  for (Series& series : chart.series) {
    for (DataPoint& point : series.data_points) {
      has_cut = has_cut || point.y > limit;
      point.y = std::min(point.y, limit);
    }
  }
  if (has_cut) chart.frame.subtitle += " Cut off at " + format_axis_number(limit) + ".";
}

std::string describe_time_to_accuracy(const std::optional<TimeToTarget>& target) {
  if (!target) return "";
  if (!target->reached) return "not reached";
  return target->seconds ? format_seconds(*target->seconds) : "reached";
}

}  // namespace

Paragraph describe_trainings(const TrainingRanking& ranking) {
  const Workload& workload = ranking.runs.front()->workload;
  const bool is_alike =
      std::ranges::all_of(ranking.runs, [&](const Run* run) { return run->workload == workload; });
  const long images = validation_images_of(*ranking.runs.front());
  return {(is_alike ? describe_workload(workload)
                    : format_count(ranking.runs.size(), "training") + " on " + workload.data) +
          (images > 0 ? "; scored on the same " + format_count(images, "image") + "." : ".")};
}

Figures training_figures(const TrainingRanking& ranking, const std::string& suffix) {
  LineChart loss = epoch_chart(ranking, "Loss", &EpochSummary::train_loss, &EpochSummary::val_loss, 1);
  cut_off_above(highest_useful_loss(ranking), loss);
  LineChart accuracy =
      epoch_chart(ranking, "Top-1 accuracy", &EpochSummary::train_top1, &EpochSummary::val_top1, 100);
  accuracy.y.suffix = "%";
  Figures figures;
  if (!loss.series.empty()) figures.push_back(make_figure("loss", suffix, draw(loss)));
  if (!accuracy.series.empty()) figures.push_back(make_figure("accuracy", suffix, draw(accuracy)));
  return figures;
}

Table training_table(const TrainingRanking& ranking) {
  Table table{.columns = {{"Run"}, {"Name", Table::left}, {"Set", Table::left}}};
  for (const std::string& key : ranking.differing) table.columns.push_back({key});
  table.columns.insert(table.columns.end(), {{"Best top-1"},
                                             {"In epoch"},
                                             {"Time to it"},
                                             {"Node-hours"},
                                             {"PFLOP"},
                                             {"Record", Table::left},
                                             {"Status", Table::left},
                                             {"Ranks"},
                                             {"Batch"},
                                             {"Epoch"},
                                             {"Train loss"},
                                             {"Train top-1"},
                                             {"Val. loss"},
                                             {"Val. top-1"},
                                             {"Images/s"},
                                             {"Target top-1"},
                                             {"Time to target"},
                                             {"kWh to solution"}});
  for (const Run* run : ranking.runs) {
    const EpochSummary& last = last_epoch_of(*run);
    const EpochSummary& best = best_epoch_of(*run);
    const TrainingCost cost = cost_to_best_epoch(*run);
    std::vector<Table::Cell> cells{format_count(table.rows.size() + 1, ""), run->name, run->workload.set};
    for (const std::string& key : ranking.differing) cells.emplace_back(setting_of(*run, key));
    cells.insert(
        cells.end(),
        {percent_or_blank(best.val_top1), best.val_top1 ? format_count(best.epoch, "") : "",
         cost.seconds ? format_seconds(*cost.seconds) : "",
         cost.node_seconds ? format_number(*cost.node_seconds / 3600) : "",
         cost.flops ? format_number(*cost.flops / 1e15) : "", run->file, std::string(name_of(run->outcome)),
         format_count(run->layout.ranks, ""), format_count(run->global_batch, ""),
         format_count(last.epoch, ""), number_or_blank(last.train_loss), percent_or_blank(last.train_top1),
         number_or_blank(last.val_loss), percent_or_blank(last.val_top1),
         number_or_blank(run->images_per_second),
         run->record.target ? format_percent(run->record.target->top1, 1) : "",
         describe_time_to_accuracy(run->record.target),
         run->record.energy ? number_or_blank(run->record.energy->kwh_to_solution) : ""});
    table.rows.push_back({std::move(cells)});
  }
  return without_empty_columns(std::move(table));
}

}  // namespace trainer::report
