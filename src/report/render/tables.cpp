#include "report/render/tables.hpp"

#include <algorithm>

#include "report/analysis/number_format.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

constexpr Table::Align left = Table::left;

Table::Cell efficiency_cell(const Point& point, const Point& baseline, bool is_main_baseline) {
  if (point.compute_units < baseline.compute_units) return {""};
  const double efficiency = point.efficiency_against(baseline);
  const bool is_odd = point.is_inefficient_against(baseline) || point.is_superlinear_against(baseline);
  return {format_percent(efficiency, 1),
          is_main_baseline && point.fastest && is_odd ? Tone::warning : Tone::plain};
}

std::string why_left_out(const Run& run) {
  switch (run.outcome) {
    case RunOutcome::unfinished:
      return "Still running, or killed before it could say";
    case RunOutcome::interrupted:
      return "Stopped early";
    case RunOutcome::emulated:
      return "The device was emulated, so its speed means nothing";
    case RunOutcome::oversubscribed:
      return "More threads than cores";
    case RunOutcome::untimed:
      return "No step was timed";
    default:
      return run.record.error;
  }
}

std::string job_of(const Run& run) {
  return join({run.record.provenance.from_slurm("job_id"), run.record.provenance.from_slurm("job_name")},
              " ");
}

std::string watts_or_blank(const Run& run) {
  return run.record.energy ? format_number(run.record.energy->mean_watts) : "";
}

}  // namespace

Table without_empty_columns(Table table) {
  for (std::size_t i = table.columns.size(); i-- > 0;) {
    if (std::ranges::any_of(table.rows, [i](const Table::Row& row) { return !row.cells[i].text.empty(); }))
      continue;
    table.columns.erase(table.columns.begin() + i);
    for (Table::Row& row : table.rows) row.cells.erase(row.cells.begin() + i);
  }
  return table;
}

Table points_table(const Curve& curve) {
  const Point &baseline = curve.baseline(), &node = curve.main_baseline();
  const bool two_baselines = &node != &baseline;
  Table table{.columns = {{"Nodes"},
                          {curve.key.workload.on_gpus() ? "GPUs" : "Cores"},
                          {"Ranks × threads"},
                          {"Batch"},
                          {"Runs"},
                          {"Images/s"},
                          {"Range"},
                          {"Speed-up"},
                          {"Efficiency"},
                          {"Against " + curve.describe_size(node)},
                          {"Of peak"},
                          {"J/image"},
                          {"Watts"}}};
  for (const Point& point : curve.points) {
    const std::string range = format_number(point.min) + "–" + format_number(point.max);
    table.rows.push_back(
        {{format_count(point.layout.nodes, ""), format_count(point.compute_units, ""),
          format_count(point.layout.ranks, "") + " × " + format_count(point.layout.threads, ""),
          format_count(point.global_batch, ""), format_count(point.runs.size(), ""),
          format_number(point.median), point.runs.size() > 1 ? range : "",
          format_number(point.speedup_over(baseline)), efficiency_cell(point, baseline, !two_baselines),
          two_baselines ? efficiency_cell(point, node, true) : Table::Cell(""),
          point.share_of_peak ? format_percent(point.share_of_peak->share) : "",
          point.energy ? format_number(*point.energy->joules_per_image) : "",
          point.energy ? format_number(point.energy->mean_watts) : ""},
         point.fastest ? Tone::plain : Tone::muted});
  }
  return without_empty_columns(std::move(table));
}

