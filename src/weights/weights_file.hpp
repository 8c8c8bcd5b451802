#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "config/options.hpp"
#include "support/files.hpp"
#include "weights/torch_file.hpp"
#include "weights/weights.hpp"

namespace trainer {

/// Reads the weights that a user names, from safetensors or a file of torch.save(): saved ones, a checkpoint,
/// or published ones without metadata. Of a checkpoint with a moving average it takes that. Everything here
/// throws InputError, which names the first tensor that does not fit.
class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path);

  /// Returns the model and stem that the tensors are nearest to, and the size of their head, which is 0
  /// without one. The rest is from the file's metadata, if it has ours.
  const ModelCard& card() const { return card_; }

  /// Returns whether the file is one of our checkpoints, whose checksums only read_checkpoint() verifies.
  bool is_checkpoint() const { return file_.metadata.contains("checkpoint_state"); }
  void require_head() const;
  std::vector<float> load(const Network& network) const;
  /// Returns whether there is no head, or one with the network's features but another number of classes.
  bool needs_new_head(const Network& network) const;
  /// Takes the head from `fresh`, which is a flat buffer of weights.
  std::vector<float> load_with_new_head(const Network& network, const std::vector<float>& fresh) const;

 private:
  TensorFile read_tensors();
  void identify();
  std::vector<float> load(const Network& network, const TensorFile& file) const;
  InputError refusal(const MalformedFile& problem, const std::string& fix = {}) const;

  std::filesystem::path path_;
  MappedFile mapped_;
  std::optional<TorchFile> pickled_;
  TensorFile file_;
  ModelCard card_;
  bool is_known_model_ = false;
};

/// Returns the file's card, or nothing if it cannot be used, which loading it then reports.
std::optional<ModelCard> peek_at_weights(const std::filesystem::path& path);

/// Writes flat `weights` as a file that torchvision loads, with `more` beside the card's metadata.
void write_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                   std::int64_t steps, Metadata more = {});
/// Writes them so, and prints the file's name.
void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps);

/// Returns the weights that a new run starts from: --init-weights, or else random ones. If the file has no
/// head for this number of classes, it draws a new one and says so. Throws InputError.
std::vector<float> first_weights(const ModelOptions& options, std::uint64_t seed, const ModelCard& card,
                                 const Network& network);

/// Returns a text that changes with those weights, apart from the seed, and not with the name of their file.
/// It is empty if that file cannot be read.
std::string identify_first_weights(const ModelOptions& options);

}  // namespace trainer
