#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint/weights.hpp"
#include "support/files.hpp"

namespace trainer {

/// Reads the weights that a user names: saved ones, a checkpoint, or published ones with torchvision's names
/// and no metadata. Everything here throws InputError, which names the first tensor that does not fit.
class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path);

  /// Returns the model and stem that the tensors are nearest to, and the size of their head. The rest is from
  /// the file's metadata, if it has ours.
  const ModelCard& card() const { return card_; }

  std::vector<float> load(const Network& network) const;
  /// Returns whether the head has the network's features but another number of classes.
  bool needs_new_head(const Network& network) const;
  /// Takes the head from `fresh`, which is a flat buffer of weights.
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

/// Writes flat `weights` as a file that torchvision loads, and prints its name.
void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps);

}  // namespace trainer
