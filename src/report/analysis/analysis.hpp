// All that a report has to say, in no particular format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/analysis/comparison.hpp"
#include "report/analysis/findings.hpp"
#include "report/analysis/history.hpp"
#include "report/analysis/job_sizing.hpp"
#include "report/analysis/measurements.hpp"
#include "report/analysis/regression.hpp"
#include "report/analysis/slow_nodes.hpp"
#include "report/analysis/training_ranking.hpp"
#include "report/records/record_set.hpp"

namespace trainer::report {

/// What the user asked of the report.
struct Request {
  /// Without a goal, curves that have a model are given the default one, but it is no finding.
  std::optional<SizingGoal> goal;
  std::optional<RegressionCheck> regression;
  std::vector<std::string> compared_sets;
  std::optional<double> history_tolerance;  ///< It is set if a history is wanted.
  std::string title;
};

struct CurveAnalysis {
  Curve curve;
  std::optional<JobSizing> sizing;  ///< There is none if the size of the data set is unknown.
  Findings findings;
};

/// It points into the records and the request, which must outlive it.
struct Analysis {
  Analysis(const RecordSet& records, const Request& request);

  /// Returns whether some work ran on several layouts, or a job is to be sized.
  bool is_scaling_study() const;
  bool is_about_training() const { return !trainings.empty() && !is_scaling_study(); }

  const RecordSet& records;
  const Request& request;
  Measurements measurements;
  std::vector<CurveAnalysis> curves;
  NodeComparison nodes;
  std::vector<ScreenedHost> screened;
  std::vector<Comparison> comparisons;
  std::vector<History> histories;
  std::vector<TrainingRanking> trainings;
  /// These answer the request, and say what the screens and trainings found, so they come before the curves'
  /// findings.
  Findings leading_findings;
  /// These are about slow nodes, and about what is missing or was left out.
  Findings general_findings;
};

/// Returns the hosts whose latest screen found them bad.
std::vector<std::string> hosts_to_exclude(const Analysis& analysis);

}  // namespace trainer::report
