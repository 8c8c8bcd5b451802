#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "comm/communicator.hpp"
#include "data/dataset.hpp"
#include "tools/inference/table_output.hpp"

namespace trainer {

struct Prediction {
  std::size_t image = 0;
  int output = 0;  ///< The class, as the head numbers it.
  float probability = 0;
  float loss = 0;  ///< The cross-entropy with the image's label, if it has one.
};

/// Keeps the `top_k` likeliest classes of each of this rank's images.
class PredictionCollector {
 public:
  /// `images` must outlive the collector.
  PredictionCollector(const Dataset& images, int classes, int top_k)
      : images_(images), classes_(classes), top_k_(top_k) {}

  void add(std::span<const std::size_t> images, std::span<const float> logits);
  /// Collective. Gives rank 0 all ranks' predictions, by image and then from the likeliest down.
  std::vector<Prediction> gather(Communicator& ranks) const;

 private:
  const Dataset& images_;
  int classes_;
  int top_k_;
  std::vector<Prediction> own_;
};

/// Returns the name of the head's output, or its number if `names` ends before it.
std::string class_name(const std::vector<std::string>& names, int output);

/// Writes file,label,prediction,label_name,prediction_name,probability,loss for one prediction an image. What
/// needs a label is empty if the images have none.
void write_numbered_predictions(std::span<const Prediction> predictions, const Dataset& images,
                                const std::vector<std::string>& names, const LineSink& sink);

/// Writes file,class,probability, and then class_2,probability_2 and so on up to `top_k`.
void write_named_predictions(std::span<const Prediction> predictions, int top_k, const Dataset& images,
                             const std::vector<std::string>& names, const LineSink& sink);

}  // namespace trainer
