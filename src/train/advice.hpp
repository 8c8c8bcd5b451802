// Warnings about a run that will work, but worse than it could. Each names the remedy.
#pragma once

#include <optional>
#include <string>

#include "telemetry/record.hpp"
#include "train/schedule.hpp"

namespace trainer {

/// If some rank waits for images for over a tenth of its steps. `record` needs its ranks' measures.
std::optional<std::string> advise_on_data_wait(const Record& record);

/// If an epoch over `images` has only a few steps, or drops over a tenth of them.
std::optional<std::string> advise_on_global_batch(std::size_t images, const Deal& deal);

/// If a GPU is to compute in 32 bits.
std::optional<std::string> advise_on_precision(const Layout& layout, Precision precision);

/// If the nodes' hardware differs.
std::optional<std::string> advise_on_node_kinds(const Layout& layout);

}  // namespace trainer
