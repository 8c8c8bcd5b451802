#pragma once

namespace trainer {

inline constexpr double joules_per_kwh = 3.6e6;

}  // namespace trainer
