#include "backend/cpu/streams.hpp"

#include <numeric>

namespace trainer::cpu {
namespace {

/// Calls work(pixels, how many came before).
template <typename Work>
void list_pixels(Span run, const Work& work) {
  std::array<long, most_pixels> pixels;
  for_chunks(run, most_pixels, [&](Span chunk) {
    std::iota(pixels.begin(), pixels.begin() + chunk.size, chunk.begin);
    work(Pixels(pixels).first(chunk.size), chunk.begin - run.begin);
  });
}

}  // namespace

void Source::read_run(Tile tile, Matrix to, Visit visit) const {
  list_pixels(tile.rows,
              [&](Pixels pixels, long row) { read(pixels, tile.columns, to.from(row, 0), visit); });
}

void Sink::write_run(Tile tile, Matrix from, long part) const {
  list_pixels(tile.rows,
              [&](Pixels pixels, long row) { write(pixels, tile.columns, from.from(row, 0), part); });
}

}  // namespace trainer::cpu
