// What a run says of itself before its first step.
#pragma once

#include "train/session.hpp"

namespace trainer {

/// Collective.
Record first_record(const Session& session, const Deal& deal, const DeviceInfo& info);

/// For rank 0: the rank table, the model, the data, and warnings about the layout.
void introduce(const Session& session, const Deal& deal, const Layout& layout);

}  // namespace trainer
