#pragma once

#include <string>

namespace trainer::cpu {

/// oneDNN's name for the widest that it uses, which ONEDNN_MAX_CPU_ISA can lower.
std::string instruction_set();

/// Keeps our own kernels within instruction_set() too. Call it before running them.
void limit_kernels();

}  // namespace trainer::cpu
