#include "report/analysis/curve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "report/analysis/number_format.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

CurveKey key_of(const Run& run) {
  const double per_unit = static_cast<double>(run.batch * run.layout.ranks) / run.compute_units;
  return {run.workload, run.is_strong_scaling, run.is_strong_scaling ? run.global_batch : per_unit};
}

/// Joules from different counters cover different things, so only those of the first run's source count.
std::optional<Energy> median_energy(const std::vector<const Run*>& runs) {
  std::optional<Energy> energy;
  std::vector<double> joules, watts;
  for (const Run* run : runs) {
    if (!run->record.energy || !run->record.energy->joules_per_image) continue;
    if (!energy) energy = run->record.energy;
    if (run->record.energy->covers != energy->covers) continue;
    joules.push_back(*run->record.energy->joules_per_image);
    watts.push_back(run->record.energy->mean_watts);
  }
  if (!energy) return std::nullopt;
  return Energy{.mean_watts = median_of(watts),
                .source = energy->source,
                .covers = energy->covers,
                .joules_per_image = median_of(joules)};
}

std::optional<ShareOfPeak> median_share_of_peak(const std::vector<const Run*>& runs) {
  std::vector<double> shares;
  std::string source;
  for (const Run* run : runs) {
    const std::optional<Throughput>& timed = run->record.throughput;
    if (!timed || !timed->share_of_peak) continue;
    shares.push_back(*timed->share_of_peak);
    source = timed->peak_source;
  }
  return shares.empty() ? std::nullopt : std::optional(ShareOfPeak{median_of(shares), source});
}

Point summarise_repeats(std::vector<const Run*> runs) {
  std::ranges::stable_sort(runs, {}, [](const Run* run) { return *run->images_per_second; });
  const Run& below = *runs[(runs.size() - 1) / 2];
  const Run& above = *runs[runs.size() / 2];
  Point point{.layout = below.layout,
              .compute_units = below.compute_units,
              .global_batch = below.global_batch,
              .runs = runs,
              .median = (*below.images_per_second + *above.images_per_second) / 2,
              .min = *runs.front()->images_per_second,
              .max = *runs.back()->images_per_second,
              .energy = median_energy(runs),
              .share_of_peak = median_share_of_peak(runs)};
  if (below.phases && above.phases) {
    StepPhaseSeconds& phases = point.phases.emplace();
    for (std::size_t i = 0; i < phase_count; ++i) phases[i] = ((*below.phases)[i] + (*above.phases)[i]) / 2;
  }
  return point;
}

void mark_fastest(std::vector<Point>& points) {
  std::map<long, Point*> fastest;
  for (Point& point : points) {
    Point*& best = fastest[point.compute_units];
    if (best == nullptr || point.median > best->median) best = &point;
  }
  for (const auto& [compute_units, point] : fastest) point->fastest = true;
}

}  // namespace

std::vector<const Point*> Curve::fastest_points() const {
  std::vector<const Point*> line;
  for (const Point& point : points) {
    if (point.fastest) line.push_back(&point);
  }
  return line;
}

const Point* Curve::node_baseline() const {
  const Point& largest = points.back();

  const Point* best = nullptr;
  for (const Point& point : points) {
    if (point.compute_units == largest.compute_units || point.units_per_node() != largest.units_per_node())
      continue;
    if (best == nullptr || (point.compute_units == best->compute_units && point.median > best->median))
      best = &point;
  }
  return best;
}

std::string Curve::describe_size(const Point& point) const {
  const bool in_nodes = &point == node_baseline() || (point.layout.nodes > 1 && !key.workload.on_gpus());
  return in_nodes ? format_count(point.layout.nodes, "node") : format_count(point.compute_units, unit());
}

std::string Curve::describe_point(const Point& point) const {
  if (key.workload.on_gpus()) {
    const bool in_nodes = point.layout.nodes > 1 || &point == node_baseline();
    return in_nodes ? format_count(point.layout.nodes, "node") + " (" +
                          format_count(point.compute_units, unit()) + ")"
                    : describe_size(point);
  }
  if (point.compute_units == 1) return describe_size(point);
  return describe_size(point) + " (" + describe_split(point.layout) +
         (point.layout.nodes > 1 ? " each)" : ")");
}

std::string Curve::describe_scaling() const { return report::describe_scaling(key); }

std::optional<double> Curve::jupiter_seconds(const Point& point) const {
  constexpr double epochs = 90;
  if (key.workload.model != "resnet50" || key.workload.image_size != 224) return std::nullopt;
  return epochs * imagenet_images / point.median;
}

