#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "model/initialize.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

std::string identify_file(std::span<const std::byte> bytes) {
  return fmt::format("a file with checksum {:016x}", checksum(bytes));
}

/// The run took its preprocessing and its identity from earlier readings, and listing the images lay between.
void require_unchanged(const WeightsFile& file, const RunSpec& spec) {
  const auto follows = [](const auto& option, const auto& stated) {
    return option.is_given() || option() == stated;
  };
  const PixelOptions& pixels = spec.pixels;
  const auto& [mean, deviation, interpolation] = file.card().preprocessing;
  if (identify_file(file.bytes()) == spec.identity.first_weights && follows(pixels.mean, mean) &&
      follows(pixels.deviation, deviation) && follows(pixels.interpolation, interpolation) &&
      follows(pixels.decode, file.card().decode))
    return;
  throw InputError(fmt::format("{} changed while the run started; try again when it is complete",
                               spec.model.init_weights()));
}

/// Returns the file's output for each of the run's, as far as that is known.
std::vector<int> rows_to_keep(const WeightsFile& file, const RunSpec& spec, const ModelCard& card) {
  const HeadClasses head = file.head_classes();
  if (head.outputs == 0 || file.leaves_open(spec.evaluation.classes)) return {};
  if (head.names != card.classes || file.card().num_classes != card.num_classes)
    return find_outputs(card.classes, head);
  // The outputs that no class has are kept too.
  std::vector<int> all(card.num_classes);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

std::vector<float> first_weights(const RunSpec& spec, const ModelCard& card) {
  const ModelOptions& options = spec.model;
  const Network network = build_network(card);
  std::vector<float> fresh = initial_weights(network, spec.training.seed(),
                                             options.zero_init_residual() ? LastScale::zero : LastScale::one,
                                             options.init_weights().empty() ? Drawn::all : Drawn::head);
  if (options.init_weights().empty()) return fresh;

  const WeightsFile file(options.init_weights());
  require_unchanged(file, spec);
  file.require_settled({&spec.pixels.mean, &spec.pixels.deviation, &spec.pixels.interpolation});
  const std::vector<int> outputs = rows_to_keep(file, spec, card);
  std::vector<float> weights = file.load_with_rows(network, outputs, std::move(fresh));

  const auto kept = std::ssize(outputs) - std::ranges::count(outputs, no_output);
  const int theirs = file.card().num_classes;
  if (kept == 0) {
    print_line(fmt::format("Starting from {} with a new head: it has {}, and this run {}{}",
                           options.init_weights(),
                           theirs == 0 ? "none to keep" : fmt::format("{} classes", theirs), card.num_classes,
                           theirs == card.num_classes ? " that are not known to be the same" : ""));
  } else if (kept < std::ssize(card.classes)) {
    print_line(
        fmt::format("Starting from {}, whose head has rows for {} of the {} classes; the others get new ones",
                    options.init_weights(), kept, card.classes.size()));
  }
  return weights;
}

std::string identify_first_weights(const ModelOptions& options) {
  if (options.init_weights().empty())
    return options.zero_init_residual() ? "random, with --zero-init-residual" : "random";
  if (std::error_code error; !std::filesystem::exists(options.init_weights(), error) && !error) return "";
  return identify_file(text_bytes(read_weights_file(options.init_weights())));
}

}  // namespace trainer
