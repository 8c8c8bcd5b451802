#include "tools/inference/confusion_matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/text.hpp"

namespace trainer {

ConfusionMatrix::ConfusionMatrix(std::span<const Prediction> predictions, const Dataset& images)
    : names_(images.classes()), rows_(names_.size()) {
  for (const Prediction& prediction : predictions) {
    const int label = images.label(prediction.image);
    Row& row = rows_[label];
    row.label = label;
    ++row.images;
    ++row.predicted[prediction.output];
  }
  std::erase_if(rows_, [](const Row& row) { return row.images == 0; });
}

void ConfusionMatrix::write_csv(const LineSink& sink) const {
  std::set<int> outputs;
  for (const Row& row : rows_) {
    outputs.insert(row.label);
    for (const auto& [output, count] : row.predicted) outputs.insert(output);
  }
  const std::vector<int> columns(outputs.begin(), outputs.end());
  std::vector<std::string> cells{"class", "images", "top1"};
  for (const int output : columns) cells.push_back(class_name(names_, output));
  sink(csv_line(cells));
  for (const Row& row : rows_) {
    std::string line = fmt::format("{},{},{:.6f}", quote_csv(names_[row.label]), row.images, row.top1());
    auto next = row.predicted.begin();
    for (const int output : columns) {
      line += ',';
      if (next != row.predicted.end() && next->first == output) {
        line += std::to_string((next++)->second);
      } else {
        line += '0';
      }
    }
    sink(line + '\n');
  }
}

std::vector<ClassScore> ConfusionMatrix::scores() const {
  constexpr std::size_t most_confusions = 5;
  std::map<int, long> predictions;
  for (const Row& row : rows_) {
    for (const auto& [output, count] : row.predicted) predictions[output] += count;
  }
  std::vector<ClassScore> scores;
  for (const Row& row : rows_) {
    const double right = row.count_of(row.label), predicted = predictions[row.label];
    std::vector<Confusion> confusions;
    for (const auto& [output, count] : row.predicted) {
      if (output != row.label) confusions.push_back({class_name(names_, output), count});
    }
    std::ranges::stable_sort(confusions, std::greater(), &Confusion::images);
    confusions.resize(std::min(confusions.size(), most_confusions));
    scores.push_back({names_[row.label], row.images, right / std::max(predicted, 1.0), row.top1(),
                      2 * right / (predicted + row.images), confusions});
  }
  return scores;
}

std::string describe_scores(std::vector<ClassScore> classes, double class_mean) {
  constexpr std::size_t most_shown = 20;
  std::ranges::stable_sort(classes, {}, &ClassScore::recall);
  const auto percent = [](double share) { return fmt::format("{:.2f}%", 100 * share); };
  TextRows table{{"Class", "Images", "Recall", "Precision", "F1", "Most often taken for"}};
  for (const auto& [name, images, precision, recall, f1, confusions] :
       std::span(classes).first(std::min(classes.size(), most_shown))) {
    table.push_back(
        {name, std::to_string(images), percent(recall), percent(precision), percent(f1),
         confusions.empty() ? "" : fmt::format("{} ({})", confusions[0].prediction, confusions[0].images)});
  }
  return fmt::format(
      "{}\nMean over {} classes: {}{}", align_columns(table, "llllll"), classes.size(), percent(class_mean),
      classes.size() > most_shown ? fmt::format("; the table has the worst {}", most_shown) : "");
}

}  // namespace trainer
