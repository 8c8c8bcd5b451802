// This test sees every allocation of the process, oneDNN's included, by replacing the C library's functions.
#include <gtest/gtest.h>
#include <malloc.h>

#include <atomic>

#include "backend/cpu/cpu.hpp"
#include "backend/walker.hpp"
#include "data/loader.hpp"
#include "model/initialize.hpp"
#include "model/resnet.hpp"

namespace {

std::atomic<std::size_t> largest_request{0};

void record_request(std::size_t bytes) {
  for (std::size_t seen = largest_request;
       bytes > seen && !largest_request.compare_exchange_weak(seen, bytes);) {
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's names
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  record_request(bytes);
  return __libc_malloc(bytes);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  record_request(bytes);
  *memory = __libc_memalign(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace trainer {
namespace {

TEST(CpuStep, AllocatesNoBuffersAndKeepsNothing) {
  ResNet model = find_model("tiny");
  model.width = 32;  // Winograd needs this many channels.
  const Network network = build_network(model, 64, 10);
  const auto backend = cpu::make_backend({network, 8}, 3);
  backend->parameters().write(Buffer::weights, initial_weights(network, 1).data());
  const auto loader = make_random_loader(64, 8, 10, 1);
  loader->start({.batches = 100});
  const auto step = [&] {
    walk_forward(network, backend->compute(), loader->next(), {});
    walk_backward(network, backend->compute(), {});
    backend->parameters().update({0, network.flat_size()}, {.rate = 1e-3F});
  };
  ASSERT_GT(largest_request, 100'000U) << "the counting does not work";
  step();

  largest_request = 0;
  const std::size_t in_use = mallinfo2().uordblks;
  for (int i = 0; i < 10; ++i) step();
  EXPECT_LE(largest_request, 8192U);
  EXPECT_LE(mallinfo2().uordblks, in_use + 65536);  // The slack is for malloc's per-thread caches.
}

}  // namespace
}  // namespace trainer
