#pragma once

#include <cstdint>

#include "backend/cpu/streams.hpp"
#include "backend/cpu/workers.hpp"
#include "model/network.hpp"

namespace trainer::cpu {

/// `winners` has, for each element of the padded output, which of its window's nine inputs it was.
class MaxPool {
 public:
  MaxPool(Workers& workers, const MaxPoolLayer& layer, long batch);

  void forward(const Source& input, const Sink& output, std::uint8_t* winners) const;
  void backward(const Source& output_gradient, const std::uint8_t* winners, const Sink& input_gradient) const;

 private:
  const Workers& workers_;
  Shape in_;
  Shape out_;
  long channels_;  // padded
  Split lines_;    // the output's rows of pixels, through the whole batch
};

}  // namespace trainer::cpu
