#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "data/storage/class_names.hpp"
#include "model/initialize.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

/// Folders 0 to N - 1 sort as text, in which 10 comes before 2. This gives each the row of the head that has
/// its number, and returns whether any row moved.
bool follow_numbered_classes(std::vector<float>& weights, const ModelCard& card, const Network& network) {
  std::vector<int> numbers;
  numbers.reserve(card.classes.size());
  for (const std::string& name : card.classes) numbers.push_back(class_number(name).value_or(-1));
  std::vector<int> outputs(card.num_classes);
  std::iota(outputs.begin(), outputs.end(), 0);
  if (numbers == outputs || !std::ranges::is_permutation(numbers, outputs)) return false;

  for (const Parameter& parameter : network.parameters) {
    if (!is_in_head(parameter.role)) continue;
    const auto rows = weights.begin() + parameter.range.offset;
    const std::vector<float> before(rows, rows + parameter.range.size);
    const std::size_t width = before.size() / numbers.size();
    for (std::size_t row = 0; row < numbers.size(); ++row)
      std::copy_n(&before[numbers[row] * width], width, rows + row * width);
  }
  return true;
}

}  // namespace

std::vector<float> first_weights(const ModelOptions& options, std::uint64_t seed, const ModelCard& card,
                                 const Network& network) {
  const auto draw = [&] {
    return initial_weights(network, seed, options.zero_init_residual() ? LastScale::zero : LastScale::one);
  };
  if (options.init_weights().empty()) return draw();

  const WeightsFile file(options.init_weights());
  if (file.needs_new_head(network)) {
    std::vector<float> weights = file.load_with_new_head(network, draw());
    const int outputs = file.card().num_classes;
    print_line(
        fmt::format("Starting from {} with a new head: it has {}, and this run {}", options.init_weights(),
                    outputs == 0 ? "none to keep" : fmt::format("{} classes", outputs), card.num_classes));
    return weights;
  }
  std::vector<float> weights = file.load(network);
  const std::vector<std::string>& classes = file.card().classes;
  if (classes.empty() && follow_numbered_classes(weights, card, network)) {
    print_line(fmt::format("The classes are numbers, so class N starts from output N of {}",
                           options.init_weights()));
  } else if (!classes.empty() &&
             !std::ranges::equal(classes, card.classes, {}, normalized_name, normalized_name)) {
    print_warning(fmt::format("the head of {} has the right size and is kept, but it learned other classes",
                              options.init_weights()));
  }
  return weights;
}

std::string identify_first_weights(const ModelOptions& options) {
  if (options.init_weights().empty())
    return options.zero_init_residual() ? "random, with --zero-init-residual" : "random";
  try {
    return fmt::format("a file with checksum {:016x}", checksum(MappedFile(options.init_weights()).bytes()));
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace trainer
