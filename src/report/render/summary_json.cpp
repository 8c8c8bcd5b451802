#include "report/render/outputs.hpp"

#include <nlohmann/json.hpp>

#include "support/enum_names.hpp"

namespace trainer::report {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const RunLayout& layout) {
  return {{"nodes", layout.nodes}, {"ranks", layout.ranks}, {"threads_per_rank", layout.threads}};
}

Json json_of(const Curve& curve, const Point& point) {
  Json json = json_of(point.layout);
  const Point* const node = curve.node_baseline();
  const bool has_node_baseline = node != nullptr && point.compute_units >= node->compute_units;
  json.update({{curve.key.workload.on_gpus() ? "gpus" : "cores", point.compute_units},
               {"global_batch_size", point.global_batch},
               {"images_per_second", point.median},
               {"images_per_second_min", point.min},
               {"images_per_second_max", point.max},
               {"fastest", point.fastest},
               {"speedup", point.speedup_over(curve.baseline())},
               {"efficiency", point.efficiency_against(curve.baseline())},
               {"node_efficiency", has_node_baseline ? Json(point.efficiency_against(*node)) : Json()},
               {"share_of_peak", point.share_of_peak ? Json(point.share_of_peak->share) : Json()},
               {"jupiter_seconds", or_null(curve.jupiter_seconds(point))},
               {"energy", nullptr}});
  if (const std::optional<Energy>& energy = point.energy) {
    json["energy"] = {{"joules_per_image", *energy->joules_per_image},
                      {"mean_watts", energy->mean_watts},
                      {"source", energy->source},
                      {"covers", energy->covers}};
  }
  for (const Run* run : point.runs) json["records"].push_back(run->file);
  return json;
}

Json json_of(const JobSizing& sizing) {
  const SizeEstimate& size = sizing.chosen;
  return {{"epochs", sizing.goal.epochs},
          {"images", *sizing.goal.images},
          {"unit", sizing.unit},
          {"size", size.size},
          {"hours", size.hours},
          {"in_time", sizing.is_in_time()},
          {"size_in_time", sizing.answer ? Json(sizing.answer->size) : Json()},
          {"efficiency", size.efficiency},
          {"efficiency_min", size.efficiency_range.min},
          {"efficiency_max", size.efficiency_range.max},
          {"projected", size.projected},
          {"kwh", or_null(size.kwh)},
          {"runs", sizing.goal.runs},
          {"margin", sizing.goal.margin},
          {"budget_hours", sizing.budget_hours()}};
}

Json json_of(const RegressionCheck& regression) {
  Json json{{"passed", regression.passed()},
            {"tolerance", regression.tolerance},
            {"mismatches", regression.mismatches}};
  for (const PointComparison& comparison : regression.comparisons) {
    Json point = json_of(comparison.layout);
    point.update({{"work", comparison.workload},
                  {"unit", comparison.unit},
                  {"before", or_null(comparison.before)},
                  {"after", or_null(comparison.after)},
                  {"noise", or_null(comparison.noise)},
                  {"verdict", name_of(comparison.verdict)},
                  {"hosts", comparison.hosts}});
    json["points"].push_back(point);
  }
  return json;
}

Json json_of(const Comparison& comparison, const ComparedLine& line) {
  Json json{{"name", line.name},
            {"work", line.work.description()},
            {"against", line.reference ? Json(comparison.lines[*line.reference].name) : Json()},
            {"unit", comparison.unit},
            {"size_unit", comparison.size_unit}};
  for (const auto& [size, value] : line.values)
    json["sizes"].push_back({{"size", size},
                             {"value", value},
                             {"ratio", line.ratios.contains(size) ? Json(line.ratios.at(size)) : Json()}});
  return json;
}

