#pragma once

#include <string>
#include <vector>

#include "report/analysis/curve.hpp"
#include "report/analysis/regression.hpp"
#include "report/records/record_set.hpp"

namespace trainer::report {

enum class Tone { plain, muted, good, warning, bad };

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
/// Reports the top speed, the best layout, where and why efficiency is lost, and noisy or mixed runs.
Findings findings_of(const Curve& curve);
/// Reports slow nodes, and the runs and files that were left out.
Findings findings_of(const RecordSet& records);
Finding finding_of(const RegressionCheck& regression);

}  // namespace trainer::report
