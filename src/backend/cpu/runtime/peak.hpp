#pragma once

#include "model/precision.hpp"

namespace trainer::cpu {

/// Keeps this core's multipliers busy for about a millisecond, with nothing but registers. Returns the number
/// of floating-point operations that it did.
double run_multiply_adds(Precision precision);

/// Returns the FLOP/s of `threads` threads that all run_multiply_adds() at once, as the best of a few tries.
double measure_peak_flops(int threads, Precision precision);

}  // namespace trainer::cpu
