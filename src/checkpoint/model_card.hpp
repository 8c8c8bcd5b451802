#pragma once

#include <string>
#include <vector>

#include "config/choices.hpp"
#include "model/resnet.hpp"

namespace trainer {

/// Describes the network that a set of weights belongs to, and the input that it expects. The defaults are
/// those of published weights, which carry no metadata.
struct ModelCard {
  std::string model;
  Stem stem = Stem::standard;
  int image_size = 224;
  Augment augment = Augment::standard;
  int num_classes = 0;
  std::vector<std::string> classes;  ///< The names of the head's first outputs, in order.
};

inline Network build_network(const ModelCard& card) {
  return build_network(find_model(card.model), card.image_size, card.num_classes, card.stem);
}

}  // namespace trainer
