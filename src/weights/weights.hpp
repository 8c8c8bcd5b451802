// Converts between the flat buffers and tensors with torchvision's names and layouts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/network.hpp"
#include "model/training_state.hpp"
#include "weights/card_metadata.hpp"
#include "weights/safetensors.hpp"

namespace trainer {

/// Turns buffers into a TensorFile, and owns the memory that its views point to.
class TensorExport {
 public:
  /// The weights become torchvision's state_dict, in which batch norm has counted `steps` batches. Each other
  /// buffer goes under its prefix. Throws Error if a value is not finite.
  TensorExport(const Network& network, const ModelCard& card, HostState buffers, std::int64_t steps);
  TensorExport(const TensorExport&) = delete;
  TensorExport& operator=(const TensorExport&) = delete;

  TensorFile& file() { return file_; }

 private:
  void add(const std::string& name, const Parameter& parameter, std::vector<float>& flat);

  HostState buffers_;
  std::int64_t steps_;
  TensorFile file_;
};

/// Returns whether any tensor's name has the entry's prefix.
bool has_tensors(const TensorFile& file, const StateEntry& entry);

/// Reads one buffer back. Throws MalformedFile, which names the first tensor that does not fit.
std::vector<float> import_tensors(const Network& network, const TensorFile& file, const StateEntry& entry);

/// Returns whether a tensor of a checkpoint is something else than a weight or a running statistic.
bool is_bookkeeping(const std::string& tensor_name);

}  // namespace trainer
