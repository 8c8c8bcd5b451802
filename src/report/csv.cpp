#include "report/csv.hpp"

#include <fmt/format.h>

#include <map>

#include "report/text.hpp"

namespace trainer::report {
namespace {

// clang-format off
constexpr std::array columns{
    "curve", "status", "scaling", "nodes", "ranks", "threads_per_rank", "cores", "gpus", "batch_size",
    "global_batch_size", "runs", "images_per_second", "images_per_second_min", "images_per_second_max",
    "fastest", "speedup", "efficiency", "baseline", "node_speedup", "node_efficiency", "node_baseline",
    "step_seconds", "compute_seconds", "communication_seconds", "data_wait_seconds", "optimizer_seconds",
    "command", "model", "image_size", "num_classes", "precision", "options", "data", "backend", "hardware",
    "job_name", "hosts", "records", "error"};
// clang-format on

using Row = std::map<std::string_view, std::string>;

std::string cell(double value) { return fmt::format("{:.10g}", value); }
std::string cell_if_known(long value) { return value > 0 ? std::to_string(value) : ""; }

/// A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe makes it text. Where
/// the list separator is a semicolon, a cell starts after each of those too.
std::string quote(std::string_view text) {
  std::string safe;
  bool at_start = true;
  for (const char c : text) {
    if (at_start && std::string_view("=+-@").find(c) != std::string_view::npos) safe += '\'';
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    safe.append(c == '"' ? 2 : 1, c);
  }
  return safe.find_first_of(",;\"") == std::string::npos ? safe : '"' + safe + '"';
}

Row row_of(const std::vector<const Run*>& repeats) {
  const Run& run = *repeats.front();
  const Work& work = run.work;
  std::vector<std::string> files, jobs, hosts;
  for (const Run* repeat : repeats) {
    files.push_back(repeat->file);
    jobs.push_back(repeat->provenance.job_name);
    hosts.push_back(repeat->provenance.hosts);
  }
  constexpr std::size_t max_names = 20;
  return {{"status", std::string(name_of(run.outcome))},
          {"scaling", run.strong      ? "strong"
                      : run.batch > 0 ? "weak"
                                      : ""},
          {"nodes", cell_if_known(run.layout.nodes)},
          {"ranks", cell_if_known(run.layout.ranks)},
          {"threads_per_rank", cell_if_known(run.layout.threads)},
          {work.on_gpus() ? "gpus" : "cores", cell_if_known(run.units)},
          {"batch_size", cell_if_known(run.batch)},
          {"global_batch_size", cell_if_known(run.global_batch)},
          {"runs", cell(repeats.size())},
          {"images_per_second", run.images_per_second ? cell(*run.images_per_second) : ""},
          {"command", work.command},
          {"model", work.model},
          {"image_size", cell_if_known(work.image_size)},
          {"num_classes", cell_if_known(work.classes)},
          {"precision", work.precision},
          {"options", work.options},
          {"data", work.data},
          {"backend", work.backend},
          {"hardware", work.backend.empty() ? "" : describe_hardware(work)},
          {"job_name", some_of(jobs, max_names)},
          {"hosts", some_of(hosts, max_names)},
          {"records", some_of(files, max_names)},
          {"error", run.error}};
}

Row row_of(const Curve& curve, const Point& point) {
  Row row = row_of(point.runs);
  row["images_per_second"] = cell(point.median);
  row["images_per_second_min"] = cell(point.min);
  row["images_per_second_max"] = cell(point.max);
  row["fastest"] = point.fastest ? "true" : "false";
  row["speedup"] = cell(point.speedup_over(curve.baseline()));
  row["efficiency"] = cell(point.efficiency_against(curve.baseline()));
  row["baseline"] = describe_layout(curve.baseline().layout);
  if (const Point* node = curve.node_baseline(); node != nullptr && point.units >= node->units) {
    row["node_speedup"] = cell(point.speedup_over(*node));
    row["node_efficiency"] = cell(point.efficiency_against(*node));
    row["node_baseline"] = describe_layout(node->layout);
  }
  row["step_seconds"] = cell(point.step_seconds());
  if (point.phases) {
    row["compute_seconds"] = cell((*point.phases)[compute]);
    row["communication_seconds"] = cell((*point.phases)[communication]);
    row["data_wait_seconds"] = cell((*point.phases)[data_wait]);
    row["optimizer_seconds"] = cell((*point.phases)[optimizer]);
  }
  return row;
}

std::string line_of(Row row) {
  std::string line;
  for (const char* column : columns) line += quote(row[column]) + ',';
  line.back() = '\n';
  return line;
}

}  // namespace

std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs) {
  std::string csv = join({columns.begin(), columns.end()}, ",") + '\n';
  for (std::size_t i = 0; i < curves.size(); ++i) {
    for (const Point& point : curves[i].points) {
      Row row = row_of(curves[i], point);
      row["curve"] = cell(i + 1);
      csv += line_of(std::move(row));
    }
  }
  for (const Run& run : runs) {
    if (run.outcome != Outcome::measured) csv += line_of(row_of({&run}));
  }
  return csv;
}

}  // namespace trainer::report
