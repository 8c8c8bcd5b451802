// A build whose MPI has no PMIx uses this file.
#include "launch/identity.hpp"

namespace trainer {

std::optional<Identity> query_pmix() { return std::nullopt; }
void pmix_barrier(int /*ranks*/, const std::function<void()>& /*make_progress*/) {}
std::string pmix_version() { return {}; }

}  // namespace trainer
