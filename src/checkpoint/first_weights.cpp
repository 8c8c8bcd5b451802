#include "checkpoint/first_weights.hpp"

#include <fmt/format.h>

#include "checkpoint/weights_file.hpp"
#include "model/initialize.hpp"
#include "support/progress.hpp"

namespace trainer {

std::vector<float> first_weights(const ModelOptions& options, std::uint64_t seed, const ModelCard& card,
                                 const Network& network) {
  const auto draw = [&] {
    return initial_weights(network, seed, options.zero_init_residual() ? LastScale::zero : LastScale::one);
  };
  if (options.init_weights().empty()) return draw();

  const WeightsFile file(options.init_weights());
  if (file.needs_new_head(network)) {
    std::vector<float> weights = file.load_with_new_head(network, draw());
    print_line(fmt::format("Starting from {} with a new head: it has {} classes, and this run {}",
                           options.init_weights(), file.card().num_classes, card.num_classes));
    return weights;
  }
  std::vector<float> weights = file.load(network);
  const std::vector<std::string>& classes = file.card().classes;
  if (!classes.empty() && class_list_text(classes) != class_list_text(card.classes)) {
    print_warning(fmt::format("the head of {} has the right size and is kept, but it learned other classes",
                              options.init_weights()));
  }
  return weights;
}

}  // namespace trainer
