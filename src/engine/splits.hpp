#pragma once

#include <memory>
#include <optional>

#include "comm/job.hpp"
#include "config/run_spec.hpp"
#include "data/file_survey.hpp"
#include "data/holdout.hpp"
#include "data/image_sample.hpp"
#include "engine/watchdog.hpp"

namespace trainer {

struct Splits {
  std::optional<Dataset>
      training;  ///< It is empty in `eval` and `predict`, and in a benchmark on random data.
  std::optional<Dataset> validation;
  ImageTraits traits;  ///< These are the higher of the two splits'.

  // Only rank 0 has these.
  std::uint64_t training_checksum = 0, validation_checksum = 0;  ///< They are those of the ImageSamples.
  SeenImages seen;
  std::unique_ptr<FileSurvey> survey;  ///< A training has one.

  ReadAhead::Options reads;

  /// Returns the split whose classes count. There must be images.
  const Dataset& first() const { return (training ? training : validation).value(); }
  std::size_t images() const {
    return (training ? training->size() : 0) + (validation ? validation->size() : 0);
  }
};

struct SplitRequest {
  const Config& config;
  const ReadAhead::Options& read_ahead;
  const Job& job;
  Watchdog& watchdog;
};

/// Collective. Rank 0 lists the folders and shares the index, so a parallel file system sees one walk
/// however many ranks there are. Stages them if asked to, except in a dry run. Throws SharedError.
/// Validation takes training's classes, or else those of rank 0's `head`. It refuses splits that look
/// like a mistake. --val-fraction divides the training split, or without one keeps that part of validation's.
Splits open_splits(const SplitRequest& request, const HeadClasses& head, const EarlierStage& earlier);

/// Collective. Waits until the survey has ended, if rank 0 says that it `is_needed`.
void wait_for_survey(const Splits& splits, bool is_needed, Communicator& ranks, Watchdog& watchdog);

/// Returns `identity` with the parts that the survey gives. It waits and throws as that does.
RunIdentity with_survey(RunIdentity identity, const Splits& splits);

}  // namespace trainer
