#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/analysis/curve.hpp"
#include "report/analysis/step_time_model.hpp"

namespace trainer::report {

/// Describes a training job for which to find a machine size.
struct SizingGoal {
  long epochs = 90;
  /// The default is default_images().
  std::optional<long> images;
  double hours = 24;
  long runs = 1;
  double margin = 0.2;  ///< The budget adds this share for start-up, validation and runs that fail.
};

/// Returns the size of the curve's data set. On random data it is that of the data set that such a model is
/// trained on, which is ImageNet-1k or, at 64 px or less, Tiny ImageNet. A tiny model has none.
std::optional<long> default_images(const Curve& curve);

struct SizeEstimate {
  long size = 0;  ///< This counts nodes or GPUs, as JobSizing::unit says.
  double global_batch = 0;
  double images_per_second = 0;
  double hours = 0;
  double efficiency = 1;  ///< It is against the smallest measured size.
  /// It spans the repeats. Beyond the largest size it goes from no further loss to one that keeps growing.
  Range efficiency_range;
  std::size_t runs = 0;  ///< This many measured it, or the smallest size if those are fewer.
  bool projected = false;
  std::optional<double> kwh;  ///< Only a measured size with an energy counter has it.
};

/// Finds how many nodes or GPUs a goal needs. A measured size uses its measured speed, and the step-time
/// model interpolates and extrapolates a limited way. Allreduce benchmarks add the part of the exchange that
/// compute cannot hide.
struct JobSizing {
  /// The goal must have images, unless the curve has default_images().
  JobSizing(const Curve& curve, const SizingGoal& goal, std::span<const Run> allreduce_runs = {});

  /// Returns text such as "90 epochs of 1,281,167 images in 24 hours".
  std::string question() const;
  /// Gives the size to ask for with its efficiency and doubt, and what the goal would take if that is too
  /// slow.
  std::string verdict() const;
  /// Returns a sentence on how well the estimate is known.
  std::string describe_doubt(const SizeEstimate& estimate) const;
  bool is_in_time() const { return chosen.hours <= goal.hours; }
  /// Returns the node- or GPU-hours of all runs, with the margin.
  double budget_hours() const { return goal.runs * chosen.size * chosen.hours * (1 + goal.margin); }
  std::string describe_budget() const;

  SizingGoal goal;          ///< Its `images` is always set.
  std::string unit;         ///< Sizes count this unit, which is "node" or "GPU".
  std::string fitted_from;  ///< This describes the point at which the model's x is 1.
  /// A model needs two sizes or a benchmark, because one node says nothing about the network.
  std::optional<StepTimeModel> model;
  /// These are the measured sizes, two doublings beyond them and the sizes below, in order of size.
  std::vector<SizeEstimate> estimates;
  /// The budget is for this. Of the sizes that are known to be efficient, it is the smallest that meets the
  /// goal, or else the fastest.
  SizeEstimate chosen;
  std::optional<SizeEstimate> answer;  ///< This is the smallest size in time, at any cost.
  SizeEstimate fastest;                ///< No size that was considered is faster.
  std::size_t fitted_points = 0;
  long largest_measured = 0;
  double cores_per_node = 0;   ///< It is 0 on GPUs.
  double lower_bound = 0;      ///< Perfect scaling would need this size.
  long benchmarked_nodes = 0;  ///< The largest allreduce benchmark in use had this many nodes.
  std::string caveat;          ///< It says that nothing has measured the network, if so.
  std::string left_out;        ///< It says what the times do not cover.
};

}  // namespace trainer::report
