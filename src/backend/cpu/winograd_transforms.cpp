#include "backend/cpu/winograd_transforms.hpp"

#include <array>

#include "backend/cpu/vectorize.hpp"

namespace trainer::cpu::winograd {
namespace {

template <int Rows, int Columns>
struct Matrix {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  std::array<std::array<float, Columns>, Rows> at{};

  constexpr Matrix<Columns, Rows> transposed() const {
    Matrix<Columns, Rows> result;
    for (int i = 0; i < Rows * Columns; ++i)
      result.at[i % Columns][i / Columns] = at[i / Columns][i % Columns];
    return result;
  }
};

/// The Toom-Cook construction, on m + 1 finite points and infinity.
template <int M>
struct Construction {
  Matrix<M + 2, M> a;
  Matrix<M + 2, 3> g;
  Matrix<M + 2, M + 2> bt;

  explicit constexpr Construction(std::array<double, M + 1> points) {
    for (int j = 0; j < M + 2; ++j) {
      // Row j of B^T holds the polynomial whose roots are all the other points.
      std::array<double, M + 2> polynomial{1};
      double value_at_point = 1;
      for (int other = 0; other <= M; ++other) {
        if (other == j) continue;
        for (int i = M + 1; i >= 0; --i) {
          polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - points[other] * polynomial[i];
        }
        if (j <= M) value_at_point *= points[j] - points[other];
      }
      for (int i = 0; i < M + 2; ++i) bt.at[j][i] = static_cast<float>(polynomial[i]);

      double power = 1;
      for (int i = 0; j <= M && i <= M; power *= points[j], ++i) {
        if (i < M) a.at[j][i] = static_cast<float>(power);
        if (i < 3) g.at[j][i] = static_cast<float>(power / value_at_point);
      }
    }
    a.at[M + 1][M - 1] = 1;
    g.at[M + 1][2] = 1;
  }
};

template <int M>
constexpr Construction<M> construct() {
  // Points that are nearly each other's reciprocals round several times less than the usual 1 and 2.
  if constexpr (M == 4) {
    return Construction<4>({0, 0.625, -0.625, 1.5, -1.5});
  } else {
    return Construction<2>({0, 1, -1});
  }
}

template <int M>
struct Matrices {
  static constexpr auto a = construct<M>().a;
  static constexpr auto at = a.transposed();
  static constexpr auto g = construct<M>().g;
  static constexpr auto gt = g.transposed();
  static constexpr auto bt = construct<M>().bt;
};

/// One cache line of channels.
using Lanes = float __attribute__((vector_size(line_floats * sizeof(float)), aligned(sizeof(float))));

/// Where each element of a small square lies. An element outside its image has no place.
template <typename Float, int Side>
using Places = std::array<Float*, static_cast<std::size_t>(Side) * Side>;

/// Row `row` of T times `x`. Once unrolled, T's zeros and ones cost nothing.
template <const auto& T>
[[gnu::always_inline]] inline void dot(int row, const Lanes* x, Lanes& sum) {
  sum = -Lanes{};  // Adding to minus zero is exact, so the compiler drops it.
#pragma GCC unroll 6
  for (int k = 0; k < T.columns; ++k) {
    if (T.at[row][k] != 0) sum += T.at[row][k] * x[k];
  }
}

/// to = T from T^T, for every channel.
template <const auto& T>
[[gnu::always_inline]] inline void sandwich(const Places<const float, T.columns>& from,
                                            const Places<float, T.rows>& to, long channels, bool add) {
  for (long c = 0; c < channels; c += line_floats) {
    Lanes half[T.rows][T.columns];
#pragma GCC unroll 6
    for (int j = 0; j < T.columns; ++j) {
      Lanes column[T.columns];
#pragma GCC unroll 6
      for (int k = 0; k < T.columns; ++k) {
        const float* const place = from[k * T.columns + j];
        column[k] = place != nullptr ? *reinterpret_cast<const Lanes*>(place + c) : Lanes{};
      }
#pragma GCC unroll 6
      for (int i = 0; i < T.rows; ++i) dot<T>(i, column, half[i][j]);
    }
#pragma GCC unroll 6
    for (int i = 0; i < T.rows; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < T.rows; ++j) {
        if (to[i * T.rows + j] == nullptr) continue;
        Lanes& place = *reinterpret_cast<Lanes*>(to[i * T.rows + j] + c);
        Lanes value;
        dot<T>(j, half[i], value);
        place = add ? place + value : value;
      }
    }
  }
}

template <typename Float, int Side>
Places<Float, Side> evenly(Float* first, long stride) {
  Places<Float, Side> places;
  for (int i = 0; i < Side * Side; ++i) places[i] = first + i * stride;
  return places;
}

/// The block's pixels, with a border if Side is larger than the block.
template <typename Float, int Side>
Places<Float, Side> pixels_of(const Blocks& blocks, Float* tensor, long block) {
  const long border = (Side - blocks.side) / 2;
  const long image = block / (blocks.across() * blocks.down());
  const long top = block / blocks.across() % blocks.down() * blocks.side - border;
  const long left = block % blocks.across() * blocks.side - border;
  Places<Float, Side> places{};
  if (image >= blocks.batch) return places;
  for (long y = std::max(top, 0L); y < std::min(top + Side, blocks.height); ++y) {
    for (long x = std::max(left, 0L); x < std::min(left + Side, blocks.width); ++x) {
      places[(y - top) * Side + x - left] =
          tensor + ((image * blocks.height + y) * blocks.width + x) * blocks.channels;
    }
  }
  return places;
}

template <const auto& T>
[[gnu::always_inline]] inline void block_to_planes(const Blocks& blocks, const float* tensor, long block,
                                                   Planes row) {
  sandwich<T>(pixels_of<const float, T.columns>(blocks, tensor, block),
              evenly<float, T.rows>(row.data, row.stride), blocks.channels, false);
}

template <const auto& T>
[[gnu::always_inline]] inline void planes_to_block(const Blocks& blocks, Planes row, long block,
                                                   float* tensor, bool add) {
  sandwich<T>(evenly<const float, T.columns>(row.data, row.stride),
              pixels_of<float, T.rows>(blocks, tensor, block), blocks.channels, add);
}

}  // namespace

