#include "report/tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace trainer::report {
namespace {

constexpr Table::Align left = Table::left;

std::string number_if(const std::optional<double>& value) { return value ? number(*value) : ""; }
std::string percent_if(const std::optional<double>& value) { return value ? percent(*value, 1) : ""; }

Table::Cell efficiency_cell(const Point& point, const Point& baseline, bool headline) {
  if (point.units < baseline.units) return {""};
  const double efficiency = point.efficiency_against(baseline);
  return {percent(efficiency, 1),
          headline && point.fastest && point.wasteful_against(baseline) ? Tone::warning : Tone::plain};
}

std::string why_left_out(const Run& run) {
  switch (run.outcome) {
    case Outcome::unfinished:
      return "Still running, or killed before it could say";
    case Outcome::interrupted:
      return "Stopped early";
    case Outcome::emulated:
      return "The device was emulated, so its speed means nothing";
    case Outcome::oversubscribed:
      return "More threads than cores";
    case Outcome::untimed:
      return "No step was timed";
    default:
      return run.error;
  }
}

std::string time_to(const std::optional<Target>& target) {
  if (!target) return "";
  if (!target->reached) return "not reached";
  return target->seconds ? duration(*target->seconds) : "reached";
}

std::string job_of(const Run& run) { return join({run.provenance.job_id, run.provenance.job_name}, " "); }

/// Spares the reader columns that no record fills.
Table without_empty_columns(Table table) {
  for (std::size_t i = table.columns.size(); i-- > 0;) {
    if (std::ranges::any_of(table.rows, [i](const Table::Row& row) { return !row.cells[i].text.empty(); }))
      continue;
    table.columns.erase(table.columns.begin() + i);
    for (Table::Row& row : table.rows) row.cells.erase(row.cells.begin() + i);
  }
  return table;
}

}  // namespace

Table points_table(const Curve& curve) {
  const Point &baseline = curve.baseline(), &node = curve.headline_baseline();
  const bool two_baselines = &node != &baseline;
  Table table{.columns = {{"Nodes"},
                          {curve.key.work.on_gpus() ? "GPUs" : "Cores"},
                          {"Ranks × threads"},
                          {"Batch"},
                          {"Runs"},
                          {"Images/s"},
                          {"Range"},
                          {"Speed-up"},
                          {"Efficiency"},
                          {"Against " + curve.size_of(node)}}};
  for (const Point& point : curve.points) {
    const std::string range = number(point.min) + "–" + number(point.max);
    table.rows.push_back({{count(point.layout.nodes, ""), count(point.units, ""),
                           count(point.layout.ranks, "") + " × " + count(point.layout.threads, ""),
                           count(point.global_batch, ""), count(point.runs.size(), ""), number(point.median),
                           point.runs.size() > 1 ? range : "", number(point.speedup_over(baseline)),
                           efficiency_cell(point, baseline, !two_baselines),
                           two_baselines ? efficiency_cell(point, node, true) : Table::Cell("")},
                          point.fastest ? Tone::plain : Tone::muted});
  }
  return without_empty_columns(std::move(table));
}

Table plan_table(const Plan& plan) {
  const bool gpus = plan.unit == "GPU";
  Table table{.columns = {{gpus ? "GPUs" : "Nodes"},
                          {"Batch"},
                          {"Images/s"},
                          {"Time"},
                          {gpus ? "GPU-hours" : "Node-hours"},
                          {"Speed is"}}};
  for (const Estimate& estimate : plan.estimates) {
    const bool chosen = plan.answer && plan.answer->size == estimate.size;
    table.rows.push_back(
        {{count(estimate.size, ""), count(estimate.global_batch, ""), number(estimate.images_per_second),
          duration(estimate.hours * 3600), number(estimate.hours * estimate.size),
          std::string(estimate.projected ? "projected" : "measured")},
         chosen               ? Tone::good
         : estimate.projected ? Tone::muted
                              : Tone::plain});
  }
  return table;
}

Table comparison_table(std::span<const Comparison> comparisons) {
  Table table{.columns = {{"Layout", left}, {"Baseline images/s"}, {"Now"}, {"Change"}, {"Verdict"}}};
  for (const Comparison& pair : comparisons) {
    const std::string change =
        pair.before && pair.after ? fmt::format("{:+.1f}%", 100 * (*pair.after / *pair.before - 1)) : "";
    table.rows.push_back({{describe_layout(pair.layout),
                           number_if(pair.before),
                           number_if(pair.after),
                           change,
                           {std::string(name_of(pair.verdict)), pair.passed() ? Tone::good : Tone::bad}}});
  }
  return table;
}

