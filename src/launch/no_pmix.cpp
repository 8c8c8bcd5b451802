// For an MPI that has no PMIx.
#include "launch/pmix.hpp"

namespace trainer {

std::optional<Identity> ask_pmix() { return std::nullopt; }
std::string pmix_version() { return {}; }

}  // namespace trainer
