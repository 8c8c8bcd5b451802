#include "backend/cpu/runtime/mapped_memory.hpp"

#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>

#include "support/error.hpp"

namespace trainer::cpu {

MappedMemory::MappedMemory(std::size_t bytes) {
  if (bytes == 0) return;
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    throw Error(fmt::format(
        "cannot allocate {} MB; lower --batch-size, or raise the job's memory or ulimit -v", bytes >> 20));
  }
  mapping_ = {address, Unmap{bytes}};
  // A failure is harmless, because small pages only cost speed.
  static_cast<void>(madvise(address, bytes, MADV_HUGEPAGE));
}

void MappedMemory::interleave(const std::vector<int>& domains) const {
  if (domains.size() < 2 || bytes() == 0) return;
  int policy = MPOL_DEFAULT;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 || policy != MPOL_DEFAULT) return;

  constexpr std::size_t word_bits = std::numeric_limits<unsigned long>::digits;
  std::vector<unsigned long> mask(domains.back() / word_bits + 1);
  for (const int domain : domains) mask[domain / word_bits] |= 1UL << domain % word_bits;
  // The kernel reads one bit fewer than it is told to. A failure is harmless, because it only costs speed.
  static_cast<void>(
      syscall(SYS_mbind, data(), bytes(), MPOL_INTERLEAVE, mask.data(), mask.size() * word_bits + 1, 0U));
}

void MappedMemory::touch(int threads) const {
  constexpr std::size_t page_bytes = 4096;
#pragma omp parallel for schedule(static) num_threads(threads)
  for (std::size_t offset = 0; offset < bytes(); offset += page_bytes) data()[offset] = std::byte{};
}

}  // namespace trainer::cpu
