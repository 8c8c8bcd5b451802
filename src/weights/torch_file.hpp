// Reads what torch.save() writes. Since PyTorch 1.6 that is a zip of one pickle and a file for each storage.
// Before, it was five pickles in a row, followed by the storages. A tensor is a strided view of a storage.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "weights/pickle.hpp"
#include "weights/safetensors.hpp"

namespace trainer {

/// Returns whether the bytes begin as a file of torch.save() does.
bool is_torch_file(std::span<const std::byte> bytes);
/// Reads only the first bytes. Throws InputError.
bool begins_as_torch_file(const std::filesystem::path& path);

/// Takes memory in proportion to the file, whatever that claims. All members throw MalformedFile.
class TorchFile {
 public:
  /// The bytes must outlive this object, and this object the views that it returns.
  explicit TorchFile(std::span<const std::byte> bytes);

  /// Returns the object that was saved.
  const PickleObject& root() const { return pickle_->root(); }
  TensorView tensor(const PickleObject& object);
  /// Returns the tensors of a dict and of the dicts within it, named by their keys with dots in between.
  TensorFile tensors_in(const PickleObject& dict);

 private:
  void open_zip(std::span<const std::byte> bytes);
  void open_pickles(std::string_view bytes);
  void collect(const PickleObject& dict, const std::string& prefix, int depth, TensorFile& file);
  void spend(std::uint64_t bytes);

  std::uint64_t budget_;  ///< The bytes that may still be copied.
  std::deque<std::string> copies_;
  std::map<std::string, std::string_view, std::less<>> storages_;
  std::optional<Pickle> pickle_;
};

inline constexpr const char* classifier_name = "fc.weight";
inline constexpr const char* classifier_bias_name = "fc.bias";

/// Returns the file's ResNet under torchvision's names. It translates those of Hugging Face's transformers,
/// and drops what wrappers such as DistributedDataParallel, torch.compile and Lightning add. Tensors outside
/// the network's wrapper are left out, and so are a moving average of it and any head but one linear `fc`.
/// Throws MalformedFile if that leaves two networks.
TensorFile with_torchvision_names(TensorFile file);

}  // namespace trainer
