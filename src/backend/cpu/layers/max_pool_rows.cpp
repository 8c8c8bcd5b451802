#include "backend/cpu/layers/max_pool_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/layers/max_pool_rows.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> int32s;
constexpr hn::Rebind<std::uint8_t, Floats> uint8s;

void take_maxima(const std::array<Matrix, 3>& input_rows, Interval rows, long input_width, Extent size,
                 Matrix output, std::uint8_t* argmax) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      Vector best = load(input_rows[rows.begin][left + first] + c);
      auto best_index = hn::Set(int32s, rows.begin * 3 + first);
      for (long dy = rows.begin; dy < rows.end(); ++dy) {
        for (long dx = first; dx < end; ++dx) {
          const Vector value = load(input_rows[dy][left + dx] + c);
          const auto wins = hn::Gt(value, best);
          best = hn::IfThenElse(wins, value, best);
          best_index = hn::IfThenElse(hn::RebindMask(int32s, wins), hn::Set(int32s, dy * 3 + dx), best_index);
        }
      }
      store(best, output[x] + c);
      hn::StoreU(hn::DemoteTo(uint8s, best_index), uint8s, argmax + x * size.columns + c);
    }
  }
}

void route_gradients(Matrix gradients, const std::uint8_t* argmax, Extent size, long dy, long input_width,
                     Matrix row) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      const Vector gradient = load(gradients[x] + c);
      const auto best_index = hn::PromoteTo(int32s, hn::LoadU(uint8s, argmax + x * size.columns + c));
      for (long dx = first; dx < end; ++dx) {
        const auto won = hn::RebindMask(floats, hn::Eq(best_index, hn::Set(int32s, dy * 3 + dx)));
        float* const target = row[left + dx] + c;
        store(hn::Add(load(target), hn::IfThenElseZero(won, gradient)), target);
      }
    }
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(take_maxima);
HWY_EXPORT(route_gradients);

void pool_row(const std::array<Matrix, 3>& input_rows, Interval rows, long input_width, Extent size,
              Matrix output, std::uint8_t* argmax) {
  HWY_DYNAMIC_DISPATCH(take_maxima)(input_rows, rows, input_width, size, output, argmax);
}

void unpool_row(Matrix gradients, const std::uint8_t* argmax, Extent size, long dy, long input_width,
                Matrix row) {
  HWY_DYNAMIC_DISPATCH(route_gradients)(gradients, argmax, size, dy, input_width, row);
}

}  // namespace trainer::cpu
#endif