Json json_of(const History& history) {
  Json json = json_of(history.point.layout);
  json.update({{"work", history.point.work.description()}, {"unit", history.point.work.unit}});
  for (const Level& level : history.levels) {
    json["levels"].push_back({{"since", history.runs[level.first].run->record.started_at},
                              {"runs", level.end - level.first},
                              {"median", level.median},
                              {"changes", level.changes}});
  }
  return json;
}

Json verdicts_of(const Analysis& analysis) {
  const std::optional<RegressionCheck>& regression = analysis.request.regression;
  Json json{{"baseline", regression ? json_of(*regression) : Json()},
            {"exclude", hosts_to_exclude(analysis)},
            {"slow_nodes", Json::array()},
            {"screened_nodes", Json::array()}};
  for (const SlowNode& node : analysis.nodes.slow)
    json["slow_nodes"].push_back(
        {{"host", node.host}, {"slowdown", node.slowdown}, {"runs", node.runs.size()}});
  for (const auto& [node, run] : analysis.screened) {
    json["screened_nodes"].push_back({{"host", node->host},
                                      {"verdict", trainer::name_of(node->verdict)},
                                      {"reason", node->reason.c_str()},
                                      {"images_per_second", node->images_per_second},
                                      {"record", run->file}});
  }
  return json;
}

void add_findings(const Findings& findings, const Json& curve, Json& list) {
  for (const auto& [lead, text, tone] : findings)
    list.push_back({{"curve", curve}, {"tone", trainer::name_of(tone)}, {"lead", lead}, {"text", text}});
}

void add_curves(const Analysis& analysis, Json& json) {
  for (const auto& [curve, sizing, findings] : analysis.curves) {
    const std::size_t number = json["curves"].size() + 1;
    add_findings(findings, number, json["findings"]);
    json["curves"].push_back({{"curve", number},
                              {"scaling", curve.describe_scaling()},
                              {"work", describe_task(curve.key.workload)},
                              {"hardware", describe_hardware(curve.key.workload)},
                              {"sizing", sizing ? json_of(*sizing) : Json()}});
    for (const Point& point : curve.points) {
      Json entry{{"curve", number}};
      entry.update(json_of(curve, point));
      json["points"].push_back(entry);
    }
  }
}

void add_benchmarks(const Measurements& measurements, Json& list) {
  for (const auto& [point, repeats] : measurements) {
    if (point.work.is_training()) continue;
    Json entry = json_of(point.layout);
    entry.update({{"command", point.work.key.workload.command},
                  {"work", point.work.description()},
                  {"unit", point.work.unit},
                  {"value", median_value(repeats)},
                  {"runs", repeats.size()}});
    list.push_back(entry);
  }
}

}  // namespace

std::string to_summary_json(const Analysis& analysis) {
  Json json{{"summary_schema", 1}, {"verdicts", verdicts_of(analysis)}};
  for (const char* list :
       {"findings", "curves", "points", "benchmarks", "comparisons", "history", "left_out"})
    json[list] = Json::array();
  add_findings(analysis.leading_findings, nullptr, json["findings"]);
  add_curves(analysis, json);
  add_findings(analysis.general_findings, nullptr, json["findings"]);
  add_benchmarks(analysis.measurements, json["benchmarks"]);
  for (const Comparison& comparison : analysis.comparisons) {
    for (const ComparedLine& line : comparison.lines)
      json["comparisons"].push_back(json_of(comparison, line));
  }
  for (const History& history : analysis.histories) json["history"].push_back(json_of(history));
  for (const Run* run : analysis.records.all_runs()) {
    if (run->outcome != RunOutcome::measured)
      json["left_out"].push_back(
          {{"record", run->file}, {"status", name_of(run->outcome)}, {"error", run->record.error.c_str()}});
  }
  for (const SkippedFile& skipped : analysis.records.skipped)
    json["left_out"].push_back({{"record", skipped.file}, {"status", "skipped"}, {"error", skipped.reason}});
  return json.dump(1) + "\n";
}

}  // namespace trainer::report