Table sizing_table(const JobSizing& sizing) {
  const bool gpus = sizing.unit == "GPU";
  Table table{.columns = {{gpus ? "GPUs" : "Nodes"},
                          {"Batch"},
                          {"Images/s"},
                          {"Time"},
                          {gpus ? "GPU-hours" : "Node-hours"},
                          {"Efficiency"},
                          {"kWh"},
                          {"Speed is"}}};
  for (const SizeEstimate& estimate : sizing.estimates) {
    const bool chosen = sizing.chosen.size == estimate.size;
    table.rows.push_back(
        {{format_count(estimate.size, ""), format_count(estimate.global_batch, ""),
          format_number(estimate.images_per_second), format_seconds(estimate.hours * 3600),
          format_number(estimate.hours * estimate.size), format_percent(estimate.efficiency),
          number_or_blank(estimate.kwh), std::string(estimate.projected ? "projected" : "measured")},
         chosen               ? Tone::good
         : estimate.projected ? Tone::muted
                              : Tone::plain});
  }
  return without_empty_columns(std::move(table));
}

Table comparison_table(std::span<const PointComparison> comparisons) {
  Table table{.columns = {{"Layout", left},
                          {"Baseline " + comparisons.front().unit},
                          {"Now"},
                          {"Change"},
                          {"Noise"},
                          {"Verdict"},
                          {"Nodes", left}}};
  for (const PointComparison& comparison : comparisons) {
    const std::string change =
        comparison.before && comparison.after ? format_change(*comparison.after / *comparison.before) : "";
    table.rows.push_back(
        {{describe_layout(comparison.layout),
          number_or_blank(comparison.before),
          number_or_blank(comparison.after),
          change,
          percent_or_blank(comparison.noise),
          {std::string(name_of(comparison.verdict)), comparison.passed() ? Tone::good : Tone::bad},
          join_distinct(comparison.hosts, 8)}});
  }
  return without_empty_columns(std::move(table));
}

Table allreduce_table(std::span<const Run> benchmarks) {
  Table table{.columns = {{"Library", left},
                          {"Nodes"},
                          {"Ranks"},
                          {"Options", left},
                          {"MB"},
                          {"Time"},
                          {"Bus GB/s"},
                          {"Watts"},
                          {"Status", left},
                          {"Record", left}}};
  for (const Run& run : benchmarks) {
    const AllreduceTiming* const sum = run.record.allreduce.empty() ? nullptr : &run.record.allreduce.back();
    table.rows.push_back(
        {{std::string(run.workload.on_gpus() ? "NCCL" : "MPI"), format_count(run.layout.nodes, ""),
          format_count(run.layout.ranks, ""), run.workload.options,
          sum ? format_number(sum->bytes / 1e6) : "", sum ? format_seconds(sum->seconds) : "",
          sum ? format_number(sum->bus_bytes_per_second / 1e9) : "", watts_or_blank(run),
          std::string(name_of(run.outcome)), run.file},
         run.outcome == RunOutcome::measured ? Tone::plain : Tone::muted});
  }
  return without_empty_columns(std::move(table));
}

Table message_size_table(std::span<const Run> benchmarks) {
  Table table{.columns = {{"Ranks"}, {"KiB"}, {"Time"}, {"Bus GB/s"}, {"Record", left}}};
  for (const Run& run : benchmarks) {
    for (const AllreduceTiming& sum : run.record.message_sizes) {
      table.rows.push_back(
          {{format_count(run.layout.ranks, ""), format_count(sum.bytes / 1024.0, ""),
            format_seconds(sum.seconds), format_number(sum.bus_bytes_per_second / 1e9), run.file},
           run.outcome == RunOutcome::measured ? Tone::plain : Tone::muted});
    }
  }
  return table;
}

Table io_table(std::span<const Run> benchmarks) {
  Table table{.columns = {{"Data", left},
                          {"Nodes"},
                          {"Ranks"},
                          {"Images/s"},
                          {"MB/s"},
                          {"MB/s, reading alone"},
                          {"Median read"},
                          {"p99 read"},
                          {"Watts"},
                          {"Bound by", left},
                          {"Status", left}}};
  for (const Run& run : benchmarks) {
    if (!run.record.io) continue;
    const IoSummary& io = *run.record.io;
    table.rows.push_back({{join({run.workload.set, run.workload.data, run.workload.options}, ", "),
                           format_count(run.layout.nodes, ""), format_count(run.layout.ranks, ""),
                           format_number(io.images_per_second), format_number(io.megabytes_per_second),
                           format_number(io.reading_alone.megabytes_per_second),
                           format_seconds(io.read_seconds.median), format_seconds(io.read_seconds.p99),
                           watts_or_blank(run), io.bound_by, std::string(name_of(run.outcome))},
                          run.outcome == RunOutcome::measured ? Tone::plain : Tone::muted});
  }
  return without_empty_columns(std::move(table));
}

