#pragma once

#include <optional>

#include "data/dataset.hpp"
#include "train/config.hpp"
#include "train/job.hpp"
#include "train/watchdog.hpp"

namespace trainer {

struct Splits {
  std::optional<Dataset> training;  ///< Empty in a benchmark on random data
  std::optional<Dataset> validation;

  std::size_t images() const {
    return (training ? training->size() : 0) + (validation ? validation->size() : 0);
  }
};

/// Collective. Rank 0 lists the folders and shares the index, so a parallel file system sees one walk
/// however many ranks there are. Stages them if asked to. Throws SharedError.
/// Validation takes training's classes, or else rank 0's `classes`, or else keeps its own.
Splits open_splits(const Config& config, const std::vector<std::string>& classes,
                   const ReadAhead::Options& reads, const Job& job, Watchdog& watchdog);

}  // namespace trainer
