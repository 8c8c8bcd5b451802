#include "backend/cpu/pump.hpp"

#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

/// Fits the first-level cache.
constexpr Extent chunk{16, 512};

}  // namespace

Pump::Pump(Workers& workers, long pixels, long channels)
    : workers_(workers), grid_(make_grid({pixels, padded(channels)}, chunk.columns, workers.threads())) {
  workers.reserve(Scratch::tile, chunk.rows * grid_.columns.size);
  Partials::reserve(workers, grid_.rows.count(), channels);
}

void Pump::run(const Source& from, const Sink& to) const {
  workers_.run(grid_.count(), [&](long piece, int thread) {
    const Tile tile = grid_[piece];
    const Matrix values{workers_.scratch(Scratch::tile, thread), tile.columns.size};
    for_chunks(tile.rows, chunk.rows, [&](Span rows) {
      from.read_run({rows, tile.columns}, values, Visit::first);
      to.write_run({rows, tile.columns}, values, grid_.row_of(piece));
    });
  });
}

}  // namespace trainer::cpu
