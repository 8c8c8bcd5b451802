#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "telemetry/record.hpp"

namespace trainer {

/// Writes one TensorBoard event file, with the reference script's tags by epoch from 0. A resumed run starts
/// another beside it, and TensorBoard joins them.
class TensorBoardLog {
 public:
  /// Tells TensorBoard to drop what older files hold from `first_epoch` on, since those epochs are trained
  /// again.
  TensorBoardLog(const std::filesystem::path& folder, int first_epoch);

  void add(const EpochSummary& epoch);

 private:
  void append_event(long step, const std::string& fields);
  void append_scalar(long step, std::string_view tag, double value);

  std::filesystem::path path_;
  std::string pending_;
};

}  // namespace trainer
