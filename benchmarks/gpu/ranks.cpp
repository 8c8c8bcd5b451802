// gpu_ranks checks NCCL's sums, and our exchanges over it, between two processes that share the first GPU.
// NCCL refuses two ranks on one GPU of a host, so each claims a host of its own, and they meet over sockets.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "comm/exchange_check.hpp"
#include "engine/gpu/checks.hpp"
#include "program.hpp"

namespace trainer {
namespace {

constexpr int ranks = 2;
constexpr double deadline_seconds = 30;

/// The id is so short that a pipe delivers it whole.
std::string share_group_id(gpu::Library& library, int rank, int pipe_end) {
  std::string id = rank == 0 ? library.new_group_id() : std::string(1024, '\0');
  const ssize_t size =
      rank == 0 ? write(pipe_end, id.data(), id.size()) : read(pipe_end, id.data(), id.size());
  if (size <= 0) throw Error("the other rank did not start");
  id.resize(size);
  return id;
}

void check_sums(gpu::Library& library, gpu::Gpu& gpu, int rank, int pipe_end) {
  if (setenv("NCCL_HOSTID", ("host-of-rank-" + std::to_string(rank)).c_str(), 1) != 0) throw std::bad_alloc();
  const auto fabric = gpu.connect({share_group_id(library, rank, pipe_end), rank, ranks, deadline_seconds});
  std::size_t all_wrong = 0;
  const auto report = [&](const char* name, std::size_t wrong) {
    std::printf("NCCL %s, rank %d, %s: %zu wrong sums\n", library.nccl_version().c_str(), rank, name, wrong);
    all_wrong += wrong;
  };
  report("library in fp32", gpu::count_wrong_sums(gpu, *fabric, rank, ranks));
  for (const comm::CheckedExchange& kind : comm::checked_exchanges) {
    report(kind.name, comm::count_wrong_sums(*fabric, {rank, {0, 1}}, kind));
  }
  if (all_wrong > 0) throw Error("sums between two ranks are wrong, so do not train on several GPUs");
}

}  // namespace
}  // namespace trainer

int main() {
  using namespace trainer;
  // The fork comes before CUDA starts, since CUDA does not survive one.
  std::array<int, 2> pipe_ends{};
  const pid_t child = pipe(pipe_ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("error: cannot start a second rank");
    return 1;
  }
  const int rank = child == 0 ? 1 : 0;
  const int own_end = pipe_ends.at(1 - rank);
  close(pipe_ends.at(rank));
  const int code = gpu::run_on_first_gpu(
      [&](gpu::Library& library, gpu::Gpu& gpu) { check_sums(library, gpu, rank, own_end); });
  close(own_end);
  if (rank == 1) return code;
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0 ? code : 1;
}
