#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "config/run_spec.hpp"
#include "data/storage/class_names.hpp"
#include "support/files.hpp"
#include "weights/foreign_card.hpp"
#include "weights/torch_file.hpp"
#include "weights/weights.hpp"

namespace trainer {

/// Returns the bytes of a file of weights. Throws InputError, also past their limit.
std::string read_weights_file(const std::filesystem::path& path);

/// Reads the weights that a user names, from safetensors or a file of torch.save(): saved ones, a checkpoint,
/// or published ones without metadata. Of a checkpoint with a moving average it takes that. Everything here
/// throws InputError, which names the first tensor that does not fit.
class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path);
  WeightsFile(const WeightsFile&) = delete;
  WeightsFile& operator=(const WeightsFile&) = delete;

  /// Returns the model and stem that the tensors are nearest to, and the size of their head, which is 0
  /// without one. The rest is from our metadata, or else from the settings that come with the weights.
  const ModelCard& card() const { return card_; }
  HeadClasses head_classes() const;
  std::span<const std::byte> bytes() const { return text_bytes(bytes_); }

  /// Returns whether the weights state something that cannot be followed, and that `option` would replace.
  bool leaves_open(const AnyOption& option) const { return questions_.contains(option.flag()); }
  /// Throws unless each of the options that the weights leave open is given.
  void require_settled(std::initializer_list<const AnyOption*> options) const;
  void require_no_open_question() const;

  bool is_checkpoint() const { return file_.metadata.contains("checkpoint_state"); }
  void require_head() const;
  std::vector<float> load(const Network& network) const;
  /// Takes row r of the head from the file's output `outputs[r]`, and where there is none from `fresh`, which
  /// is a flat buffer of weights.
  std::vector<float> load_with_rows(const Network& network, const std::vector<int>& outputs,
                                    std::vector<float> fresh) const;

 private:
  TensorFile read_tensors();
  void read_contents();
  void identify();
  std::vector<float> load(const Network& network, const TensorFile& file) const;
  InputError refusal(const MalformedFile& problem, const std::string& fix = {}) const;

  std::filesystem::path path_;
  std::string bytes_;
  std::optional<TorchFile> pickled_;
  TensorFile file_;
  ModelCard card_;
  OpenQuestions questions_;
  bool is_known_model_ = false;
};

/// Returns the file's card, or nothing if it cannot be used, which loading it then reports.
std::optional<ModelCard> peek_at_weights(const std::filesystem::path& path);

/// Throws InputError, naming `flag`, if the name promises another format than safetensors.
void require_weights_name(const std::filesystem::path& path, std::string_view flag);

/// Writes flat `weights` as a file that torchvision loads, with `more` beside the card's metadata.
void write_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                   std::int64_t steps, Metadata more = {});
/// Writes them so, and prints the file's name.
void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps);

/// Returns the weights that a new run starts from: --init-weights, or else random ones. A class keeps its row
/// of the file's head if it is known to have one, and else gets a new one. Throws InputError.
std::vector<float> first_weights(const RunSpec& spec, const ModelCard& card);

/// Returns a text that changes with those weights, apart from the seed, and not with the name of their file.
/// It is empty if that file is gone. Throws InputError if it is there and cannot be read.
std::string identify_first_weights(const ModelOptions& options);

}  // namespace trainer
