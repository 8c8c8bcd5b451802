#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "backend/backend.hpp"
#include "backend/cpu/runtime/processor.hpp"
#include "config/choices.hpp"

namespace trainer::cpu {

/// Returns false in a build without oneDNN, which can neither make nor plan a CPU back end.
bool is_built();

/// Describes this CPU and the libraries in use. The memory size is left at 0.
DeviceInfo describe();

/// Returns whether this CPU has bf16 dot-product instructions. Without them bf16 works, but is slower than
/// fp32.
bool has_bf16();

/// Measures the FLOP/s that `threads` threads can reach at most, in about 20 ms. Returns nothing if the CPU
/// has wider instructions for this precision than our kernels use.
std::optional<double> peak_flops(int threads, Precision precision);

/// Makes a back end for fp32 or bf16 that uses `threads` OpenMP threads. Only the calling thread may use it.
std::unique_ptr<Backend> make_backend(const Plan& plan, int threads,
                                      ConvAlgorithm algorithm = ConvAlgorithm::automatic);
/// Plans for `processor` instead of this machine's, so that any machine can check those plans.
std::unique_ptr<Backend> make_backend(const Plan& plan, int threads, ConvAlgorithm algorithm,
                                      const Processor& processor);

/// Returns the bytes that make_backend() would allocate, without allocating them.
std::size_t memory_needed(const Plan& plan, int threads, ConvAlgorithm algorithm = ConvAlgorithm::automatic);

}  // namespace trainer::cpu
