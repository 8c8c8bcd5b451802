// Ranks trainings by their best accuracy, as a search over settings needs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/analysis/findings.hpp"
#include "report/records/run.hpp"

namespace trainer::report {

/// Returns 0 if the record does not say.
long validation_images_of(const Run& run);
/// Returns the first epoch with the run's highest validation top-1, or an empty one if none was validated.
const EpochSummary& best_epoch_of(const Run& run);
/// Returns an empty epoch if the run has none.
const EpochSummary& last_epoch_of(const Run& run);

/// Returns what the run took up to best_epoch_of(), which is nothing if it has no such epoch.
TrainingCost cost_to_best_epoch(const Run& run);

/// The trainings that had the same data and were scored on the same images, whatever their model, settings
/// and hardware.
struct TrainingRanking {
  std::vector<const Run*> runs;        ///< The best comes first. A run that failed may have no epochs.
  std::vector<std::string> differing;  ///< These are the keys of the settings that the runs do not share.

  /// Returns whether the runs tried different things, and have accuracies to compare.
  bool is_search() const;
  /// Returns what tells the run from the others, such as "lr 0.1, wd 0.0005", or else its ranks. It leaves
  /// out the values that most runs have, unless the run has no other.
  std::string describe(const Run& run) const;
};

/// A resumed run lists the earlier epochs too, so it stands for the runs that it continues.
std::vector<TrainingRanking> rank_trainings(std::span<const Run> runs);

/// Gives the best run's accuracy and what it cost, and names the winner of a search.
Findings findings_of(const TrainingRanking& ranking);
Highlights highlights_of(const TrainingRanking& ranking);

/// Returns the run's value of a setting, which is empty if it was not given.
std::string setting_of(const Run& run, const std::string& key);

}  // namespace trainer::report
