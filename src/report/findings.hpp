#pragma once

#include "report/collection.hpp"
#include "report/curve.hpp"
#include "report/document.hpp"
#include "report/regression.hpp"

namespace trainer::report {

Highlights highlights_of(const Curve& curve);
/// The top speed, the best layout, where efficiency is lost and to what, and reasons for doubt.
Findings findings_of(const Curve& curve);
/// Slow nodes, and what was left out.
Findings findings_of(const Collection& collection);
Finding finding_of(const Acceptance& acceptance);

}  // namespace trainer::report
