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

std::string ConfusionMatrix::describe_classes() const {
  constexpr std::size_t most_shown = 20;
  std::vector<Row> worst = rows_;
  std::ranges::stable_sort(worst, {}, &Row::top1);
  worst.resize(std::min(worst.size(), most_shown));
  std::vector<std::vector<std::string>> table{{"Class", "Images", "Top-1", "Most often taken for"}};
  for (const Row& row : worst) {
    table.push_back({names_[row.label], std::to_string(row.images), fmt::format("{:.2f}%", 100 * row.top1()),
                     describe_commonest_error(row)});
  }
  double sum = 0;
  for (const Row& row : rows_) sum += row.top1();
  return fmt::format(
      "{}\nMean over {} classes: {:.2f}%{}\n", align_columns(table, "llll"), rows_.size(),
      100 * sum / rows_.size(),
      worst.size() < rows_.size() ? fmt::format("; the table has the worst {}", worst.size()) : "");
}

std::string ConfusionMatrix::describe_commonest_error(const Row& row) const {
  std::map<int, long> errors = row.predicted;
  errors.erase(row.label);
  if (errors.empty()) return "";
  const auto& [output, count] =
      *std::ranges::max_element(errors, {}, [](const auto& error) { return error.second; });
  return fmt::format("{} ({})", class_name(names_, output), count);
}

}  // namespace trainer
