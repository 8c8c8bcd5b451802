// `trainer export` turns a checkpoint into plain weights.
#include <fmt/format.h>

#include "checkpoint/checkpoint.hpp"
#include "tools/tools.hpp"
#include "weights/weights_file.hpp"

namespace trainer {

void export_weights(const ExportOptions& options, const Job& /*job*/) {
  // Weights and a checkpoint look alike on a command line, so a file that is there is never replaced.
  if (std::error_code unreachable; std::filesystem::exists(options.file(), unreachable))
    throw InputError(fmt::format("{} exists; remove it, or name another file", options.file()));
  require_weights_name(options.file(), "FILE");
  require_writable(options.file(), "FILE");
  const WeightsFile source(options.source());
  source.require_head();
  // The new file's metadata would state our defaults in their place.
  source.require_no_open_question();
  const ModelCard& card = source.card();
  const Network network = build_network(card);
  if (!source.is_checkpoint()) return save_weights(options.file(), card, source.load(network), /*steps=*/0);
  try {
    Checkpoint checkpoint = read_checkpoint(options.source(), network, card);
    save_weights(options.file(), card, checkpoint.take_validated_weights(), checkpoint.state.steps);
  } catch (const MalformedFile& problem) {
    throw InputError(
        fmt::format("cannot use {}: {}; take another checkpoint", options.source(), problem.what()));
  }
}

}  // namespace trainer
