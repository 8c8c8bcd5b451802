#pragma once

#include <string>

namespace trainer::cpu {

/// Returns oneDNN's name for the widest instruction set that it uses. ONEDNN_MAX_CPU_ISA can lower it.
std::string instruction_set();

/// Limits our own kernels to instruction_set() too. Call it before running any of them.
void select_kernels();

/// Returns whether the selected kernels have bf16 dot-product instructions.
bool has_bf16_instructions();

}  // namespace trainer::cpu
