// Every operation reads its input from a Source and writes its result to a Sink, a tile at a time.
// Batch norm, residual adds and ReLU happen on the way, so they make no passes over memory of their own.
#pragma once

#include "backend/cpu/runtime/prefetch_queue.hpp"

namespace trainer::cpu {

/// Stands for tensor * scale + shift, with factors for each channel, or for the plain tensor if `scale` is
/// null.
struct AffineTensor {
  Tensor tensor;
  const float* scale = nullptr;
  const float* shift = nullptr;
};

/// An operation that reads every element says which of its reads is the first, so that a Source can store
/// what it has computed.
enum class Visit { first, again };

/// The columns of a read must be whole cache lines. Several threads may read at the same time.
class Source {
 public:
  virtual void read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const = 0;
  virtual void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const = 0;

  /// Reads the consecutive pixels `tile.rows`, of which there may be any number.
  void read_range(Tile tile, Matrix to, Visit visit = Visit::again) const;

 protected:
  ~Source() = default;
};

/// An operation writes each element once. The columns of a write must be whole cache lines.
class Sink {
 public:
  /// `slot` selects the partial sums. Writes that can overlap both in time and in columns must use different
  /// slots. The first pixel may be no_pixel only if all are.
  virtual void write(PixelIndices pixels, Interval columns, Matrix from, long slot) const = 0;
  virtual void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const = 0;

  /// An operation's tasks are the tiles of a grid, and a task's slot is its row there. Each task calls this
  /// after its last write.
  virtual void finish_task(const TileGrid& /*grid*/, long /*task*/) const {}

  /// If this returns false, an operation may skip the elements that it knows to be zero.
  virtual bool needs_zeros() const { return true; }

  /// Writes the consecutive pixels `tile.rows`, of which there may be any number.
  void write_range(Tile tile, Matrix from, long slot) const;

 protected:
  ~Sink() = default;
};

}  // namespace trainer::cpu
