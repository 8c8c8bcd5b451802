#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/record.hpp"

namespace trainer::report {

/// The efficiency under which more hardware is commonly held to be wasted.
constexpr double efficiency_floor = 0.8;

/// The repeats of one layout.
struct Point {
  Layout layout;
  long units = 0;  ///< Cores or GPUs.
  long global_batch = 0;
  std::vector<const Run*> runs;         ///< Slowest first.
  double median = 0, min = 0, max = 0;  ///< Images a second.
  std::optional<Phases> phases;         ///< Of the median run, so that they add up to its step.
  bool fastest = false;                 ///< Of the layouts with this many units.

  double units_per_node() const { return static_cast<double>(units) / layout.nodes; }
  double step_seconds() const { return global_batch / median; }
  double spread() const { return (max - min) / median; }
  double speedup_over(const Point& baseline) const { return median / baseline.median; }
  double efficiency_against(const Point& baseline) const {
    return speedup_over(baseline) * baseline.units / units;
  }
  /// The margin keeps an efficiency of exactly the floor from failing on rounding.
  bool wasteful_against(const Point& baseline) const {
    return efficiency_against(baseline) < efficiency_floor - 1e-12;
  }
};

/// What the runs of one curve have in common.
struct CurveKey {
  Work work;
  bool strong = false;
  double batch = 0;  ///< Strong: over all ranks. Weak: per core or GPU.
  auto operator<=>(const CurveKey&) const = default;
};

struct Curve {
  /// The fastest layout at each size, smallest first: the line that is plotted.
  std::vector<const Point*> line() const;
  const Point& baseline() const { return *line().front(); }
  /// Where runs span nodes: the fastest on the fewest nodes that fills each node as the largest run does.
  /// That is one full node if it was measured. Null if there is nothing smaller to compare with.
  const Point* node_baseline() const;
  /// The baseline that proposals quote: the node's where there is one.
  const Point& headline_baseline() const { return node_baseline() ? *node_baseline() : baseline(); }

  std::string unit() const { return key.work.on_gpus() ? "GPU" : "core"; }
  /// "96 cores", "4 nodes", "8 GPUs".
  std::string size_of(const Point& point) const;
  /// "1 core", "1 node (8 ranks × 24 threads)": enough to tell it from any other point.
  std::string name_of(const Point& point) const;
  /// "Weak scaling, 2 images per core".
  std::string scaling() const;

  CurveKey key;
  std::vector<Point> points;  ///< By units, then layout. Never empty.
};

/// Sorts the measured runs into curves, those with most points first. The curves point into `runs`.
std::vector<Curve> make_curves(std::span<const Run> runs);

double median_of(std::vector<double> values);

/// "ResNet50, 224 px, bf16, random data".
std::string describe_task(const Work& work);
/// "AMD EPYC 9654 (avx512), shaheen".
std::string describe_hardware(const Work& work);
/// One node's share: "8 ranks × 24 threads".
std::string describe_split(const Layout& layout);
/// "4 nodes × 8 ranks × 24 threads".
std::string describe_layout(const Layout& layout);

}  // namespace trainer::report
