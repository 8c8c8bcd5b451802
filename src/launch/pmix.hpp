#pragma once

#include <optional>
#include <string>

#include "launch/identity.hpp"

namespace trainer {

/// Empty if the build has no PMIx or its server does not know. Call it after MPI_Init: no other order works
/// on both Open MPI 4 and 5.
std::optional<Identity> ask_pmix();

/// Empty if the build has no PMIx.
std::string pmix_version();

}  // namespace trainer
