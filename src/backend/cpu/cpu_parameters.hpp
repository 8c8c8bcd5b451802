#pragma once

#include <array>
#include <cstddef>

#include "backend/cpu/layers/optimizer.hpp"
#include "backend/parameters.hpp"

namespace trainer::cpu {

class CpuParameters final : public Parameters {
 public:
  /// Only plans the buffers. `team` must outlive this object.
  CpuParameters(const ThreadTeam& team, const Network& network);

  std::size_t bytes() const { return buffer_count * flat_size_ * sizeof(float); }
  /// Call this once, after ThreadTeam::allocate() and before any other operation.
  void allocate();
  FlatBuffers flat_buffers() {
    return {data(Buffer::weights), data(Buffer::gradients), data(Buffer::momentum)};
  }

  void update(Range range, const Sgd& sgd) override { optimizer_.update(range, sgd, flat_buffers()); }
  void write(Buffer buffer, const float* values) override;
  void read(Buffer buffer, float* values) override;
  float* data(Buffer buffer) override { return buffers_[static_cast<int>(buffer)].floats(); }
  void rescale(Buffer buffer, float factor) override;

 private:
  const ThreadTeam& team_;
  long flat_size_;
  Optimizer optimizer_;
  std::array<MappedMemory, buffer_count> buffers_;
};

}  // namespace trainer::cpu
