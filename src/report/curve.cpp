#include "report/curve.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "report/text.hpp"

namespace trainer::report {
namespace {

CurveKey key_of(const Run& run) {
  const double per_unit = static_cast<double>(run.batch * run.layout.ranks) / run.units;
  return {run.work, run.strong, run.strong ? run.global_batch : per_unit};
}

Point summarise(std::vector<const Run*> runs) {
  std::ranges::stable_sort(runs, {}, [](const Run* run) { return *run->images_per_second; });
  const Run& below = *runs[(runs.size() - 1) / 2];
  const Run& above = *runs[runs.size() / 2];
  Point point{.layout = below.layout,
              .units = below.units,
              .global_batch = below.global_batch,
              .runs = runs,
              .median = (*below.images_per_second + *above.images_per_second) / 2,
              .min = *runs.front()->images_per_second,
              .max = *runs.back()->images_per_second};
  if (below.phases && above.phases) {
    Phases& phases = point.phases.emplace();
    for (std::size_t i = 0; i < phase_count; ++i) phases[i] = ((*below.phases)[i] + (*above.phases)[i]) / 2;
  }
  return point;
}

void mark_fastest(std::vector<Point>& points) {
  std::map<long, Point*> fastest;
  for (Point& point : points) {
    Point*& best = fastest[point.units];
    if (best == nullptr || point.median > best->median) best = &point;
  }
  for (const auto& [units, point] : fastest) point->fastest = true;
}

}  // namespace

std::vector<const Point*> Curve::line() const {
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
    if (point.units == largest.units || point.units_per_node() != largest.units_per_node()) continue;
    if (best == nullptr || (point.units == best->units && point.median > best->median)) best = &point;
  }
  return best;
}

std::string Curve::size_of(const Point& point) const {
  const bool in_nodes = &point == node_baseline() || (point.layout.nodes > 1 && !key.work.on_gpus());
  return in_nodes ? count(point.layout.nodes, "node") : count(point.units, unit());
}

std::string Curve::name_of(const Point& point) const {
  if (key.work.on_gpus()) {
    const bool in_nodes = point.layout.nodes > 1 || &point == node_baseline();
    return in_nodes ? count(point.layout.nodes, "node") + " (" + count(point.units, unit()) + ")"
                    : size_of(point);
  }
  if (point.units == 1) return size_of(point);
  return size_of(point) + " (" + describe_split(point.layout) + (point.layout.nodes > 1 ? " each)" : ")");
}

std::string Curve::scaling() const {
  return key.strong ? "Strong scaling, " + count(key.batch, "image") + " a step"
                    : "Weak scaling, " + count(key.batch, "image") + " per " + unit();
}

std::vector<Curve> make_curves(std::span<const Run> runs) {
  std::map<CurveKey, std::map<std::tuple<long, Layout>, std::vector<const Run*>>> groups;
  for (const Run& run : runs) {
    if (run.outcome == Outcome::measured) groups[key_of(run)][{run.units, run.layout}].push_back(&run);
  }
  std::vector<Curve> curves;
  for (const auto& [key, layouts] : groups) {
    Curve& curve = curves.emplace_back(Curve{key, {}});
    for (const auto& [layout, repeats] : layouts) curve.points.push_back(summarise(repeats));
    mark_fastest(curve.points);
  }
  std::ranges::stable_sort(curves, std::greater{}, [](const Curve& curve) { return curve.points.size(); });
  return curves;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

std::string describe_task(const Work& work) {
  const std::string model = work.model.starts_with("resnet") ? "ResNet" + work.model.substr(6) : work.model;
  return join({model, work.image_size > 0 ? std::to_string(work.image_size) + " px" : "", work.precision,
               work.classes > 0 ? count(work.classes, "") + " classes" : "", work.options,
               join({work.command, work.data.empty() ? "random data" : work.data}, " on ")},
              ", ");
}

std::string describe_hardware(const Work& work) {
  const std::string processor = !work.processor.empty() ? work.processor : work.on_gpus() ? "GPUs" : "CPUs";
  return join({processor, work.instruction_set, work.cluster.empty() ? "" : "cluster " + work.cluster}, ", ");
}

std::string describe_split(const Layout& layout) {
  const double ranks = static_cast<double>(layout.ranks) / std::max(layout.nodes, 1L);
  return join(
      {ranks > 0 ? count(ranks, "rank") : "", layout.threads > 0 ? count(layout.threads, "thread") : ""},
      " × ");
}

std::string describe_layout(const Layout& layout) {
  return join({layout.nodes > 0 ? count(layout.nodes, "node") : "", describe_split(layout)}, " × ");
}

}  // namespace trainer::report
