#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/choices.hpp"
#include "data/seen_images.hpp"
#include "model/preprocessing.hpp"
#include "model/resnet.hpp"

namespace trainer {

/// How an image becomes the network's input outside training.
struct ValidationInput {
  int image_size = 224;
  double crop = 0.875;  ///< The centre crop's share of the shorter side. With 1 the whole image is resized.
  bool flips = false;   ///< The logits are the mean of the image's and its mirror image's.
};

/// Returns the input that goes with such a training, unless a flag says otherwise.
inline ValidationInput default_validation_input(int image_size, Augment augment) {
  return {image_size, augment == Augment::standard ? ValidationInput().crop : 1};
}

/// Describes the network that a set of weights belongs to, and the input that it expects. The defaults are
/// those of published weights, which carry no metadata.
struct ModelCard {
  std::string model;
  Stem stem = Stem::standard;
  int image_size = 224;
  Augment augment = Augment::standard;
  int num_classes = 0;
  std::vector<std::string> classes;  ///< The names of the head's first outputs, in order.
  ValidationInput validation;
  Decode decode = Decode::displayed;
  std::optional<GreyRange> grey_range;
  Preprocessing preprocessing;
  SeenImages seen;
};

/// Returns the card of weights that were last trained at `image_size`, where 0 stands for the card's own.
/// Validation keeps its proportion to training, since a network knows things only at the size it has seen.
inline ModelCard at_training_size(ModelCard card, int image_size) {
  constexpr int smallest = 8;
  if (image_size == 0) return card;
  const int scaled = (card.validation.image_size * image_size + card.image_size / 2) / card.image_size;
  card.validation.image_size = std::max(scaled, smallest);
  card.image_size = image_size;
  return card;
}

inline Network build_network(const ModelCard& card, int image_size) {
  return build_network(find_model(card.model), image_size, card.num_classes, card.stem);
}

inline Network build_network(const ModelCard& card) { return build_network(card, card.image_size); }

}  // namespace trainer
