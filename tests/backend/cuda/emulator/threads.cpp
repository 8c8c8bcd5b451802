// A kernel runs one block at a time. A thread goes on until it ends or meets a barrier, where it is set aside
// as a fiber. Switches use _setjmp, because swapcontext makes a system call each time.

// A fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "backend/cuda/emulator/emulator.hpp"

namespace trainer::emulator {
namespace {

constexpr std::size_t stack_bytes = std::size_t{64} << 10;

struct Fiber {
  std::unique_ptr<std::byte[]> stack{new std::byte[stack_bytes]};
  std::jmp_buf state{};
  bool started = false;
  uint3 thread{};
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  std::vector<uint3> threads;  ///< The block's threads, in the order in which they run
  std::size_t begun = 0;
  std::size_t ended = 0;
  std::vector<Fiber*> at_barrier;
};

std::vector<std::unique_ptr<Fiber>> fibers;
Fiber* current = nullptr;
std::jmp_buf scheduler;
Block block;

[[gnu::noinline]] void yield() {
  if (_setjmp(current->state) == 0) _longjmp(scheduler, 1);
}

/// A kernel without barriers runs all its threads on one fiber.
void run_threads() {
  for (;; yield()) {
    while (block.begun < block.threads.size()) {
      coordinates.thread = current->thread = block.threads[block.begun++];
      (*block.kernel)();
      ++block.ended;
    }
  }
}

[[gnu::noinline]] void resume(Fiber* fiber) {
  current = fiber;
  coordinates.thread = fiber->thread;
  if (_setjmp(scheduler) != 0) return;
  if (current->started) _longjmp(current->state, 1);
  current->started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {current->stack.get(), 0, stack_bytes};
  makecontext(&context, run_threads, 0);
  setcontext(&context);
}

void run_block() {
  block.begun = block.ended = 0;
  for (std::size_t used = 0; block.begun < block.threads.size(); ++used) {
    if (used == fibers.size()) fibers.push_back(std::make_unique<Fiber>());
    resume(fibers[used].get());
  }
  for (std::vector<Fiber*> released; !block.at_barrier.empty(); released.clear()) {
    if (block.ended > 0) fail("some threads of a block ended while others waited at a barrier");
    pass_barrier();
    released.swap(block.at_barrier);
    for (Fiber* fiber : released) resume(fiber);
  }
}

std::vector<uint3> in_order(dim3 size) {
  std::vector<uint3> indices(std::size_t{size.x} * size.y * size.z);
  for (unsigned i = 0; i < indices.size(); ++i) {
    indices[i] = {i % size.x, i / size.x % size.y, i / size.x / size.y};
  }
  if (settings().thread_order == falling) std::reverse(indices.begin(), indices.end());
  if (settings().thread_order == shuffled) std::shuffle(indices.begin(), indices.end(), std::minstd_rand(1));
  return indices;
}

/// The kernels are compiled to trap on the errors that this message names.
void on_trap(int /*signal*/) {
  fail("a kernel made a misaligned access, or overflowed an integer or an array");
}

}  // namespace

void launch(dim3 blocks, dim3 threads, cudaStream_t stream, std::function<void()> kernel) {
  const unsigned count = threads.x * threads.y * threads.z;
  const bool is_empty = count == 0 || blocks.x == 0 || blocks.y == 0 || blocks.z == 0;
  if (is_empty || count > 1024 || threads.z > 64 || blocks.x >= 1U << 31 ||
      std::max(blocks.y, blocks.z) > 65535) {
    fail("a launch is outside CUDA's limits");
  }
  static std::once_flag once;
  std::call_once(once, [] { std::signal(SIGILL, on_trap); });

  enqueue(stream, [=, kernel = std::move(kernel)] {
    ++work_count().kernels;
    std::optional<PageTrace> trace;
    if (settings().traces_kernels != 0) trace.emplace();
    const bool skips_others = settings().last_block_only != 0 && !trace;
    block.kernel = &kernel;
    block.threads = in_order(threads);
    coordinates.block_size = threads;
    coordinates.grid_size = blocks;
    const std::vector<uint3> last{{blocks.x - 1, blocks.y - 1, blocks.z - 1}};
    for (const uint3 index : skips_others ? last : in_order(blocks)) {
      coordinates.block = index;
      begin_block(skips_others);
      run_block();
    }
    end_kernel();
  });
}

void synchronize_threads() {
  if (settings().lost_barriers != 0) return;
  block.at_barrier.push_back(current);
  yield();
}

}  // namespace trainer::emulator
