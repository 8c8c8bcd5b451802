#include "report/analysis/job_sizing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <map>

#include "record/record.hpp"
#include "report/analysis/number_format.hpp"

namespace trainer::report {
namespace {

/// Predicts the time of one curve's gradient exchange across nodes, from records of `trainer allreduce`.
class AllreduceModel {
 public:
  /// It uses those of `benchmarks` that spanned nodes of the same hardware as `run`, with about its bytes. Of
  /// them it prefers, in this order, the same ranks a node, width of numbers, algorithm and size of buckets.
  AllreduceModel(const Run& run, std::span<const Run> benchmarks);

  bool is_known() const { return !seconds_.empty(); }
  // The functions below require is_known().
  long most_nodes() const { return seconds_.rbegin()->first; }
  long ranks_per_node() const { return ranks_per_node_; }

  /// Extrapolates from the largest benchmark of at most as many nodes, or else from the smallest. Each of M
  /// nodes sends 2(M-1)/M of the bytes at that benchmark's rate.
  double exchange_seconds(long nodes) const;

 private:
  std::map<long, double> seconds_;  ///< The key is the number of nodes.
  long ranks_per_node_ = 1;
};

long ranks_per_node_of(const Run& run) { return run.layout.ranks / run.layout.nodes; }

/// Latency dominates a small exchange and bandwidth a large one, so neither predicts the other.
bool has_similar_size(const AllreduceTiming& benchmark, const GradientTraffic& traffic) {
  constexpr double largest_ratio = 4;
  const auto [smaller, larger] = std::minmax({1.0 * benchmark.bytes, traffic.bytes_per_exchange});
  return larger <= largest_ratio * smaller;
}

AllreduceModel::AllreduceModel(const Run& run, std::span<const Run> benchmarks) {
  if (run.traffic.bytes == 0) return;
  std::vector<const Run*> usable;
  for (const Run& other : benchmarks) {
    const bool same_hardware =
        other.workload.set == run.workload.set && other.workload.backend == run.workload.backend &&
        other.workload.cluster == run.workload.cluster && other.workload.processor == run.workload.processor;
    if (same_hardware && other.outcome == RunOutcome::measured && other.layout.nodes > 1 &&
        has_similar_size(other.record.allreduce.back(), run.traffic))
      usable.push_back(&other);
  }
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(usable, is_better)) std::erase_if(usable, std::not_fn(is_better));
  };
  prefer([&](const Run* other) { return ranks_per_node_of(*other) == ranks_per_node_of(run); });
  prefer([&](const Run* other) { return other->traffic.is_16_bit == run.traffic.is_16_bit; });
  prefer([&](const Run* other) { return other->traffic.algorithm == run.traffic.algorithm; });
  prefer([&](const Run* other) { return other->traffic.bucket_mb == run.traffic.bucket_mb; });

  std::map<long, std::vector<double>> repeats;
  for (const Run* other : usable) {
    const AllreduceTiming& all_buckets = other->record.allreduce.back();
    repeats[other->layout.nodes].push_back(all_buckets.seconds * run.traffic.bytes / all_buckets.bytes);
    ranks_per_node_ = std::max(ranks_per_node_, ranks_per_node_of(*other));
  }
  for (const auto& [nodes, seconds] : repeats) seconds_[nodes] = median_of(seconds);
}

double AllreduceModel::exchange_seconds(long nodes) const {
  auto nearest = seconds_.upper_bound(nodes);
  if (nearest != seconds_.begin()) --nearest;
  return nearest->second * (1 - 1.0 / nodes) / (1 - 1.0 / nearest->first);
}

constexpr long tiny_imagenet_images = 100'000;
/// A fit is not trusted beyond this multiple of the largest measured size.
constexpr long max_extrapolation = 16;
/// This is larger than any machine, and bounds the search when a record claims more.
constexpr long max_size = 1L << 20;

/// Returns the points that differ only in how many nodes or GPUs they use, by that number.
std::map<long, const Point*> comparable_points(const Curve& curve) {
  const Point& largest = curve.points.back();
  const bool gpus = curve.key.workload.on_gpus();
  std::map<long, const Point*> points;
  for (const Point& point : curve.points) {
    if (!gpus && point.units_per_node() != largest.units_per_node()) continue;
    const Point*& best = points[gpus ? point.compute_units : point.layout.nodes];
    if (best == nullptr || point.median > best->median) best = &point;
  }
  return points;
}

/// Returns whether a job of `size` could be laid out like `largest`, the point of `largest_size`.
bool can_run(const Curve& curve, const Point& largest, long largest_size, long size) {
  const long per_node = largest_size / largest.layout.nodes;
  if (largest.layout.nodes > 1 && size > per_node && size % per_node != 0) return false;
  const long ranks = largest.layout.ranks * size / largest_size;
  return !curve.key.is_strong_scaling || (ranks > 0 && largest.global_batch % ranks == 0);
}

