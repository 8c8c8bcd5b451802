// Every operation reads its input from a Source and writes its result to a Sink, a tile at a time.
// Batch norm, residual adds and ReLU happen on the way, so they make no passes over memory of their own.
#pragma once

#include "backend/cpu/prefetch.hpp"

namespace trainer::cpu {

/// A tensor, or with a gain, tensor * gain + shift for each channel.
struct Term {
  Tensor tensor;
  const float* gain = nullptr;
  const float* shift = nullptr;
};

/// An operation that reads every element says which of its reads is the first, so that a Source can store
/// what it has worked out.
enum class Visit { first, again };

/// Columns are whole lines. Threads call it at the same time.
class Source {
 public:
  virtual void read(Pixels pixels, Span columns, Matrix to, Visit visit) const = 0;
  virtual void prefetch(Pixels pixels, Span columns, Prefetch& list) const = 0;

  /// For neighbouring pixels, however many.
  void read_run(Tile tile, Matrix to, Visit visit = Visit::again) const;

 protected:
  ~Source() = default;
};

/// An operation writes each element once. Columns are whole lines.
class Sink {
 public:
  /// Writes that can overlap in time and in columns have different `part`s, which name their partial sums.
  /// The first pixel exists, if any does.
  virtual void write(Pixels pixels, Span columns, Matrix from, long part) const = 0;
  virtual void prefetch(Pixels pixels, Span columns, Prefetch& list) const = 0;

  /// If not, an operation may leave out the elements that it knows are zero.
  virtual bool needs_zeros() const { return true; }

  /// For neighbouring pixels, however many.
  void write_run(Tile tile, Matrix from, long part) const;

 protected:
  ~Sink() = default;
};

}  // namespace trainer::cpu
