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
  /// The default is the size of the curve's data set, or on random data that of ImageNet-1k.
  std::optional<long> images;
  double hours = 24;
};

struct SizeEstimate {
  long size = 0;  ///< This counts nodes or GPUs, as JobSizing::unit says.
  double global_batch = 0;
  double images_per_second = 0;
  double hours = 0;
  bool projected = false;
};

/// Finds how many nodes or GPUs a goal needs. A measured size uses its measured speed, and the step-time
/// model interpolates and extrapolates a limited way. Allreduce benchmarks add the part of the exchange that
/// compute cannot hide.
struct JobSizing {
  JobSizing(const Curve& curve, const SizingGoal& goal, std::span<const Run> allreduce_runs = {});

  /// Returns text such as "90 epochs of 1,281,167 images in 24 hours".
  std::string question() const;
  /// Returns a sentence or two, which say whether the answer is measured, projected or only a lower bound.
  std::string verdict() const;

  SizingGoal goal;          ///< Its `images` is always set.
  std::string unit;         ///< Sizes count this unit, which is "node" or "GPU".
  std::string fitted_from;  ///< This describes the point at which the model's x is 1.
  /// A model needs two sizes or a benchmark, because one node says nothing about the network.
  std::optional<StepTimeModel> model;
  /// These are the measured sizes, two doublings beyond them and the answer, in order of size.
  std::vector<SizeEstimate> estimates;
  std::optional<SizeEstimate> answer;  ///< This is the smallest size that meets the goal.
  SizeEstimate fastest;                ///< No size that was considered is faster.
  double lower_bound = 0;              ///< Perfect scaling would need this size.
  long benchmarked_nodes = 0;          ///< The largest allreduce benchmark in use had this many nodes.
  std::string caveat;
};

}  // namespace trainer::report
