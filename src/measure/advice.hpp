// Each function returns a warning if a run will work worse than it could. The warning names the remedy.
#pragma once

#include <optional>
#include <string>

#include "config/batch_split.hpp"
#include "model/precision.hpp"
#include "record/record.hpp"

namespace trainer {

/// Warns if the rank's wait for images in a mean step is over a tenth of that. `record` needs its throughput.
std::optional<std::string> advise_on_data_wait(const Record& record, long rank, double seconds,
                                               bool is_bound_by_reads);

/// Warns if a slow link between the nodes takes over a third of a step. `seconds` is the shortest of the
/// ranks' waits for each other, which a slow node would leave short. `record` needs its throughput.
std::optional<std::string> advise_on_slow_link(const Record& record, double seconds);

/// Warns if an epoch over `images` has only a few steps, or drops over a tenth of them.
std::optional<std::string> advise_on_global_batch(std::size_t images, const BatchSplit& split);

/// Warns if a GPU is to compute in 32 bits.
std::optional<std::string> advise_on_precision(const JobLayout& layout, Precision precision);

/// Warns if the nodes' hardware differs.
std::optional<std::string> advise_on_node_kinds(const JobLayout& layout);

}  // namespace trainer
