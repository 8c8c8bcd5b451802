#pragma once

#include "weights/safetensors.hpp"

namespace trainer {

inline constexpr const char* classifier_name = "fc.weight";
inline constexpr const char* classifier_bias_name = "fc.bias";

/// Returns the file's ResNet under torchvision's names. It translates those of Hugging Face's transformers,
/// and drops what wrappers such as DistributedDataParallel, torch.compile and Lightning add. Tensors outside
/// the network's wrapper are left out, and so are a moving average of it and a head of several layers.
/// Throws MalformedFile if that leaves two networks.
TensorFile with_torchvision_names(TensorFile file);

}  // namespace trainer
