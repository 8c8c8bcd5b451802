#pragma once

#include <cstddef>
#include <vector>

namespace trainer::cpu {

/// Zeroed memory on huge pages where the system has them. Nothing is resident until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t bytes);
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  /// Has the pages that are not yet resident alternate between these NUMA domains, in rising order, so that
  /// even a part of the memory has the bandwidth of all. A policy that the user has set, as with numactl,
  /// stands.
  void interleave(const std::vector<int>& domains) const;
  /// Makes it resident. Unless it is interleaved, the i-th of `threads` equal parts lies near thread i.
  void touch(int threads) const;

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  float* floats() const { return static_cast<float*>(data_); }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace trainer::cpu
