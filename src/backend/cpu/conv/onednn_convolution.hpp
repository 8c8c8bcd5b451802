#pragma once

#include "backend/cpu/conv/convolution.hpp"

namespace trainer::cpu {

/// Wraps oneDNN's direct convolutions, which are the baseline and the fallback for our own. Throws InputError
/// for bf16 on a CPU where oneDNN has no such convolutions.
std::unique_ptr<Convolution> make_onednn_convolution(ThreadTeam& team, const ConvShape& shape);

}  // namespace trainer::cpu
