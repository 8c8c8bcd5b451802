#pragma once

#include <array>
#include <string>
#include <vector>

#include "report/analysis/curve.hpp"

namespace trainer::report {

enum class Tone { plain, muted, good, warning, bad };
constexpr auto names_of(Tone /*tag*/) { return std::array{"plain", "muted", "good", "warning", "bad"}; }

struct Finding {
  std::string lead;
  std::string text;
  Tone tone = Tone::plain;
};
using Findings = std::vector<Finding>;

/// A highlight is a number that the findings also give in words, so only the HTML page shows it.
struct Highlight {
  std::string value;
  std::string label;
};
using Highlights = std::vector<Highlight>;

Highlights highlights_of(const Curve& curve);
/// Reports the top speed, the best layout, where and why efficiency is lost, noisy or mixed runs, and energy.
Findings findings_of(const Curve& curve);
/// Reports the speed and energy of a curve's only point, where nobody set out to measure more.
Findings findings_of_single_point(const Curve& curve);

/// Returns the points whose energy covers the same as the largest one's that has any, and so can be compared.
std::vector<const Point*> points_with_energy(const Curve& curve);

}  // namespace trainer::report
