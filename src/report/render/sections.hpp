// The parts of the page that only some reports have. Trainings are numbered from 1, the best first.
#pragma once

#include <string>
#include <vector>

#include "report/analysis/comparison.hpp"
#include "report/analysis/history.hpp"
#include "report/analysis/training_ranking.hpp"
#include "report/records/run.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

/// Plots all lines together and their ratios, and tabulates both.
Document comparison_section(const Comparison& comparison, const std::string& suffix);

/// Tabulates every point, and plots the first few that have several runs.
Document history_section(const std::vector<History>& histories);

/// Shows one measured screen: a bar for each of a few nodes, or a dot for each of thousands with the bad ones
/// named. `suffix` goes into the figures' names.
Document screen_section(const Run& run, const std::string& suffix);

// These two are for a run among RecordSet::evaluations.
Finding finding_of_evaluation(const Run& run);
/// Shows each class's scores, the confusions, and any mistakes that the record has.
Document evaluation_section(const Run& run);

Paragraph describe_trainings(const TrainingRanking& ranking);
/// Plots the loss and accuracy of the best runs, one for each colour.
Figures training_figures(const TrainingRanking& ranking, const std::string& suffix);
/// Shows the settings that differ, and each run's best accuracy and last epoch.
Table training_table(const TrainingRanking& ranking);

}  // namespace trainer::report
