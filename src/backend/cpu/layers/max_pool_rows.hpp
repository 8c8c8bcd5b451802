// The kernels of MaxPool. `size` is the width and the padded channels of one row of the output.
#pragma once

#include <array>
#include <cstdint>

#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

/// Pools one row of output pixels. `input_rows` holds the window's three rows of input pixels, and `rows`
/// says which of them lie inside the image.
void pool_row(const std::array<Matrix, 3>& input_rows, Interval rows, long input_width, Extent size,
              Matrix output, std::uint8_t* argmax);

/// Adds the gradients of a row of output pixels to the input row that is row `dy` of their windows.
void unpool_row(Matrix gradients, const std::uint8_t* argmax, Extent size, long dy, long input_width,
                Matrix row);

}  // namespace trainer::cpu
