// Between the flat buffers and tensors with torchvision's names and layouts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/network.hpp"
#include "train/safetensors.hpp"

namespace trainer {

/// What a set of weights is for.
struct ModelCard {
  std::string model;
  std::string stem;
  int image_size = 0;
  std::string augment;
  int num_classes = 0;
  std::vector<std::string> classes;  ///< In the order of the head's outputs, which may be more
};

Network build_network(const ModelCard& card);

/// Owns what the views of a TensorFile point to.
class TensorExport {
 public:
  /// `network` must outlive it.
  TensorExport(const Network& network, const ModelCard& card);

  /// As torchvision's state_dict. Throws Error if a value is not finite.
  void add_weights(std::vector<float> flat, std::int64_t steps);
  /// The learned parameters only, each under `prefix` and its name.
  void add_optimizer_state(const std::string& prefix, std::vector<float> flat);

  TensorFile& file() { return file_; }

 private:
  void add(const std::string& name, const Parameter& parameter, std::vector<float>& flat);

  const Network& network_;
  std::vector<std::vector<float>> buffers_;
  std::vector<std::int64_t> steps_;
  TensorFile file_;
};

/// The reverse of add_weights() with no prefix, else of add_optimizer_state(). Throws MalformedFile that
/// names the first tensor that does not fit.
std::vector<float> import_tensors(const Network& network, const TensorFile& file,
                                  const std::string& prefix = {});

/// The class names as metadata holds them.
std::string class_list_text(const std::vector<std::string>& classes);

inline constexpr const char* momentum_prefix = "momentum.";
inline constexpr const char* counter_suffix = "num_batches_tracked";

}  // namespace trainer
