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
};

/// Keeps the `top_k` likeliest classes of each of this rank's images.
class PredictionCollector {
 public:
  PredictionCollector(int classes, int top_k) : classes_(classes), top_k_(top_k) {}

  /// This is a LogitsListener.
  void add(std::span<const std::size_t> images, std::span<const float> logits);
  /// Collective. Gives rank 0 all ranks' predictions, by image and then from the likeliest down.
  std::vector<Prediction> gather(Communicator& ranks) const;

 private:
  int classes_;
  int top_k_;
  std::vector<Prediction> own_;
};

/// Returns the name of the head's output, or its number if `names` ends before it.
std::string class_name(const std::vector<std::string>& names, int output);

/// Writes file,label,prediction for one prediction an image. The label is empty if the images have none.
void write_numbered_predictions(std::span<const Prediction> predictions, const Dataset& images,
                                const LineSink& sink);

/// Writes file,class,probability, and then class_2,probability_2 and so on up to `top_k`.
void write_named_predictions(std::span<const Prediction> predictions, int top_k, const Dataset& images,
                             const std::vector<std::string>& names, const LineSink& sink);

}  // namespace trainer
