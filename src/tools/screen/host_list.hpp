#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainer::screen {

/// Expands a list in SLURM's form, such as "nid[001-003,007],gpu1", and returns each host once. Blanks
/// separate hosts too. Throws InputError, which names `flag`.
std::vector<std::string> expand_host_list(std::string_view list, const std::string& flag);

}  // namespace trainer::screen
