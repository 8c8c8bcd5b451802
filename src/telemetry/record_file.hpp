// Reads back the little that trainer itself needs from records on disk.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "config/options.hpp"
#include "telemetry/record.hpp"

namespace trainer {

/// Returns the command that wrote the record, or nothing if there is no such record.
std::string command_of_record(const std::filesystem::path& path);

/// Sees to it that a finished run has a completed record where `output` says. If its last job was killed
/// after the last checkpoint, that job's record gets the status and the epochs of `finished`, and keeps its
/// timings. If the run has no record there, `finished` becomes one. Returns the path if it wrote anything.
std::optional<std::filesystem::path> complete_record(const OutputOptions& output, Record finished);

}  // namespace trainer
