#pragma once

#include <span>

#include "report/collection.hpp"
#include "report/curve.hpp"
#include "report/document.hpp"
#include "report/plan.hpp"
#include "report/regression.hpp"

namespace trainer::report {

Table points_table(const Curve& curve);
Table plan_table(const Plan& plan);
Table comparison_table(std::span<const Comparison> comparisons);
/// Each run's last epoch. The runs are numbered from 1.
Table training_table(std::span<const Run* const> runs);
Table allreduce_table(std::span<const Run> benchmarks);
/// The runs that are on no curve, and why.
Table left_out_table(std::span<const Run> runs);
Table skipped_table(std::span<const Skipped> skipped);
Table provenance_table(std::span<const Run> runs);
Table records_table(std::span<const Run> runs);

}  // namespace trainer::report