TRAINER_VECTORIZED void transform_input(const Blocks& blocks, const float* tensor, long block, Planes row) {
  if (blocks.side == 4) {
    block_to_planes<Matrices<4>::bt>(blocks, tensor, block, row);
  } else {
    block_to_planes<Matrices<2>::bt>(blocks, tensor, block, row);
  }
}

TRAINER_VECTORIZED void transform_output_gradient(const Blocks& blocks, const float* tensor, long block,
                                                  Planes row) {
  if (blocks.side == 4) {
    block_to_planes<Matrices<4>::a>(blocks, tensor, block, row);
  } else {
    block_to_planes<Matrices<2>::a>(blocks, tensor, block, row);
  }
}

TRAINER_VECTORIZED void restore_output(const Blocks& blocks, Planes row, long block, float* tensor,
                                       bool add) {
  if (blocks.side == 4) {
    planes_to_block<Matrices<4>::at>(blocks, row, block, tensor, add);
  } else {
    planes_to_block<Matrices<2>::at>(blocks, row, block, tensor, add);
  }
}

TRAINER_VECTORIZED void transform_filter(const Filter& shape, const float* filter, long output, bool mirrored,
                                         Planes planes) {
  const float* const first = filter + (output * 9 + (mirrored ? 8 : 0)) * shape.inputs;
  const auto taps = evenly<const float, 3>(first, mirrored ? -shape.inputs : shape.inputs);
  float* const row = planes.data + output * shape.inputs;
  if (shape.side == 4) {
    sandwich<Matrices<4>::g>(taps, evenly<float, 6>(row, planes.stride), shape.inputs, false);
  } else {
    sandwich<Matrices<2>::g>(taps, evenly<float, 4>(row, planes.stride), shape.inputs, false);
  }
}

TRAINER_VECTORIZED void restore_filter_gradient(const Filter& shape, Planes planes, long output,
                                                float* filter_gradient, bool add) {
  const auto taps = evenly<float, 3>(filter_gradient + output * 9 * shape.inputs, shape.inputs);
  const float* const row = planes.data + output * shape.inputs;
  if (shape.side == 4) {
    sandwich<Matrices<4>::gt>(evenly<const float, 6>(row, planes.stride), taps, shape.inputs, add);
  } else {
    sandwich<Matrices<2>::gt>(evenly<const float, 4>(row, planes.stride), taps, shape.inputs, add);
  }
}

}  // namespace trainer::cpu::winograd
