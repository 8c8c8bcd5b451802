#pragma once

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

/// oneDNN's own convolutions: the yardstick for the others, and a way round them. Throws InputError for
/// bf16 on a CPU where oneDNN has none.
std::unique_ptr<Convolution> make_direct_convolution(Workers& workers, const ConvShape& shape);

}  // namespace trainer::cpu
