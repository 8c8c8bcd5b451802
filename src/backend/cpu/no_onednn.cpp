// This file replaces the CPU back end in a build without oneDNN, which trains on GPUs only.
#include <stdexcept>

#include "backend/cpu/cpu.hpp"

namespace trainer::cpu {

bool is_built() { return false; }
DeviceInfo describe() { return {.backend = "cpu"}; }
bool has_bf16() { return false; }
std::optional<double> peak_flops(int /*threads*/, Precision /*precision*/) { return std::nullopt; }

std::unique_ptr<Backend> make_backend(const Plan& /*plan*/, int /*threads*/, ConvAlgorithm /*algorithm*/) {
  throw std::logic_error("this build has no CPU back end to make");
}

std::size_t memory_needed(const Plan& /*plan*/, int /*threads*/, ConvAlgorithm /*algorithm*/) {
  throw std::logic_error("this build has no CPU back end to plan");
}

}  // namespace trainer::cpu
