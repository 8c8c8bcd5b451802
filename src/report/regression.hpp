#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/record.hpp"

namespace trainer::report {

/// One layout of one curve, before and after.
struct Comparison {
  enum class Verdict { ok, added, slower, missing, failed };

  bool passed() const { return verdict == Verdict::ok || verdict == Verdict::added; }

  std::string work;
  Layout layout;
  std::optional<double> before, after;  ///< Median images a second.
  Verdict verdict = Verdict::ok;
};

struct Acceptance {
  bool passed() const;

  double tolerance = 0;
  std::vector<Comparison> comparisons;
};

/// Passes only if every point of `baseline` was measured again, at most `tolerance` (a fraction) slower, and
/// no layout has more failed or unfinished runs than it had. Throws InputError if `baseline` has no point.
Acceptance compare(std::span<const Run> baseline, std::span<const Run> runs, double tolerance);

/// "5%" or "0.05". Throws InputError on anything else.
double parse_tolerance(std::string_view text);

std::string_view name_of(Comparison::Verdict verdict);

}  // namespace trainer::report
