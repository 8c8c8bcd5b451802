#include "engine/device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "comm/collective.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

bool slurm_granted_a_gpu() {
  return environment("SLURM_STEP_GPUS") || environment("SLURM_JOB_GPUS") ||
         environment_number("SLURM_GPUS_ON_NODE").value_or(0) > 0;
}

/// Answers without loading CUDA. In a job, a GPU that was not granted is somebody else's.
bool may_have_a_gpu() {
  std::error_code ignored;
  return !environment("SLURM_JOB_ID") &&
         (environment("TRAINER_CUDA_LIBRARY") || std::filesystem::exists("/dev/nvidiactl", ignored));
}

/// This must come before CUDA starts threads that read the environment. The user's own settings stand.
void set_nccl_defaults(bool autotunes) {
  const auto turn_off = [](const char* name) {
    if (!environment(name)) set_environment(name, "0");
  };
  // NCCL would otherwise allocate for each algorithm at its first use, after the memory has been checked.
  turn_off("NCCL_RUNTIME_CONNECT");
  // Sums within an NVSwitch are reported not to repeat to the bit, which only --autotune gives up.
  if (!autotunes) turn_off("NCCL_NVLS_ENABLE");
}

void refuse_sharing(const Job& job, const cuda::GpuIdentity& own, int visible) {
  const Identity& self = job.world.identity();
  const std::vector<std::string> uuids = job.ranks.gather(own.uuid);
  const std::vector<std::string> places = job.ranks.gather(
      fmt::format("{}, which has {} ranks that see {} GPU(s) each", self.host, self.local_size, visible));
  on_root(job.ranks, [&] {
    for (std::size_t rank = 0; rank < uuids.size(); ++rank) {
      const std::size_t first = std::ranges::find(uuids, uuids[rank]) - uuids.begin();
      if (first == rank) continue;
      throw InputError(
          fmt::format("ranks {} and {} would share {} on {}; ask for a GPU for each rank (--gres=gpu:N with "
                      "--ntasks-per-node=N), start fewer ranks, or give --no-cuda",
                      first, rank, uuids[rank], places[rank]));
    }
  });
}

}  // namespace

std::unique_ptr<gpu::Gpu> open_gpu(const DeviceOptions& options, const Job& job) {
  if (options.backend() == BackendKind::cpu) return nullptr;
  const bool required = options.backend() == BackendKind::cuda || !on_all(job.ranks, !slurm_granted_a_gpu());
  if (!required && !on_all(job.ranks, may_have_a_gpu())) return nullptr;

  set_nccl_defaults(options.autotune());
  int visible = 0;
  cuda::GpuIdentity own;
  try {
    run_collectively(job.ranks, [&] {
      gpu::Library& library = gpu::load_library();
      visible = library.count_gpus();
      if (visible == 0) {
        throw Error(fmt::format(
            "CUDA sees no GPU on {} (CUDA_VISIBLE_DEVICES is '{}'); ask for one with --gres=gpu:1, or give "
            "--no-cuda",
            job.world.identity().host, environment("CUDA_VISIBLE_DEVICES").value_or("")));
      }
      // A rank that is shown only its own GPU knows it as number 0.
      own = library.describe(job.world.identity().local_rank % visible);
    });
  } catch (const SharedError& error) {
    if (required) throw;
    if (job.ranks.is_root()) print_warning(fmt::format("running on CPUs, since {}", error.what()));
    return nullptr;
  }

  // This comes first, since opening a GPU that another rank has may fail with a less helpful message.
  refuse_sharing(job, own, visible);
  // OMP_PROC_BIND has put this thread on one core, and NCCL's threads would inherit that.
  job.world.cpus().bind_this_thread();
  std::unique_ptr<gpu::Gpu> gpu;
  run_collectively(job.ranks, [&] { gpu = gpu::load_library().open(own.index); });
  return gpu;
}

std::unique_ptr<comm::Fabric> connect_gpus(gpu::Gpu& gpu, Communicator& ranks, double stall_timeout) {
  // The deadline comes after the watchdog, which can say which rank is at fault, but whose MPI_Abort may
  // itself hang.
  constexpr double grace_seconds = 30;
  const double deadline_seconds = stall_timeout > 0 ? stall_timeout + grace_seconds : 0;
  std::string id;
  on_root(ranks, [&] { id = gpu::load_library().new_group_id(); });
  return gpu.connect({broadcast_text(ranks, id), ranks.rank(), ranks.size(), deadline_seconds});
}

}  // namespace trainer
