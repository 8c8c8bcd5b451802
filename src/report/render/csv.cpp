#include "report/render/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/text.hpp"

namespace trainer::report {
namespace {

// clang-format off
constexpr std::array csv_columns{
    "curve", "status", "scaling", "nodes", "ranks", "threads_per_rank", "cores", "gpus", "batch_size",
    "global_batch_size", "runs", "images_per_second", "images_per_second_min", "images_per_second_max",
    "fastest", "speedup", "efficiency", "baseline", "node_speedup", "node_efficiency", "node_baseline",
    "step_seconds", "compute_seconds", "communication_seconds", "data_wait_seconds", "optimizer_seconds",
    "command", "model", "image_size", "num_classes", "precision", "options", "data", "backend", "hardware",
    "job_name", "hosts", "records", "error",
    "set", "share_of_peak", "joules_per_image", "mean_watts", "energy_source", "jupiter_seconds"};
// clang-format on

using CsvRow = std::map<std::string_view, std::string>;

std::string csv_number(double value) { return fmt::format("{:.10g}", value); }
std::string cell_if_known(long value) { return value > 0 ? std::to_string(value) : ""; }

CsvRow row_of(const std::vector<const Run*>& repeats) {
  const Run& run = *repeats.front();
  const Workload& workload = run.workload;
  std::vector<std::string> files, jobs, hosts;
  for (const Run* repeat : repeats) {
    files.push_back(repeat->file);
    jobs.push_back(repeat->record.provenance.from_slurm("job_name"));
    hosts.push_back(repeat->host_list());
  }
  constexpr std::size_t max_names = 20;
  return {{"status", std::string(name_of(run.outcome))},
          {"scaling", run.is_strong_scaling ? "strong"
                      : run.batch > 0       ? "weak"
                                            : ""},
          {"nodes", cell_if_known(run.layout.nodes)},
          {"ranks", cell_if_known(run.layout.ranks)},
          {"threads_per_rank", cell_if_known(run.layout.threads)},
          {workload.on_gpus() ? "gpus" : "cores", cell_if_known(run.compute_units)},
          {"batch_size", cell_if_known(run.batch)},
          {"global_batch_size", cell_if_known(run.global_batch)},
          {"runs", csv_number(repeats.size())},
          {"images_per_second", run.images_per_second ? csv_number(*run.images_per_second) : ""},
          {"command", workload.command},
          {"model", workload.model},
          {"image_size", cell_if_known(workload.image_size)},
          {"num_classes", cell_if_known(workload.classes)},
          {"precision", workload.precision},
          {"options", workload.options},
          {"data", workload.data},
          {"backend", workload.backend},
          {"hardware", workload.backend.empty() ? "" : describe_hardware(workload)},
          {"job_name", join_distinct(jobs, max_names)},
          {"hosts", join_distinct(hosts, max_names)},
          {"records", join_distinct(files, max_names)},
          {"error", run.record.error},
          {"set", workload.set}};
}

CsvRow row_of(const Curve& curve, const Point& point) {
  CsvRow row = row_of(point.runs);
  row["images_per_second"] = csv_number(point.median);
  row["images_per_second_min"] = csv_number(point.min);
  row["images_per_second_max"] = csv_number(point.max);
  row["fastest"] = point.fastest ? "true" : "false";
  row["speedup"] = csv_number(point.speedup_over(curve.baseline()));
  row["efficiency"] = csv_number(point.efficiency_against(curve.baseline()));
  row["baseline"] = describe_layout(curve.baseline().layout);
  if (const Point* node = curve.node_baseline();
      node != nullptr && point.compute_units >= node->compute_units) {
    row["node_speedup"] = csv_number(point.speedup_over(*node));
    row["node_efficiency"] = csv_number(point.efficiency_against(*node));
    row["node_baseline"] = describe_layout(node->layout);
  }
  if (point.share_of_peak) row["share_of_peak"] = csv_number(point.share_of_peak->share);
  if (point.energy) {
    row["joules_per_image"] = csv_number(*point.energy->joules_per_image);
    row["mean_watts"] = csv_number(point.energy->mean_watts);
    row["energy_source"] = point.energy->source;
  }
  if (const std::optional<double> seconds = curve.jupiter_seconds(point))
    row["jupiter_seconds"] = csv_number(*seconds);
  row["step_seconds"] = csv_number(point.step_seconds());
  if (point.phases) {
    row["compute_seconds"] = csv_number((*point.phases)[compute]);
    row["communication_seconds"] = csv_number((*point.phases)[communication]);
    row["data_wait_seconds"] = csv_number((*point.phases)[data_wait]);
    row["optimizer_seconds"] = csv_number((*point.phases)[optimizer]);
  }
  return row;
}

std::string line_of(CsvRow row) {
  std::vector<std::string> cells;
  cells.reserve(csv_columns.size());
  for (const char* column : csv_columns) cells.push_back(std::move(row[column]));
  return csv_line(cells);
}

}  // namespace

std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs) {
  std::string csv = join({csv_columns.begin(), csv_columns.end()}, ",") + '\n';
  for (std::size_t i = 0; i < curves.size(); ++i) {
    for (const Point& point : curves[i].points) {
      CsvRow row = row_of(curves[i], point);
      row["curve"] = csv_number(i + 1);
      csv += line_of(std::move(row));
    }
  }
  for (const Run& run : runs) {
    if (run.outcome != RunOutcome::measured) csv += line_of(row_of({&run}));
  }
  return csv;
}

std::string to_csv(std::span<const TrainingRanking> rankings) {
  std::set<std::string> keys;
  for (const TrainingRanking& ranking : rankings)
    keys.insert(ranking.differing.begin(), ranking.differing.end());
  std::string csv =
      std::string(training_csv_signature) + "seconds_to_best,node_seconds_to_best,flops_to_best,record";
  for (std::string key : keys) {
    std::ranges::replace(key, '-', '_');
    csv += ',' + key;
  }
  csv += '\n';

  const auto cell = [](const std::optional<double>& value) { return value ? csv_number(*value) : ""; };
  for (const TrainingRanking& ranking : rankings) {
    for (std::size_t i = 0; i < ranking.runs.size(); ++i) {
      const Run& run = *ranking.runs[i];
      const EpochSummary& last = last_epoch_of(run);
      const EpochSummary& best = best_epoch_of(run);
      const TrainingCost cost = cost_to_best_epoch(run);
      std::vector<std::string> cells{csv_number(i + 1),
                                     run.name,
                                     cell(best.val_top1),
                                     cell_if_known(best.epoch),
                                     std::string(name_of(run.outcome)),
                                     cell_if_known(last.epoch),
                                     cell(last.train_loss),
                                     cell(last.train_top1),
                                     cell(last.val_loss),
                                     cell(last.val_top1),
                                     cell(run.images_per_second),
                                     cell_if_known(run.layout.ranks),
                                     cell_if_known(run.global_batch),
                                     run.workload.data,
                                     run.workload.set,
                                     cell(cost.seconds),
                                     cell(cost.node_seconds),
                                     cell(cost.flops),
                                     run.file};
      for (const std::string& key : keys) cells.push_back(setting_of(run, key));
      csv += csv_line(cells);
    }
  }
  return csv;
}

}  // namespace trainer::report
