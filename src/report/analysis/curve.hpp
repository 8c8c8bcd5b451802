#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/records/run.hpp"
#include "support/statistics.hpp"

namespace trainer::report {

/// Below this parallel efficiency, more hardware is commonly held to be wasted.
constexpr double efficiency_threshold = 0.8;

constexpr long imagenet_images = 1'281'167;

struct Range {
  double min = 0, max = 0;
};

struct ShareOfPeak {
  double share = 0;
  std::string source;
};

/// Summarises the repeated runs of one layout.
struct Point {
  RunLayout layout;
  long compute_units = 0;  ///< This counts cores or GPUs.
  long global_batch = 0;
  std::vector<const Run*> runs;            ///< The slowest comes first.
  double median = 0, min = 0, max = 0;     ///< These are in images a second.
  std::optional<StepPhaseSeconds> phases;  ///< They are the median run's, and add up to its step.
  /// These two are the medians of the runs that have them.
  std::optional<Energy> energy;
  std::optional<ShareOfPeak> share_of_peak;
  bool fastest = false;  ///< No layout with as many compute units is faster.

  double units_per_node() const { return static_cast<double>(compute_units) / layout.nodes; }
  double step_seconds() const { return global_batch / median; }
  double spread() const { return (max - min) / median; }
  double speedup_over(const Point& baseline) const { return median / baseline.median; }
  double efficiency_against(const Point& baseline) const {
    return speedup_over(baseline) * baseline.compute_units / compute_units;
  }
  /// Sets the slowest and the fastest repeats of both points against each other.
  Range efficiency_range_against(const Point& baseline) const {
    if (this == &baseline) return {1, 1};
    const double share = static_cast<double>(baseline.compute_units) / compute_units;
    return {share * min / baseline.max, share * max / baseline.min};
  }
  /// The margin keeps an efficiency of exactly the threshold from failing on rounding.
  bool is_inefficient_against(const Point& baseline) const {
    return efficiency_against(baseline) < efficiency_threshold - 1e-12;
  }
  /// Anything that is printed as 101% or more counts.
  bool is_superlinear_against(const Point& baseline) const { return efficiency_against(baseline) >= 1.005; }
};

/// Runs share a curve if their keys are equal.
struct CurveKey {
  Workload workload;
  bool is_strong_scaling = false;
  double batch = 0;  ///< It is global in strong scaling, and per core or GPU in weak scaling.
  auto operator<=>(const CurveKey&) const = default;
};

struct Curve {
  /// Returns the fastest layout at each size, smallest first. The plotted line goes through these.
  std::vector<const Point*> fastest_points() const;
  const Point& baseline() const { return *fastest_points().front(); }
  /// Returns the fastest point on the fewest nodes that fills each node as the largest run does, which is one
  /// full node if that was measured. Returns null if there is no such point below the largest.
  const Point* node_baseline() const;
  /// Returns the node baseline if there is one, because proposals for machine time quote that figure.
  const Point& main_baseline() const { return node_baseline() ? *node_baseline() : baseline(); }

  std::string unit() const { return key.workload.on_gpus() ? "GPU" : "core"; }
  /// Returns text such as "96 cores", "4 nodes" or "8 GPUs".
  std::string describe_size(const Point& point) const;
  /// Returns enough to tell the point from any other, such as "1 node (8 ranks × 24 threads)".
  std::string describe_point(const Point& point) const;
  std::string describe_scaling() const;
  /// Returns JUPITER's score, which is the seconds for 90 epochs of ImageNet-1k, if this is ResNet50 at 224
  /// px.
  std::optional<double> jupiter_seconds(const Point& point) const;

  CurveKey key;
  std::vector<Point> points;  ///< There is at least one. They are sorted by size, then layout.
};

/// Sorts the measured runs into curves, those with most points first. The curves point into `runs`.
std::vector<Curve> make_curves(std::span<const Run> runs);

/// Returns text such as "Weak scaling, 2 images per core", after the set's name if there is one.
std::string describe_scaling(const CurveKey& key);
/// Returns a text such as "precision bf16 instead of fp32" for each way in which `key` departs from
/// `reference`.
std::vector<std::string> differences_between(const CurveKey& key, const CurveKey& reference);
/// Joins the task and the hardware.
std::string describe_workload(const Workload& workload);
/// Returns text such as "ResNet50, 224 px, bf16, bench on random data".
std::string describe_task(const Workload& workload);
/// Returns text such as "AMD EPYC 9654, avx512, cluster shaheen".
std::string describe_hardware(const Workload& workload);
/// Describes one node's part of the layout, as in "8 ranks × 24 threads".
std::string describe_split(const RunLayout& layout);
/// Returns text such as "4 nodes × 8 ranks × 24 threads".
std::string describe_layout(const RunLayout& layout);

}  // namespace trainer::report
