#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {
namespace {

/// Calls work(pixels, first_row) for each chunk of `range`, where `first_row` counts the earlier pixels.
template <typename Work>
void for_each_pixel_list(Interval range, const Work& work) {
  PixelIndexBuffer pixels;
  for_each_chunk(range, max_pixel_indices,
                 [&](Interval chunk) { work(consecutive_pixels(chunk, pixels), chunk.begin - range.begin); });
}

}  // namespace

void Source::read_range(Tile tile, Matrix to, Visit visit) const {
  for_each_pixel_list(
      tile.rows, [&](PixelIndices pixels, long row) { read(pixels, tile.columns, to.from(row, 0), visit); });
}

void Sink::write_range(Tile tile, Matrix from, long slot) const {
  for_each_pixel_list(tile.rows, [&](PixelIndices pixels, long row) {
    write(pixels, tile.columns, from.from(row, 0), slot);
  });
}

}  // namespace trainer::cpu
