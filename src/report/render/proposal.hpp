// What an application for machine time asks for, from one curve.
#pragma once

#include <string>

#include "report/analysis/analysis.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

/// Returns a summary of the first curve that prints on one page. There must be a curve.
Document proposal_page(const Analysis& analysis);

/// Returns the curve's table in LaTeX, with a caption that says what was measured.
std::string proposal_latex(const Curve& curve);

}  // namespace trainer::report
