#pragma once

#include <cstddef>

namespace trainer::cpu {

/// Zeroed memory on huge pages where the system has them. Nothing is resident until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t bytes);
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  /// Makes it resident, an equal part near each thread, so that it spreads over their NUMA domains.
  void touch(int threads) const;

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  float* floats() const { return static_cast<float*>(data_); }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace trainer::cpu
