// Keeps a ModelCard in the metadata of a safetensors file. docs/weights.md lists the keys.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "weights/model_card.hpp"

namespace trainer {

using Metadata = std::map<std::string, std::string>;

Metadata card_metadata(const ModelCard& card);

/// Returns the part of it that names the classes: `classes`, a JSON list. If a name is not UTF-8,
/// `class_bytes` has each as a list of bytes.
Metadata class_metadata(const std::vector<std::string>& classes);

bool is_card_metadata(const Metadata& metadata);
/// Fills in what the tensors cannot tell. Throws MalformedFile.
void read_card_metadata(const Metadata& metadata, ModelCard& card);

}  // namespace trainer
