#pragma once

#include <string>

namespace trainer {

/// Returns the number of the release, as MAJOR.MINOR.PATCH.
std::string version();

/// Returns the start of the hash of the commit that was compiled, or "unknown".
std::string commit();

/// Returns a text such as "1.0.0 (3f2a9c1d77e0)".
std::string version_and_commit();

}  // namespace trainer