/// Holds the model's efficiency at `size` to what the measured sizes allow, and gives its range.
std::pair<double, Range> bound_efficiency(double modelled, long size,
                                          const std::map<long, SizeEstimate>& measured) {
  const auto next = measured.upper_bound(size);
  const SizeEstimate& below = std::prev(next)->second;
  if (next != measured.end()) {
    const SizeEstimate& above = next->second;
    const auto [least, most] = std::minmax(below.efficiency, above.efficiency);
    return {std::clamp(modelled, least, most),
            {std::min(below.efficiency_range.min, above.efficiency_range.min),
             std::max(below.efficiency_range.max, above.efficiency_range.max)}};
  }
  // At worst an image's cost goes on rising in a straight line, as it does with a ring's latency.
  const long first_size = measured.begin()->first;
  const double cost = std::max(1 / below.efficiency_range.min, 1.0);
  const double worst = 1 / (1 + (cost - 1) * (size - first_size) / std::max(below.size - first_size, 1L));
  const double efficiency = std::min({modelled, below.efficiency, 1.0});
  return {efficiency, {std::min(worst, efficiency), std::min(below.efficiency_range.max, 1.0)}};
}

}  // namespace

std::optional<long> default_images(const Curve& curve) {
  const Workload& workload = curve.key.workload;
  const std::optional<DataSummary>& data = curve.points.back().runs.front()->record.data;
  if (data && data->train_images > 0) return data->train_images;
  if (workload.model.starts_with("tiny")) return std::nullopt;
  return workload.image_size > 0 && workload.image_size <= 64 ? tiny_imagenet_images : imagenet_images;
}

JobSizing::JobSizing(const Curve& curve, const SizingGoal& wanted, std::span<const Run> allreduce_runs)
    : goal(wanted), unit(curve.key.workload.on_gpus() ? "GPU" : "node") {
  const std::map<long, const Point*> measured = comparable_points(curve);
  const auto [first_size, first] = *measured.begin();
  const long last_size = measured.rbegin()->first;
  const Point& last = *measured.rbegin()->second;
  if (!goal.images) goal.images = default_images(curve);
  fitted_points = measured.size();
  largest_measured = last_size;
  left_out = curve.key.workload.data.empty()
                 ? "start-up, validation, checkpoints and, on random data, the reading of images"
                 : "start-up, validation and checkpoints";
  if (!curve.key.workload.on_gpus()) cores_per_node = last.units_per_node();
  const double images = static_cast<double>(goal.epochs) * *goal.images;

  std::vector<const Point*> points;
  std::map<long, SizeEstimate> shown;
  for (const auto& [size, point] : measured) {
    points.push_back(point);
    shown[size] = {size,
                   static_cast<double>(point->global_batch),
                   point->median,
                   images / point->median / 3600,
                   point->efficiency_against(*first),
                   point->efficiency_range_against(*first),
                   std::min(point->runs.size(), first->runs.size())};
    if (point->energy) shown[size].kwh = *point->energy->joules_per_image * images / joules_per_kwh;
  }
  const std::map<long, SizeEstimate> known = shown;
  chosen = fastest = shown.at(first_size);
  lower_bound = std::ceil(first_size * fastest.hours / goal.hours);
  fitted_from = curve.describe_point(*first);
  const Run& median_run = *last.runs[last.runs.size() / 2];
  const AllreduceModel allreduce(median_run, allreduce_runs);
  long per_node = 1;
  if (allreduce.is_known()) {
    benchmarked_nodes = allreduce.most_nodes();
    if (curve.key.workload.on_gpus())
      per_node = last.layout.nodes > 1 ? last_size / last.layout.nodes : allreduce.ranks_per_node();
  } else if (last.layout.nodes == 1) {
    caveat =
        " No run spanned nodes, so the network's cost is unknown; trainer allreduce with the same "
        "--model can measure it.";
  }
  if (points.size() > 1 || allreduce.is_known()) model.emplace(points, curve.key.is_strong_scaling);
  const auto step_seconds = [&](long size) {
    const double compute_units = static_cast<double>(last.compute_units) * size / last_size;
    if (!allreduce.is_known()) return model->step_seconds(compute_units);
    const double busy = model->busy_seconds(compute_units);
    const double exchange = allreduce.exchange_seconds((size + per_node - 1) / per_node);
    const double during_forward =
        std::min(median_run.traffic.late_share * exchange, busy * median_run.traffic.late_overlap);
    return std::max(model->step_seconds(compute_units),
                    busy * (1 - median_run.traffic.overlap) + exchange - during_forward);
  };
  const long largest_known = std::max(last_size, benchmarked_nodes * per_node);

  // A fit through fewer than three sizes has no error by which to judge it.
  const long largest_trusted = !caveat.empty() ? last_size : fitted_points < 3 ? 2 * largest_known : max_size;
  const auto consider = [&](const SizeEstimate& estimate) {
    const double efficiency = estimate.size > last_size ? estimate.efficiency_range.min : estimate.efficiency;
    const bool is_better = is_in_time() ? estimate.hours <= goal.hours && estimate.size < chosen.size
                                        : estimate.hours < chosen.hours;
    if (is_better && efficiency >= efficiency_threshold - 1e-12 && estimate.size <= largest_trusted)
      chosen = estimate;
    if (estimate.hours < fastest.hours) fastest = estimate;
    if (estimate.hours <= goal.hours && (!answer || estimate.size < answer->size)) answer = estimate;
  };
  for (const auto& [size, estimate] : shown) consider(estimate);
  for (long size = first_size; model && size <= std::min(max_extrapolation * largest_known, max_size);
       ++size) {
    if (measured.contains(size) || !can_run(curve, last, last_size, size)) continue;
    const double growth = static_cast<double>(size) / last_size;
    const double batch = last.global_batch * (curve.key.is_strong_scaling ? 1 : growth);
    const double ideal_speed = first->median * size / first_size;
    const auto [efficiency, range] = bound_efficiency(batch / step_seconds(size) / ideal_speed, size, known);
    const double speed = efficiency * ideal_speed;
    const SizeEstimate estimate{size, batch, speed, images / speed / 3600, efficiency, range, 0, true};
    consider(estimate);
    if (size == 2 * last_size || size == 4 * last_size || size == largest_known) shown[size] = estimate;
  }
  for (const SizeEstimate& estimate : {chosen, answer.value_or(fastest)}) shown[estimate.size] = estimate;
  for (const auto& [size, estimate] : shown) estimates.push_back(estimate);
}

