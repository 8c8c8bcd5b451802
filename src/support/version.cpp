#include "support/version.hpp"

#include "commit.hpp"

namespace trainer {

std::string version() { return TRAINER_VERSION; }
std::string commit() { return TRAINER_COMMIT; }
std::string version_and_commit() { return TRAINER_VERSION " (" TRAINER_COMMIT ")"; }

}  // namespace trainer
