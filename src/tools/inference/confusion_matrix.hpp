#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "record/record.hpp"
#include "tools/inference/predictions.hpp"

namespace trainer {

/// Counts how often each class was taken for each other. It has a row for each class with images.
class ConfusionMatrix {
 public:
  /// Each image has one prediction. `images` must outlive the matrix.
  ConfusionMatrix(std::span<const Prediction> predictions, const Dataset& images);

  /// Writes class,images,top1 and then a column for each class that has images or was predicted.
  void write_csv(const LineSink& sink) const;
  /// Returns the score of each row, in order.
  std::vector<ClassScore> scores() const;

 private:
  struct Row {
    int label = 0;
    long images = 0;
    std::map<int, long> predicted;

    long count_of(int output) const { return predicted.contains(output) ? predicted.at(output) : 0; }
    double top1() const { return 1.0 * count_of(label) / images; }
  };

  const std::vector<std::string>& names_;
  std::vector<Row> rows_;
};

/// Returns a table of the classes with the lowest recall, and the mean over all classes.
std::string describe_scores(std::vector<ClassScore> classes, double class_mean);

}  // namespace trainer
