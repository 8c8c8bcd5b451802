// Shows ranked trainings. The table and the legends number them from 1, the best first.
#pragma once

#include <string>

#include "report/analysis/training_ranking.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

Paragraph describe_trainings(const TrainingRanking& ranking);
/// Plots the loss and accuracy of the best runs, one for each colour.
Figures training_figures(const TrainingRanking& ranking, const std::string& suffix);
/// Shows the settings that differ, and each run's best accuracy and last epoch.
Table training_table(const TrainingRanking& ranking);

}  // namespace trainer::report
