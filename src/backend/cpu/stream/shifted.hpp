// A Source and a Sink that add a constant for each channel to the values on their way. The constants must
// cover the padded channels, and are added to pixels outside the image too.
#pragma once

#include "backend/cpu/runtime/matrix_copy.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

class ShiftedSource final : public Source {
 public:
  ShiftedSource(const Source& source, const float* shift) : source_(source), shift_(shift) {}

  void read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const override {
    source_.read(pixels, columns, to, visit);
    copy_matrix({shift_ + columns.begin, 0}, {std::ssize(pixels), columns.size}, to, true);
  }
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override {
    source_.prefetch(pixels, columns, queue);
  }

 private:
  const Source& source_;
  const float* shift_;
};

/// write() overwrites the matrix that it is given.
class ShiftedSink final : public Sink {
 public:
  ShiftedSink(const Sink& sink, const float* shift) : sink_(sink), shift_(shift) {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long slot) const override {
    copy_matrix({shift_ + columns.begin, 0}, {std::ssize(pixels), columns.size}, from, true);
    sink_.write(pixels, columns, from, slot);
  }
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override {
    sink_.prefetch(pixels, columns, queue);
  }
  void finish_task(const TileGrid& grid, long task) const override { sink_.finish_task(grid, task); }

 private:
  const Sink& sink_;
  const float* shift_;
};

}  // namespace trainer::cpu
