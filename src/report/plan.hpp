#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/curve.hpp"
#include "report/step_model.hpp"

namespace trainer::report {

/// A training job to find a machine size for.
struct Goal {
  long epochs = 90;
  std::optional<long> images;  ///< By default those of the curve's data set, or on random data ImageNet-1k's.
  double hours = 24;
};

struct Estimate {
  long size = 0;  ///< In the plan's unit.
  double global_batch = 0;
  double images_per_second = 0;
  double hours = 0;
  bool projected = false;
};

/// How many nodes or GPUs a goal needs. What was measured is used as it is; the model fills the gaps and
/// reaches a limited way beyond. Allreduce benchmarks add what compute could not hide of the exchange.
struct Plan {
  Plan(const Curve& curve, const Goal& goal, std::span<const Run> allreduces = {});

  /// "90 epochs of 1,281,167 images in 24 hours".
  std::string question() const;
  /// A sentence or two, which say whether the answer is measured, projected or only a lower bound.
  std::string verdict() const;

  Goal goal;                        ///< With `images` set.
  std::string unit;                 ///< "node" or "GPU".
  std::string fitted_from;          ///< The point at which the model's x is 1.
  std::optional<StepModel> model;   ///< Needs two sizes or a benchmark: one node says nothing of the network.
  std::vector<Estimate> estimates;  ///< By size: the measured ones, two doublings beyond, and the answer.
  std::optional<Estimate> answer;   ///< The smallest size that meets the goal.
  Estimate quickest;                ///< Of all the sizes considered.
  double lower_bound = 0;           ///< The size that perfect scaling would need.
  long benchmarked_nodes = 0;       ///< The most of any allreduce benchmark that it used.
  std::string caveat;
};

}  // namespace trainer::report
