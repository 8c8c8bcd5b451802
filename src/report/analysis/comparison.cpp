#include "report/analysis/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/analysis/number_format.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

std::string choose_size_unit(const Measurements& measurements, const std::string& unit) {
  std::map<BenchmarkKey, double> largest_node;
  std::set<bool> on_gpus;
  bool spans_nodes = false;
  for (const auto& [point, repeats] : measurements) {
    if (point.work.unit != unit) continue;
    if (!point.work.is_training()) return "node";
    double& units = largest_node[point.work];
    units = std::max(units, static_cast<double>(point.compute_units) / point.layout.nodes);
    on_gpus.insert(point.work.key.workload.on_gpus());
    spans_nodes = spans_nodes || point.layout.nodes > 1;
  }
  const bool nodes_are_alike = std::ranges::all_of(
      largest_node, [&](const auto& line) { return line.second == largest_node.begin()->second; });
  if (on_gpus.size() > 1 || (spans_nodes && !nodes_are_alike)) return "node";
  return *on_gpus.begin() ? "GPU" : "core";
}

std::vector<ComparedLine> lines_of_set(const Measurements& measurements, const std::string& set,
                                       const Comparison& comparison) {
  std::vector<ComparedLine> lines;
  for (const auto& [point, repeats] : measurements) {
    if (point.work.key.workload.set != set || point.work.unit != comparison.unit) continue;
    if (lines.empty() || lines.back().work != point.work) lines.push_back({set, point.work});
    const long size = comparison.size_unit == "node" ? std::max(point.layout.nodes, 1L) : point.compute_units;
    const double median = median_value(repeats);
    if (median <= lines.back().values[size]) continue;
    lines.back().values[size] = median;
    lines.back().ranges[size] = range_of(repeats);
  }
  for (std::size_t i = 0; lines.size() > 1 && i < lines.size(); ++i)
    lines[i].name += fmt::format(" ({})", i + 1);
  return lines;
}

void add_ratios(ComparedLine& line, const std::vector<ComparedLine>& first_set) {
  std::vector<BenchmarkKey> works;
  works.reserve(first_set.size());
  for (const ComparedLine& candidate : first_set) works.push_back(candidate.work);
  line.reference = closest_work(line.work, works) - works.data();
  for (const auto& [size, value] : first_set[*line.reference].values) {
    if (line.values.contains(size)) line.ratios[size] = line.values[size] / value;
  }
}

}  // namespace

std::vector<Comparison> compare_sets(const Measurements& measurements, const std::vector<std::string>& sets) {
  std::set<std::string> units;
  const std::vector<BenchmarkKey> works = works_of(measurements);
  // Each is held against all of the first set's, and gets a column.
  if (constexpr std::size_t most_works = 1000; works.size() > most_works) {
    throw InputError(fmt::format("--compare has {} kinds of work, past the limit of {}; name smaller folders",
                                 works.size(), most_works));
  }
  for (const BenchmarkKey& work : works) units.insert(work.unit);
  std::vector<Comparison> comparisons;
  for (const std::string& unit : units) {
    Comparison comparison{unit, choose_size_unit(measurements, unit)};
    std::vector<ComparedLine> first_set;
    for (const std::string& set : sets) {
      std::vector<ComparedLine> lines = lines_of_set(measurements, set, comparison);
      if (first_set.empty()) {
        first_set = lines;
      } else {
        for (ComparedLine& line : lines) add_ratios(line, first_set);
      }
      comparison.lines.insert(comparison.lines.end(), lines.begin(), lines.end());
    }
    if (comparison.lines.size() > first_set.size()) comparisons.push_back(std::move(comparison));
  }
  std::ranges::stable_partition(comparisons,
                                [](const Comparison& one) { return one.lines.front().work.is_training(); });
  return comparisons;
}

Findings findings_of(const Comparison& comparison) {
  Findings findings;
  for (const ComparedLine& line : comparison.lines) {
    if (!line.reference) continue;
    const ComparedLine& reference = comparison.lines[*line.reference];
    const std::vector<std::string> differences = line.work.differences_from(reference.work);
    const std::string how = differences.empty() ? "The work and the hardware are the same."
                                                : "It has " + join(differences, ", ") + ".";
    const std::string lead = line.name + " against " + reference.name + ":";
    if (line.ratios.empty()) {
      findings.push_back({lead, "they have no size in common. " + how, Tone::warning});
      continue;
    }
    const auto [size, ratio] = *line.ratios.rbegin();
    std::string text = fmt::format("{} times the {} on {}", format_number(ratio), comparison.unit,
                                   format_count(size, comparison.size_unit));
    const auto ours = line.ranges.at(size), theirs = reference.ranges.at(size);
    if (ours.min <= theirs.max && theirs.min <= ours.max && (ours.min < ours.max || theirs.min < theirs.max))
      text += ", where their repeats overlap";
    const auto [least, most] =
        std::ranges::minmax_element(line.ratios, {}, [](const auto& entry) { return entry.second; });
    if (line.ratios.size() > 1)
      text += fmt::format(", and from {} to {} over all sizes", format_number(least->second),
                          format_number(most->second));
    findings.push_back({lead, text.append(". ").append(how)});
  }
  return findings;
}

}  // namespace trainer::report
