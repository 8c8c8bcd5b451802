// What a run is, and the one answer to whether two runs are the same.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "support/fields.hpp"

namespace trainer {

/// Stands for a run's inputs, wherever they lie. A part is empty if there is no such input, or it is unknown.
struct RunIdentity {
  Omissible<std::string> training_images, validation_images;  ///< Hashes of their names and labels.
  Omissible<std::string> training_sample,
      validation_sample;  ///< Hashes of the bytes of those that are read at start-up.
  Omissible<std::string> training_contents,
      validation_contents;  ///< These two pairs are a FileSurvey's, which ends after the start.
  Omissible<std::string> training_times, validation_times;
  Omissible<std::string> classes;  ///< A hash of their names, in the head's order.
  Omissible<std::string> first_weights;
  TRAINER_FIELDS(training_images, validation_images, training_sample, validation_sample, training_contents,
                 validation_contents, training_times, validation_times, classes, first_weights)
};

/// The flags, with what they left open taken from the weights, the device and the data. Resources makes it
/// once, the same on all ranks apart from local options, and all that runs reads only that.
struct RunSpec : Config {
  RunIdentity identity;
};

/// A RunSpec as a checkpoint keeps it and ranks send it: each flag's value as a user would type it, and each
/// part of the identity under a name for messages.
using RunDescription = std::map<std::string, std::string>;

/// These list what matters for the aspect.
RunDescription describe(const RunIdentity& identity, Aspect aspect);
RunDescription describe(const Config& config, const RunIdentity& identity, Aspect aspect);
RunDescription describe(const Settings& recorded, const RunIdentity& identity, Aspect aspect);

struct Difference {
  std::string name, before, now;
  const AnyOption* option = nullptr;  ///< It is at its default, and null for what is no flag.
};

/// Lists the differences that matter for the aspect, with the options in the order of their declaration. An
/// option that a description lacks was at its default, since it is newer than that. A part of the identity
/// counts only if both know it.
std::vector<Difference> differences(const RunDescription& before, const RunDescription& now, Aspect aspect);

/// Returns "not given" for an empty value.
inline std::string shown(const std::string& value) { return value.empty() ? "not given" : value; }

}  // namespace trainer
