#include "backend/cpu/max_pool.hpp"

#include "backend/cpu/partials.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> integers;
constexpr hn::Rebind<std::uint8_t, Floats> bytes;

/// `lines` holds the window's three rows of input pixels; `rows` says which of them exist.
void pool_line(const std::array<Matrix, 3>& lines, Span rows, long input_width, Extent size, Matrix output,
               std::uint8_t* winners) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      Vector best = load(lines[rows.begin][left + first] + c);
      auto winner = hn::Set(integers, rows.begin * 3 + first);
      for (long down = rows.begin; down < rows.end(); ++down) {
        for (long across = first; across < end; ++across) {
          const Vector value = load(lines[down][left + across] + c);
          const auto wins = hn::Gt(value, best);
          best = hn::IfThenElse(wins, value, best);
          winner =
              hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, down * 3 + across), winner);
        }
      }
      store(best, output[x] + c);
      hn::StoreU(hn::DemoteTo(bytes, winner), bytes, winners + x * size.columns + c);
    }
  }
}

/// Adds a row of output pixels' gradients to the row of input pixels that is `down` in their windows.
void spread_line(Matrix gradients, const std::uint8_t* winners, Extent size, long down, long input_width,
                 Matrix line) {
  for (long x = 0; x < size.rows; ++x) {
    const long left = 2 * x - 1, first = std::max(-left, 0L), end = std::min(input_width - left, 3L);
    for (long c = 0; c < size.columns; c += lanes) {
      const Vector gradient = load(gradients[x] + c);
      const auto winner = hn::PromoteTo(integers, hn::LoadU(bytes, winners + x * size.columns + c));
      for (long across = first; across < end; ++across) {
        const auto won = hn::RebindMask(floats, hn::Eq(winner, hn::Set(integers, down * 3 + across)));
        float* const place = line[left + across] + c;
        store(hn::Add(load(place), hn::IfThenElseZero(won, gradient)), place);
      }
    }
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(pool_line);
HWY_EXPORT(spread_line);

MaxPool::MaxPool(Workers& workers, const MaxPoolLayer& layer, long batch)
    : workers_(workers),
      in_(layer.input.shape),
      out_(layer.output.shape),
      channels_(padded(in_.channels)),
      lines_(Split::into(batch * out_.height, workers.wanted_pieces())) {
  workers.reserve(Scratch::tile, (3 * in_.width + out_.width) * channels_);
  Partials::reserve(workers, lines_.count(), channels_);
}

void MaxPool::forward(const Source& input, const Sink& output, std::uint8_t* winners) const {
  workers_.run(lines_.count(), [&](long piece, int thread) {
    const Matrix pooled{workers_.scratch(Scratch::tile, thread), channels_};
    std::array window{pooled.from(out_.width, 0), pooled.from(out_.width + in_.width, 0),
                      pooled.from(out_.width + 2 * in_.width, 0)};
    for (long line = lines_[piece].begin; line < lines_[piece].end(); ++line) {
      const long top = 2 * (line % out_.height) - 1, first = top < 0 ? 1 : 0;
      const Span rows{first, std::min(in_.height - top, 3L) - first};
      // The last window's bottom row is this one's top.
      std::swap(window[0], window[2]);
      for (long down = line == lines_[piece].begin ? first : 1; down < rows.end(); ++down) {
        const long pixel = (line / out_.height * in_.height + top + down) * in_.width;
        input.read_run({{pixel, in_.width}, {0, channels_}}, window[down]);
      }
      HWY_DYNAMIC_DISPATCH(pool_line)(window, rows, in_.width, {out_.width, channels_}, pooled,
                                      winners + line * out_.width * channels_);
      output.write_run({{line * out_.width, out_.width}, {0, channels_}}, pooled, piece);
    }
  });
}

void MaxPool::backward(const Source& output_gradient, const std::uint8_t* winners,
                       const Sink& input_gradient) const {
  // Each row of the input collects from the one or two that hold it, so no two threads write the same place.
  workers_.run(lines_.count(), [&](long piece, int thread) {
    const Matrix gradients{workers_.scratch(Scratch::tile, thread), channels_};
    const Matrix sums = gradients.from(out_.width, 0);
    const auto collect = [&](long line, long down) {
      output_gradient.read_run({{line * out_.width, out_.width}, {0, channels_}}, gradients);
      HWY_DYNAMIC_DISPATCH(spread_line)(gradients, winners + line * out_.width * channels_,
                                        {out_.width, channels_}, down, in_.width, sums);
    };
    for (long line = lines_[piece].begin; line < lines_[piece].end(); ++line) {
      const long y = line % out_.height;
      for (long down = 1; down < 3 && 2 * y - 1 + down < in_.height; ++down) {
        std::fill_n(sums.data, in_.width * channels_, 0.0F);
        collect(line, down);
        if (down == 2 && y + 1 < out_.height) collect(line + 1, 0);
        const long pixel = (line / out_.height * in_.height + 2 * y - 1 + down) * in_.width;
        input_gradient.write_run({{pixel, in_.width}, {0, channels_}}, sums, piece);
      }
    }
  });
}

}  // namespace trainer::cpu
#endif
