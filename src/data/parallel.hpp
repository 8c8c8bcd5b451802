#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <vector>

namespace trainer {

/// Calls produce(i) for each i below `count` on the OpenMP threads, a block at a time, and then
/// consume(i, result) in order on this thread. The exception of the lowest i passes to the caller.
template <class Produce, class Consume>
void produce_in_order(std::size_t count, const Produce& produce, const Consume& consume) {
  constexpr std::size_t block = 256;
  std::vector<decltype(produce(count))> results(block);
  std::vector<std::exception_ptr> errors(block);
  for (std::size_t first = 0; first < count; first += block) {
    const std::size_t size = std::min(block, count - first);
#pragma omp parallel for schedule(dynamic)
    for (std::size_t i = 0; i < size; ++i) {
      try {
        results[i] = produce(first + i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
    for (std::size_t i = 0; i < size; ++i) {
      if (errors[i]) std::rethrow_exception(errors[i]);
      consume(first + i, std::move(results[i]));
    }
  }
}

}  // namespace trainer