Table training_table(std::span<const Run* const> runs) {
  Table table{.columns = {{"Run"},
                          {"Record", left},
                          {"Status", left},
                          {"Ranks"},
                          {"Batch"},
                          {"Epoch"},
                          {"Train loss"},
                          {"Train top-1"},
                          {"Val. loss"},
                          {"Val. top-1"},
                          {"Images/s"},
                          {"Target top-1"},
                          {"Time to target"}}};
  for (const Run* run : runs) {
    const Epoch& last = run->epochs.back();
    table.rows.push_back({{count(table.rows.size() + 1, ""), run->file, std::string(name_of(run->outcome)),
                           count(run->layout.ranks, ""), count(run->global_batch, ""), count(last.index, ""),
                           number_if(last.train_loss), percent_if(last.train_top1), number_if(last.val_loss),
                           percent_if(last.val_top1), number_if(run->images_per_second),
                           run->target ? percent(run->target->top1, 1) : "", time_to(run->target)}});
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
                          {"Status", left},
                          {"Record", left}}};
  for (const Run& run : benchmarks) {
    const std::optional<Allreduce>& sum = run.allreduce;
    table.rows.push_back(
        {{std::string(run.work.on_gpus() ? "NCCL" : "MPI"), count(run.layout.nodes, ""),
          count(run.layout.ranks, ""), run.work.options, sum ? number(sum->bytes / 1e6) : "",
          sum ? duration(sum->seconds) : "", sum ? number(sum->bus_bytes_per_second / 1e9) : "",
          std::string(name_of(run.outcome)), run.file},
         run.outcome == Outcome::measured ? Tone::plain : Tone::muted});
  }
  return without_empty_columns(std::move(table));
}

Table left_out_table(std::span<const Run> runs) {
  Table table{.columns = {{"Status", left}, {"Layout", left}, {"Images/s"}, {"Record", left}, {"Why", left}}};
  for (const Run& run : runs) {
    if (run.outcome == Outcome::measured) continue;
    const Tone tone = run.outcome == Outcome::failed ? Tone::bad : Tone::warning;
    table.rows.push_back({{{std::string(name_of(run.outcome)), tone},
                           describe_layout(run.layout),
                           number_if(run.images_per_second),
                           run.file,
                           why_left_out(run)}});
  }
  return without_empty_columns(std::move(table));
}

Table skipped_table(std::span<const Skipped> skipped) {
  Table table{.columns = {{"Skipped file", left}, {"Why", left}}};
  for (const auto& [file, reason] : skipped) table.rows.push_back({{file, reason}});
  return table;
}

Table provenance_table(std::span<const Run> runs) {
  Table table{.columns = {{"Item", left}, {"In these records", left}}};
  const auto add = [&](std::string item, std::size_t limit, const auto& value_of) {
    std::vector<std::string> values;
    for (const Run& run : runs) values.push_back(value_of(run));
    const std::string text = some_of(values, limit);
    if (!text.empty()) table.rows.push_back({{std::move(item), text}});
  };
  add("CPU", 8, [](const Run& run) { return run.provenance.cpu; });
  add("Instruction set", 8, [](const Run& run) { return run.work.instruction_set; });
  add("GPU", 8, [](const Run& run) { return run.provenance.gpu; });
  add("Cluster", 8, [](const Run& run) { return run.work.cluster; });
  add("Partition", 8, [](const Run& run) { return run.provenance.partition; });
  add("Version", 8, [](const Run& run) { return run.provenance.version; });
  add("Commit", 8, [](const Run& run) { return run.provenance.commit; });
  add("Compiler", 8, [](const Run& run) { return run.provenance.compiler; });
  add("Libraries", 4, [](const Run& run) { return some_of(run.provenance.libraries, 64); });
  add("Modules", 4, [](const Run& run) { return some_of(run.provenance.modules, 64); });
  add("Run on (UTC)", 8, [](const Run& run) {
    return run.provenance.started_at.substr(0, run.provenance.started_at.find('T'));
  });
  const Run& largest = *std::ranges::max_element(runs, {}, &Run::units);
  if (!largest.provenance.command_line.empty()) {
    table.rows.push_back({{std::string("Largest run's command"), largest.provenance.command_line}});
  }
  return table;
}

Table records_table(std::span<const Run> runs) {
  Table table{.columns = {{"Record", left},
                          {"Job", left},
                          {"Hosts", left},
                          {"Layout", left},
                          {"Status", left},
                          {"Images/s"}},
              .folded_as = "Every record"};
  for (const Run& run : runs) {
    table.rows.push_back({{run.file, job_of(run), run.provenance.hosts, describe_layout(run.layout),
                           std::string(name_of(run.outcome)), number_if(run.images_per_second)}});
  }
  return without_empty_columns(std::move(table));
}

}  // namespace trainer::report
