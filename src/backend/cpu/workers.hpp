#pragma once

#include <omp.h>

#include <array>
#include <cstddef>
#include <exception>
#include <vector>

#include "backend/cpu/pages.hpp"
#include "backend/cpu/tiling.hpp"

namespace trainer::cpu {

/// Memory that holds nothing from one operation to the next, so that all operations can share it.
enum class Scratch {
  shared,    ///< One for the team
  partials,  ///< One for the team, for Partials. It is all zeros between operations
  tile,      ///< One for each thread
};

/// The rank's OpenMP threads and their scratch memory. Operations reserve() what they need as they are
/// planned; then allocate() is called once.
class Workers {
 public:
  explicit Workers(int threads);

  int threads() const { return threads_; }
  long wanted_pieces() const { return threads_ * most_rounds(threads_); }

  void reserve(Scratch kind, long floats);
  long reserved(Scratch kind) const { return regions_[static_cast<int>(kind)].floats; }
  std::size_t reserved_bytes() const;
  void allocate();
  /// After allocate(): resident memory that any thread may use, spread evenly over the NUMA domains of all.
  Pages allocate_shared(std::size_t bytes) const;
  float* scratch(Scratch kind, int thread = 0) const {
    const Region& region = regions_[static_cast<int>(kind)];
    return region.pages.floats() + thread * region.floats;
  }

  /// Calls work(piece, thread) for each piece in [0, pieces).
  template <typename Work>
  void run(long pieces, const Work& work) const {
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads_) if (pieces > 1)
    for (long piece = 0; piece < pieces; ++piece) {
      try {
        work(piece, omp_get_thread_num());
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  /// Calls work(i) for each i in [0, count), handing a thread at most `limit` of them at a time.
  template <typename Work>
  void run_each(long count, long limit, const Work& work) const {
    const Split split = Split::even(count, std::min(limit, ceil_div(count, wanted_pieces())));
    run(split.count(), [&](long piece, int) {
      for (long i = split[piece].begin, end = split[piece].end(); i < end; ++i) work(i);
    });
  }

  /// to = from[0] + from[1] + ..., over `parts` arrays of `count` floats that follow each other; with `add`,
  /// on top of what `to` holds. One part makes it a copy.
  void sum(const float* from, long parts, long count, float* to, bool add) const;

 private:
  struct Region {
    long copies = 1;
    long floats = 0;
    Pages pages;

    std::size_t bytes() const { return copies * floats * sizeof(float); }
  };

  int threads_;
  std::vector<int> numa_domains_;
  std::array<Region, 3> regions_;
};

}  // namespace trainer::cpu
