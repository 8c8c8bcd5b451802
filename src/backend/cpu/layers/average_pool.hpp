#pragma once

#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/cpu/stream/source_sink.hpp"
#include "model/network.hpp"

namespace trainer::cpu {

/// The passes of an AveragePoolLayer.
class AveragePool {
 public:
  AveragePool(ThreadTeam& team, const AveragePoolLayer& layer, long batch);

  void forward(const Source& input, const Sink& output) const;
  void backward(const Source& output_gradient, const Sink& input_gradient) const;

 private:
  /// Calls work(output pixel, input pixels, scratch memory, slot) for each window, and lets `sink` finish
  /// each task.
  template <typename Work>
  void for_each_window(const Sink& sink, const Work& work) const;

  const ThreadTeam& team_;
  Shape input_;
  Shape output_;
  long channels_;          // The channel count with padding.
  Partition output_rows_;  // The output's rows of pixels, numbered through the whole batch.
};

}  // namespace trainer::cpu
