#include "tools/inference/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/text.hpp"

namespace trainer {
namespace {

/// A spreadsheet runs a cell that starts like a formula. With "./" before it, the path is the same and is
/// text.
std::string csv_path(std::string_view path) {
  std::string cell = path.find_first_of("=+-@ \t\r") == 0 ? "./" : "";
  for (const char c : path) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",;\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace

void PredictionCollector::add(std::span<const std::size_t> images, std::span<const float> logits) {
  std::vector<int> outputs(classes_);
  for (std::size_t row = 0; row < images.size(); ++row) {
    const std::span<const float> own = logits.subspan(row * classes_, classes_);
    const double largest = std::ranges::max(own);
    double sum = 0;
    for (const float logit : own) sum += std::exp(logit - largest);
    // NaN has no order, and validation reports it once all ranks are done.
    if (std::isnan(sum)) continue;
    std::iota(outputs.begin(), outputs.end(), 0);
    std::ranges::partial_sort(outputs, outputs.begin() + top_k_, {},
                              [&](int output) { return std::pair(-own[output], output); });
    const double loss =
        images_.index().has_labels() ? std::log(sum) + largest - own[images_.label(images[row])] : 0;
    for (const int output : std::span(outputs).first(top_k_))
      own_.push_back({images[row], output, static_cast<float>(std::exp(own[output] - largest) / sum),
                      static_cast<float>(loss)});
  }
}

std::vector<Prediction> PredictionCollector::gather(Communicator& ranks) const {
  std::string bytes(own_.size() * sizeof(Prediction), '\0');
  std::ranges::copy(std::as_bytes(std::span(own_)), std::as_writable_bytes(std::span(bytes)).begin());
  std::vector<Prediction> all;
  for (const std::string& part : ranks.gather(bytes)) {
    for (std::size_t at = 0; at < part.size(); at += sizeof(Prediction))
      std::memcpy(&all.emplace_back(), &part[at], sizeof(Prediction));
  }
  std::ranges::stable_sort(all, {}, &Prediction::image);
  return all;
}

std::string class_name(const std::vector<std::string>& names, int output) {
  return output < std::ssize(names) ? names[output] : std::to_string(output);
}

void write_numbered_predictions(std::span<const Prediction> predictions, const Dataset& images,
                                const std::vector<std::string>& names, const LineSink& sink) {
  sink("file,label,prediction,label_name,prediction_name,probability,loss\n");
  const auto if_labelled = [&](const std::string& cell) { return images.index().has_labels() ? cell : ""; };
  for (const auto& [image, output, probability, loss] : predictions) {
    const int label = images.label(image);
    sink(fmt::format("{},{},{},{},{},{:.6f},{}\n", csv_path(images.name(image)),
                     if_labelled(std::to_string(label)), output,
                     if_labelled(quote_csv(class_name(names, label))), quote_csv(class_name(names, output)),
                     probability, if_labelled(fmt::format("{:.6f}", loss))));
  }
}

void write_named_predictions(std::span<const Prediction> predictions, int top_k, const Dataset& images,
                             const std::vector<std::string>& names, const LineSink& sink) {
  std::string line = "file,class,probability";
  for (int k = 2; k <= top_k; ++k) line += fmt::format(",class_{0},probability_{0}", k);
  sink(line + '\n');
  for (; !predictions.empty(); predictions = predictions.subspan(top_k)) {
    line = csv_path(images.name(predictions.front().image));
    for (const Prediction& one : predictions.first(top_k))
      line += fmt::format(",{},{:.6f}", quote_csv(class_name(names, one.output)), one.probability);
    sink(line + '\n');
  }
}

}  // namespace trainer
