// A build whose MPI has no PMIx uses this file.
#include "launch/pmix.hpp"

namespace trainer {

std::optional<Identity> query_pmix() { return std::nullopt; }
std::string pmix_version() { return {}; }

}  // namespace trainer
