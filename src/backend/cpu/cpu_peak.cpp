#include "backend/cpu/cpu.hpp"
#include "backend/cpu/runtime/instruction_set.hpp"
#include "backend/cpu/runtime/peak.hpp"

namespace trainer::cpu {

std::optional<double> peak_flops(int threads, Precision precision) {
  if (onednn_has_wide_sve() || (precision == Precision::bf16 && onednn_has_amx())) return std::nullopt;
  select_kernels();
  return measure_peak_flops(threads, precision);
}

}  // namespace trainer::cpu