Table left_out_table(std::span<const Run* const> runs) {
  Table table{.columns = {{"Status", left}, {"Layout", left}, {"Images/s"}, {"Record", left}, {"Why", left}}};
  for (const Run* listed : runs) {
    const Run& run = *listed;
    if (run.outcome == RunOutcome::measured) continue;
    const Tone tone = run.outcome == RunOutcome::failed ? Tone::bad : Tone::warning;
    table.rows.push_back({{{std::string(name_of(run.outcome)), tone},
                           describe_layout(run.layout),
                           number_or_blank(run.images_per_second),
                           run.file,
                           why_left_out(run)}});
  }
  return without_empty_columns(std::move(table));
}

Table skipped_table(std::span<const SkippedFile> skipped) {
  Table table{.columns = {{"Skipped file", left}, {"Why", left}}};
  for (const SkippedFile& one : skipped) table.rows.push_back({{one.file, one.reason}});
  return table;
}

Table provenance_table(std::span<const Run* const> runs) {
  Table table{.columns = {{"Item", left}, {"In these records", left}}};
  const auto add = [&](std::string item, std::size_t limit, const auto& value_of) {
    std::vector<std::string> values;
    for (const Run* run : runs) values.push_back(value_of(*run));
    const std::string text = join_distinct(values, limit);
    if (!text.empty()) table.rows.push_back({{std::move(item), text}});
  };
  add("CPU", 8, [](const Run& run) { return run.record.provenance.cpu; });
  add("Instruction set", 8, [](const Run& run) { return run.workload.instruction_set; });
  add("GPU", 8, [](const Run& run) { return run.record.provenance.gpu; });
  add("Energy", 4, [](const Run& run) {
    return run.record.energy ? run.record.energy->source + " (" + run.record.energy->covers + ")" : "";
  });
  add("Cluster", 8, [](const Run& run) { return run.workload.cluster; });
  add("Partition", 8, [](const Run& run) { return run.record.provenance.from_slurm("partition"); });
  add("Version", 8, [](const Run& run) { return run.record.provenance.version; });
  add("Commit", 8, [](const Run& run) { return run.record.provenance.commit; });
  add("Compiler", 8, [](const Run& run) { return run.record.provenance.compiler; });
  add("Libraries", 4, [](const Run& run) { return join_distinct(libraries_of(run), 64); });
  add("Modules", 4, [](const Run& run) { return join_distinct(run.record.provenance.modules, 64); });
  add("Run on (UTC)", 8,
      [](const Run& run) { return run.record.started_at.substr(0, run.record.started_at.find('T')); });
  if (runs.empty()) return table;
  const Run& largest = **std::ranges::max_element(runs, {}, &Run::compute_units);
  std::vector<std::string> words = largest.record.provenance.command_line;
  for (std::string& word : words) word = as_shell_word(word);
  if (!words.empty())
    table.rows.push_back({{std::string("Largest run's command"), printable(join(words, " "))}});
  return table;
}

Table records_table(std::span<const Run* const> runs) {
  Table table{.columns = {{"Record", left},
                          {"Job", left},
                          {"Hosts", left},
                          {"Layout", left},
                          {"Status", left},
                          {"Images/s"}},
              .collapsed_title = "Every record"};
  for (const Run* listed : runs) {
    const Run& run = *listed;
    table.rows.push_back({{run.file, job_of(run), run.host_list(), describe_layout(run.layout),
                           std::string(name_of(run.outcome)), number_or_blank(run.images_per_second)}});
  }
  return without_empty_columns(std::move(table));
}

}  // namespace trainer::report
