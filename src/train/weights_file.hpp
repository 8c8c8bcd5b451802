#pragma once

#include <filesystem>
#include <vector>

#include "support/files.hpp"
#include "train/weights.hpp"

namespace trainer {

/// Weights that a user hands in: ours, a checkpoint, or published ones with torchvision's names and no
/// metadata. Everything here throws InputError, which names the first tensor that does not fit.
class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path);

  /// The model and stem that the tensors are nearest to, and the size of their head. The rest is from our
  /// metadata, and is zero or empty without it.
  const ModelCard& card() const { return card_; }

  std::vector<float> load(const Network& network) const;
  /// Whether the head has the network's features but another number of classes.
  bool needs_new_head(const Network& network) const;
  /// Takes the head from `fresh`, which are flat weights.
  std::vector<float> load_with_new_head(const Network& network, const std::vector<float>& fresh) const;

 private:
  void identify();
  void read_metadata();
  std::vector<float> load(const Network& network, const TensorFile& file) const;
  InputError refusal(const MalformedFile& problem, const std::string& fix = {}) const;

  std::filesystem::path path_;
  MappedFile mapped_;
  TensorFile file_;
  ModelCard card_;
  bool is_known_model_ = false;
};

}  // namespace trainer
