#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "backend/cpu/layers/optimizer.hpp"
#include "backend/parameters.hpp"
#include "backend/plan.hpp"

namespace trainer::cpu {

class CpuParameters final : public Parameters {
 public:
  /// Only plans the buffers. `team` must outlive this object.
  CpuParameters(ThreadTeam& team, const Plan& plan);

  std::size_t bytes() const { return planned_.size() * flat_size_ * sizeof(float) + optimizer_.bytes(); }
  /// Call this once, after ThreadTeam::allocate() and before any other operation.
  void allocate();
  FlatBuffers flat_buffers() {
    return {data(Buffer::weights),       data(Buffer::gradients),     data(Buffer::momentum), &changes_,
            data(Buffer::second_moment), data(Buffer::moving_average)};
  }

  void update(Range range, const UpdateRule& rule) override;
  void finish_update(const UpdateRule& rule) override;
  /// A team with several last-level caches gains nothing from them, and pays a parallel region for each.
  bool prefers_early_updates() const override {
    return team_.threads() <= team_.processor().cores_per_last_level;
  }
  void write(Buffer buffer, const float* values) override;
  void read(Buffer buffer, float* values) override;
  float* data(Buffer buffer) override {
    return node_ != nullptr ? node_->data(buffer) : buffers_[static_cast<int>(buffer)].floats();
  }
  void rescale(Buffer buffer, float factor) override;
  void swap_weights_and_average() override;

 private:
  /// Calls work(part) in parallel, for Ranges that cover the flat buffers once among the ranks that share
  /// them.
  template <typename Work>
  void change_state(const Work& work);

  const ThreadTeam& team_;
  NodeGroup* node_;
  long flat_size_;
  Range trained_;
  std::vector<Buffer> planned_;
  Optimizer optimizer_;
  std::array<MappedMemory, buffer_count> buffers_;
  long changes_ = 0;
};

}  // namespace trainer::cpu
