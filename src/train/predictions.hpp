#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "train/session.hpp"

namespace trainer {

/// Collects the best class for each validation image, for --predictions.
class Predictions {
 public:
  explicit Predictions(Session& session) : session_(session) {}

  /// Call this right after a validation batch's forward pass.
  void note_batch();
  /// Collective. Rank 0 writes all ranks' predictions as CSV, in the data set's order.
  void write(const std::filesystem::path& path) const;

 private:
  struct Entry {
    std::size_t image = 0;
    std::ptrdiff_t best = 0;
  };

  Session& session_;
  std::vector<Entry> entries_;
};

}  // namespace trainer