std::string JobSizing::question() const {
  return fmt::format("{} of {} in {}", format_count(goal.epochs, "epoch"),
                     format_count(*goal.images, "image"), format_count(goal.hours, "hour"));
}

std::string JobSizing::describe_doubt(const SizeEstimate& estimate) const {
  const std::string range =
      format_percent(estimate.efficiency_range.min) + " to " + format_percent(estimate.efficiency_range.max);
  if (!estimate.projected) {
    if (estimate.runs == 1) return "That rests on a single run, so its error is unknown.";
    if (estimate.size == estimates.front().size)
      return "That is the smallest size, and the median of " + format_count(estimate.runs, "run") + ".";
    return "The repeats allow " + range + (estimate.efficiency > 1.005 ? ", and over 100% is suspect." : ".");
  }
  if (estimate.size < largest_measured) return "The measured sizes around it allow " + range + ".";
  // One measured size shows no loss that could go on growing.
  std::string text = "That is projected beyond the largest run, of " + format_count(largest_measured, unit) +
                     (fitted_points > 1 ? ", and could be " + range + "." : ".");
  if (fitted_points < 3)
    text += " The fit has only " + format_count(fitted_points, "point") + ", so its error is unknown.";
  return text + caveat;
}

std::string JobSizing::verdict() const {
  const auto describe = [&](const SizeEstimate& estimate) {
    return fmt::format("{} ({}): {}, {} {}-hours, at {} efficiency against {}. {}",
                       format_count(estimate.size, unit),
                       estimate.projected ? "projected" : "at the measured speed",
                       format_seconds(estimate.hours * 3600), format_number(estimate.hours * estimate.size),
                       unit, format_percent(estimate.efficiency), fitted_from, describe_doubt(estimate));
  };
  if (is_in_time()) return describe(chosen);
  const std::string text =
      fmt::format("{} It takes longer than was asked, but no faster size is known to keep {} efficiency. ",
                  describe(chosen), format_percent(efficiency_threshold));
  if (answer) return text + "Finishing in time would take " + describe(*answer);
  if (!model) {
    return text + fmt::format("At least {} (projected with perfect scaling) would be needed.{}",
                              format_count(lower_bound, unit), caveat);
  }
  return text + fmt::format("Out of reach at up to {} times the largest measured size.", max_extrapolation) +
         (fastest.size == chosen.size ? "" : " The quickest is " + describe(fastest));
}

std::string JobSizing::describe_budget() const {
  std::string text = fmt::format("{} {}-hours", format_number(budget_hours()), unit);
  if (cores_per_node > 0)
    text += fmt::format(", or {} core-hours", format_number(budget_hours() * cores_per_node));
  text += fmt::format(
      ". That is {} × {} × {} ({}, with {} efficiency and a batch of {}), plus a margin of {:g}% for {}.",
      format_count(goal.runs, "run"), format_count(chosen.size, unit), format_seconds(chosen.hours * 3600),
      chosen.projected ? "projected" : "at the measured speed", format_percent(chosen.efficiency),
      format_count(chosen.global_batch, ""), 100 * goal.margin, left_out);
  if (chosen.kwh) text += fmt::format(" Each run takes {} kWh.", format_number(*chosen.kwh));
  return is_in_time() ? text : text + " At that size a run takes longer than was asked.";
}

}  // namespace trainer::report
