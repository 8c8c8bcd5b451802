#include "train/memory_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "support/search.hpp"
#include "train/memory_check.hpp"

namespace trainer {
namespace {

/// Code, libraries and MPI's buffers.
constexpr std::size_t process_overhead_bytes = 120 << 20;
constexpr std::size_t planning_bytes = 32 << 20;
constexpr int largest_auto_batch = 1 << 16;
constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// One limit, and what a batch size would need of it.
struct Budget {
  MemoryLimit limit;
  /// What we take of it unasked, for --batch-size auto and for keeping files.
  std::size_t usable = 0;
  std::function<std::size_t(int)> needed;
  std::string how_to_get_more;
};

/// Leaves a twentieth to the kernel, and to what the plan cannot foresee.
std::size_t with_margin(std::size_t bytes) { return bytes - bytes / 20; }

std::size_t weight_bytes(const Session& session) { return session.network.flat_size() * sizeof(float); }

/// Rank 0 copies the momentum too.
std::size_t checkpoint_bytes(const Session& session) {
  return session.config.command == "train" ? weight_bytes(session) : 0;
}

Plan plan_at(const Session& session, Deal deal, int batch_size) {
  deal.batch_size = batch_size;
  return session.plan_for(deal);
}

/// What a rank has yet to allocate. A copy of the weights passes through every rank's host memory.
std::size_t rank_bytes(const Session& session, const Plan& plan) {
  return weight_bytes(session) + session.device->host_bytes(plan) +
         loader_memory(session.loader_options(Mode::training, plan)) +
         loader_memory(session.loader_options(Mode::evaluation, plan));
}

Budget node_budget(const Session& session, const Deal& deal) {
  const Identity& self = session.job.world.identity();
  Budget budget{node_memory_limit()};
  budget.usable = with_margin(std::min(budget.limit.bytes, available_memory()));
  if (session.config.memory_limit_mb > 0) {
    budget.usable = static_cast<std::size_t>(session.config.memory_limit_mb) << 20;
    budget.limit = {budget.usable, "--memory-limit-mb"};
  }
  budget.limit.source += fmt::format(" for {} rank(s) on {}", self.local_size, self.host);
  budget.needed = [&session, deal, ranks = self.local_size](int batch_size) {
    return ranks * (process_overhead_bytes + rank_bytes(session, plan_at(session, deal, batch_size))) +
           checkpoint_bytes(session);
  };
  budget.how_to_get_more = "ask for more memory (--mem=0 is the whole node's)";
  return budget;
}

/// To compute, to load, and to write checkpoints.
std::size_t threads_to_start(const Session& session, const Deal& deal) {
  const int splits = (session.data.training ? 1 : 0) + (session.data.validation ? 1 : 0);
  const LoaderOptions loader = session.loader_options(Mode::training, session.plan_for(deal));
  return session.budget.threads - 1 + splits * (loader.threads + loader.io_threads) +
         (session.config.command == "train" ? 1 : 0);
}

std::optional<Budget> process_budget(const Session& session, const Deal& deal) {
  const MemoryLimit& limit = session.process_limit;
  if (limit.bytes == unlimited) return std::nullopt;
  const std::size_t threads = threads_to_start(session, deal);
  const std::size_t stacks = threads * thread_stack_bytes();
  // Making a plan takes memory too, and oneDNN, where it is used, crashes without it.
  if (const std::size_t least = planning_bytes + stacks + weight_bytes(session); limit.bytes < least) {
    throw InputError(
        fmt::format("{} leaves {} MB, but this model needs over {} MB at any batch size; raise that limit",
                    limit.source, limit.bytes >> 20, least >> 20));
  }
  const std::size_t beside_the_plan = stacks + (session.job.ranks.is_root() ? checkpoint_bytes(session) : 0);
  const auto needed = [&session, deal, beside_the_plan](int batch_size) {
    return rank_bytes(session, plan_at(session, deal, batch_size)) + beside_the_plan;
  };
  // A run may do without these, so they only limit what we take unasked.
  constexpr std::size_t generated_kernels_bytes = 96 << 20;
  const std::size_t slack = std::min(generated_kernels_bytes + threads * thread_heap_bytes(), limit.bytes);
  return Budget{{limit.bytes, "what " + limit.source + " leaves"},
                with_margin(limit.bytes - slack),
                needed,
                "raise that limit"};
}

std::optional<Budget> gpu_budget(const Session& session, const Deal& deal) {
  const gpu::Gpu* gpu = session.device->gpu();
  if (gpu == nullptr) return std::nullopt;
  const std::size_t free = gpu->free_bytes();
  const std::size_t exchange = session.device->gpu_exchange_bytes(session.network);
  return Budget{{free, fmt::format("the free memory of the {}", gpu->identity().model)},
                with_margin(free),
                [&session, deal, gpu, exchange](int batch_size) {
                  return gpu->bytes_needed(plan_at(session, deal, batch_size)) + exchange;
                },
                "use more GPUs"};
}

std::vector<Budget> all_budgets(const Session& session, const Deal& deal) {
  std::vector<Budget> budgets{node_budget(session, deal)};
  for (const std::optional<Budget>& budget : {process_budget(session, deal), gpu_budget(session, deal)}) {
    if (budget) budgets.push_back(*budget);
  }
  return budgets;
}

/// Returns what is left of the usable bytes.
std::size_t require(const Budget& budget, const Session& session, const Deal& deal) {
  std::string advice = budget.how_to_get_more;
  if (session.config.global_batch_size > 0)
    advice += ". To keep --global-batch-size, raise --batches-per-allreduce";
  const std::size_t needed =
      budget.limit.bytes - require_memory(budget.limit, deal.batch_size, budget.needed, advice.c_str());
  return budget.usable - std::min(needed, budget.usable);
}

}  // namespace

int largest_batch(const Session& session, const Deal& deal) {
  const std::vector<Budget> budgets = all_budgets(session, deal);
  const std::size_t most =
      session.data.training ? session.data.training->size() / deal.total_batches() : unlimited;
  const auto fits = [&](int batch_size) {
    if (batch_size > static_cast<int>(std::min<std::size_t>(most, largest_auto_batch))) return false;
    try {
      return std::ranges::all_of(
          budgets, [&](const Budget& budget) { return budget.needed(batch_size) <= budget.usable; });
    } catch (const InputError&) {
      return false;  // Too large to index. Any other refusal comes again when the chosen plan is checked.
    }
  };
  // From below, since a vast plan is slow to make.
  int too_large = 16;
  while (fits(too_large)) too_large *= 4;
  return std::max(1, largest_that_fits(too_large, fits));
}

std::size_t require_host_memory(const Session& session, const Deal& deal) {
  const std::optional<Budget> process = process_budget(session, deal);
  const std::size_t own = process ? require(*process, session, deal) : unlimited;
  const std::size_t shared = require(node_budget(session, deal), session, deal);
  return std::min(own, shared / session.job.world.identity().local_size) / 2;
}

void require_gpu_memory(const Session& session, const Deal& deal) {
  if (const std::optional<Budget> budget = gpu_budget(session, deal)) require(*budget, session, deal);
}

std::string describe_memory(const Session& session, const Deal& deal) {
  std::string lines;
  for (const Budget& budget : all_budgets(session, deal)) {
    lines += fmt::format("Memory: {} MB of {} MB, the limit of {}\n", budget.needed(deal.batch_size) >> 20,
                         budget.limit.bytes >> 20, budget.limit.source);
  }
  return lines;
}

}  // namespace trainer