std::vector<Curve> make_curves(std::span<const Run> runs) {
  std::map<CurveKey, std::map<std::tuple<long, RunLayout>, std::vector<const Run*>>> groups;
  for (const Run& run : runs) {
    if (run.outcome == RunOutcome::measured)
      groups[key_of(run)][{run.compute_units, run.layout}].push_back(&run);
  }
  std::vector<Curve> curves;
  for (const auto& [key, layouts] : groups) {
    if (constexpr std::size_t most_layouts = 5000; layouts.size() > most_layouts)
      throw InputError(
          fmt::format("a curve is past the limit of {} layouts; name fewer records", most_layouts));
    Curve& curve = curves.emplace_back(Curve{key, {}});
    for (const auto& [layout, repeats] : layouts) curve.points.push_back(summarise_repeats(repeats));
    mark_fastest(curve.points);
  }
  std::ranges::stable_sort(curves, std::greater{}, [](const Curve& curve) { return curve.points.size(); });
  return curves;
}

std::string describe_scaling(const CurveKey& key) {
  const std::string images = format_count(key.batch, "image");
  return join({key.workload.set, key.is_strong_scaling ? "Strong scaling, " + images + " a step"
                                                       : "Weak scaling, " + images + " per " +
                                                             (key.workload.on_gpus() ? "GPU" : "core")},
              ": ");
}

std::vector<std::string> differences_between(const CurveKey& key, const CurveKey& reference) {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view name, const auto& value, const auto& other) {
    const auto quote = [](const std::string& text) { return text.empty() ? "none" : text; };
    if (value == other) return;
    differences.push_back(fmt::format("{} {} instead of {}", name, quote(fmt::format("{}", value)),
                                      quote(fmt::format("{}", other))));
  };
  const Workload &ours = key.workload, &theirs = reference.workload;
  compare("command", ours.command, theirs.command);
  compare("model", ours.model, theirs.model);
  compare("image size", ours.image_size, theirs.image_size);
  compare("classes", ours.classes, theirs.classes);
  compare("precision", ours.precision, theirs.precision);
  compare("options", ours.options, theirs.options);
  compare("data", ours.data, theirs.data);
  compare("back end", ours.backend, theirs.backend);
  compare("processor", ours.processor, theirs.processor);
  compare("instruction set", ours.instruction_set, theirs.instruction_set);
  compare("cluster", ours.cluster, theirs.cluster);
  const auto scaling = [](const CurveKey& of) {
    return std::string(of.is_strong_scaling ? "strong" : "weak");
  };
  compare("scaling", scaling(key), scaling(reference));
  compare("batch", format_count(key.batch, ""), format_count(reference.batch, ""));
  // The parameters follow from the model, its stem and its classes, unless a record lacks them.
  if (differences.empty()) compare("parameters", ours.parameters, theirs.parameters);
  return differences;
}

std::string describe_workload(const Workload& workload) {
  return describe_task(workload) + "; " + describe_hardware(workload);
}

std::string describe_task(const Workload& workload) {
  const std::string model =
      workload.model.starts_with("resnet") ? "ResNet" + workload.model.substr(6) : workload.model;
  return join(
      {model, workload.image_size > 0 ? std::to_string(workload.image_size) + " px" : "", workload.precision,
       workload.classes > 0 ? format_count(workload.classes, "") + " classes" : "", workload.options,
       join({workload.command, workload.data.empty() ? "random data" : workload.data}, " on ")},
      ", ");
}

std::string describe_hardware(const Workload& workload) {
  const std::string processor = !workload.processor.empty() ? workload.processor
                                : workload.on_gpus()        ? "GPUs"
                                                            : "CPUs";
  return join(
      {processor, workload.instruction_set, workload.cluster.empty() ? "" : "cluster " + workload.cluster},
      ", ");
}

std::string describe_split(const RunLayout& layout) {
  const double ranks = static_cast<double>(layout.ranks) / std::max(layout.nodes, 1L);
  return join({ranks > 0 ? format_count(ranks, "rank") : "",
               layout.threads > 0 ? format_count(layout.threads, "thread") : ""},
              " × ");
}

std::string describe_layout(const RunLayout& layout) {
  return join({layout.nodes > 0 ? format_count(layout.nodes, "node") : "", describe_split(layout)}, " × ");
}

}  // namespace trainer::report
