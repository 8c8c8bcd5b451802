#pragma once

#include <array>

#include "support/enum_names.hpp"

namespace trainer {

/// The number format of activations and of the convolutions' operands. Weights always stay in fp32.
enum class Precision { fp32, tf32, bf16, fp16 };
constexpr auto names_of(Precision /*tag*/) { return std::array{"fp32", "tf32", "bf16", "fp16"}; }

inline constexpr std::array every_precision{Precision::fp32, Precision::tf32, Precision::bf16,
                                            Precision::fp16};

}  // namespace trainer
