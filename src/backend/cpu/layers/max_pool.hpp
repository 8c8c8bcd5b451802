#pragma once

#include <cstdint>

#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/cpu/stream/source_sink.hpp"
#include "model/network.hpp"

namespace trainer::cpu {

/// A 3x3 max pool of stride 2. For each element of the padded output, `argmax` records which of the window's
/// nine inputs was the largest.
class MaxPool {
 public:
  MaxPool(ThreadTeam& team, const MaxPoolLayer& layer, long batch);

  void forward(const Source& input, const Sink& output, std::uint8_t* argmax) const;
  void backward(const Source& output_gradient, const std::uint8_t* argmax, const Sink& input_gradient) const;

 private:
  const ThreadTeam& team_;
  Shape input_;
  Shape output_;
  long channels_;          // The channel count with padding.
  Partition output_rows_;  // The output's rows of pixels, numbered through the whole batch.
};

}  // namespace trainer::cpu
