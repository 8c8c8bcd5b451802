#pragma once

#include <optional>
#include <string>

#include "launch/identity.hpp"

namespace trainer {

/// Returns nothing if the build has no PMIx or the server lacks a value. Call it after MPI_Init, since no
/// other order works on both Open MPI 4 and 5.
std::optional<Identity> query_pmix();

/// Returns an empty string if the build has no PMIx.
std::string pmix_version();

}  // namespace trainer
