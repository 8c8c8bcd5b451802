// Each function returns a warning if a run will work worse than it could. The warning names the remedy.
#pragma once

#include <optional>
#include <string>

#include "config/batch_split.hpp"
#include "model/precision.hpp"
#include "telemetry/record.hpp"

namespace trainer {

/// Warns if some rank waits for images for over a tenth of its time. `record` needs its ranks' metrics.
std::optional<std::string> advise_on_data_wait(const Record& record);

/// Warns if an epoch over `images` has only a few steps, or drops over a tenth of them.
std::optional<std::string> advise_on_global_batch(std::size_t images, const BatchSplit& split);

/// Warns if a GPU is to compute in 32 bits.
std::optional<std::string> advise_on_precision(const JobLayout& layout, Precision precision);

/// Warns if the nodes' hardware differs.
std::optional<std::string> advise_on_node_kinds(const JobLayout& layout);

}  // namespace trainer
