#include "report/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/network.hpp"
#include "report/text.hpp"

namespace trainer::report {
namespace {

constexpr long imagenet_images = 1'281'167;
/// A fit is not trusted beyond this multiple of the largest measured size.
constexpr long max_reach = 16;
/// Larger than any machine; bounds the search when a record claims more.
constexpr long max_size = 1L << 20;

/// The points that differ only in how many nodes or GPUs they use, by that number.
std::map<long, const Point*> comparable_points(const Curve& curve) {
  const Point& largest = curve.points.back();
  const bool gpus = curve.key.work.on_gpus();
  std::map<long, const Point*> points;
  for (const Point& point : curve.points) {
    if (!gpus && point.units_per_node() != largest.units_per_node()) continue;
    const Point*& best = points[gpus ? point.units : point.layout.nodes];
    if (best == nullptr || point.median > best->median) best = &point;
  }
  return points;
}

/// Whether a job of `size` could be laid out like `largest`, the point of `largest_size`.
bool can_run(const Curve& curve, const Point& largest, long largest_size, long size) {
  const long per_node = largest_size / largest.layout.nodes;
  if (largest.layout.nodes > 1 && size > per_node && size % per_node != 0) return false;
  const long ranks = largest.layout.ranks * size / largest_size;
  return !curve.key.strong || (ranks > 0 && largest.global_batch % ranks == 0);
}

}  // namespace

Plan::Plan(const Curve& curve, const Goal& wanted, std::span<const Run> allreduces)
    : goal(wanted), unit(curve.key.work.on_gpus() ? "GPU" : "node") {
  const std::map<long, const Point*> measured = comparable_points(curve);
  const auto [first_size, first] = *measured.begin();
  const long last_size = measured.rbegin()->first;
  const Point& last = *measured.rbegin()->second;
  const long own_images = last.runs.front()->train_images;
  if (!goal.images) goal.images = own_images > 0 ? own_images : imagenet_images;
  const double images = static_cast<double>(goal.epochs) * *goal.images;

  std::vector<const Point*> points;
  std::map<long, Estimate> shown;
  for (const auto& [size, point] : measured) {
    points.push_back(point);
    shown[size] = {size, static_cast<double>(point->global_batch), point->median,
                   images / point->median / 3600};
  }
  quickest = shown.at(first_size);
  lower_bound = std::ceil(first_size * quickest.hours / goal.hours);
  fitted_from = curve.name_of(*first);
  const Run& typical = *last.runs[last.runs.size() / 2];
  const NetworkModel network(typical, allreduces);
  long per_node = 1;
  if (network.is_known()) {
    benchmarked_nodes = network.most_nodes();
    if (curve.key.work.on_gpus())
      per_node = last.layout.nodes > 1 ? last_size / last.layout.nodes : network.ranks_per_node();
  } else if (last.layout.nodes == 1) {
    caveat =
        " No run spanned nodes, so the network's cost is unknown; trainer allreduce with the same "
        "--model can measure it.";
  }
  if (points.size() > 1 || network.is_known()) model.emplace(points, curve.key.strong);
  const auto step_seconds = [&](long size) {
    const double units = static_cast<double>(last.units) * size / last_size;
    if (!network.is_known()) return model->step_seconds(units);
    const double busy = model->busy_seconds(units);
    const double exchange = network.exchange_seconds((size + per_node - 1) / per_node);
    const double during_forward =
        std::min(typical.exchange.late_share * exchange, busy * typical.exchange.late_overlap);
    return std::max(model->step_seconds(units),
                    busy * (1 - typical.exchange.overlap) + exchange - during_forward);
  };
  const long largest_known = std::max(last_size, benchmarked_nodes * per_node);

  const auto consider = [&](const Estimate& estimate) {
    if (estimate.hours < quickest.hours) quickest = estimate;
    if (estimate.hours <= goal.hours && (!answer || estimate.size < answer->size)) answer = estimate;
  };
  for (const auto& [size, estimate] : shown) consider(estimate);
  for (long size = first_size; model && size <= std::min(max_reach * largest_known, max_size); ++size) {
    if (measured.contains(size) || !can_run(curve, last, last_size, size)) continue;
    const double growth = static_cast<double>(size) / last_size;
    const double batch = last.global_batch * (curve.key.strong ? 1 : growth);
    const double speed = batch / step_seconds(size);
    const Estimate estimate{size, batch, speed, images / speed / 3600, true};
    consider(estimate);
    if (size == 2 * last_size || size == 4 * last_size || size == largest_known) shown[size] = estimate;
  }
  const Estimate& chosen = answer ? *answer : quickest;
  shown[chosen.size] = chosen;
  for (const auto& [size, estimate] : shown) estimates.push_back(estimate);
}

std::string Plan::question() const {
  return fmt::format("{} of {} in {}", count(goal.epochs, "epoch"), count(*goal.images, "image"),
                     count(goal.hours, "hour"));
}

std::string Plan::verdict() const {
  const auto cost = [&](const Estimate& estimate) {
    return fmt::format("{} ({}): {}, {} {}-hours", count(estimate.size, unit),
                       estimate.projected ? "projected" : "at the measured speed",
                       duration(estimate.hours * 3600), number(estimate.hours * estimate.size), unit);
  };
  if (answer) return cost(*answer) + "." + (answer->projected ? caveat : "");
  if (!model) {
    return fmt::format("At least {} (projected with perfect scaling from {}, which would take {}).{}",
                       count(lower_bound, unit), fitted_from, duration(quickest.hours * 3600), caveat);
  }
  return fmt::format("Out of reach at up to {} times the largest measured size. The quickest is {}.{}",
                     max_reach, cost(quickest), caveat);
}

}  // namespace trainer::report
