#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace trainer::cpu {

/// Owns zeroed memory, on huge pages where the system has them. Nothing is resident until it is touched.
class MappedMemory {
 public:
  MappedMemory() = default;
  explicit MappedMemory(std::size_t bytes);

  /// Interleaves the pages that are not yet resident over the NUMA `domains`, which must be sorted, so that
  /// every part of the memory has the bandwidth of all of them. A policy that the user has set, as with
  /// numactl, takes precedence.
  void interleave(const std::vector<int>& domains) const;
  /// Makes the memory resident. Unless it is interleaved, the i-th of `threads` equal parts lies near thread
  /// i.
  void touch(int threads) const;

  std::byte* data() const { return static_cast<std::byte*>(mapping_.get()); }
  float* floats() const { return static_cast<float*>(mapping_.get()); }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* address) const { munmap(address, bytes); }
  };

  std::size_t bytes() const { return mapping_ ? mapping_.get_deleter().bytes : 0; }

  std::unique_ptr<void, Unmap> mapping_{nullptr, Unmap{0}};
};

}  // namespace trainer::cpu
