#include "engine/memory_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "comm/collective.hpp"
#include "engine/resident_data.hpp"
#include "support/environment.hpp"

namespace trainer {
namespace {

/// This covers code, libraries and MPI's buffers.
constexpr std::size_t process_overhead_bytes = 120 << 20;
constexpr std::size_t planning_bytes = 32 << 20;
constexpr std::size_t largest_auto_batch = 1 << 16;
constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// Describes one limit, and what a plan would need of it.
struct MemoryBudget {
  MemoryLimit limit;
  /// The most that --batch-size auto and the file cache may fill.
  std::size_t usable = 0;
  std::function<std::size_t(const RunPlan&)> needed;
  std::string how_to_get_more;
  bool holds_images = true;
};

/// Leaves a twentieth to the kernel, and to what the plan cannot foresee.
std::size_t with_margin(std::size_t bytes) { return bytes - bytes / 20; }

std::size_t buffer_bytes(const RunPlan& plan) { return plan.network().flat_size() * sizeof(float); }

bool writes_checkpoints(const Resources& resources) { return resources.spec.command == Command::train; }

/// Returns what only rank 0 needs, for its outputs. For a checkpoint it copies the whole training state, of
/// which rank_bytes() has counted one buffer.
std::size_t output_bytes(const Resources& resources, const RunPlan& plan) {
  if (writes_checkpoints(resources)) return (plan.backend.state.size() - 1) * buffer_bytes(plan);
  const RunSpec& spec = resources.spec;
  if (spec.output.predictions().empty() && !analyses_errors(spec)) return 0;
  // A prediction is copied as it is gathered and sorted, and may become an entry of the confusion matrix.
  constexpr std::size_t prediction_bytes = 96;
  return resources.data.images() * spec.evaluation.top_k() * prediction_bytes;
}

/// Counts the files and the decoded images on their way to a batch. The two loaders never work at once.
std::size_t image_bytes(const Resources& resources, const RunPlan& plan) {
  const LoaderOptions& loader = plan.training_loader;
  const ImageTraits& costs = resources.data.traits;
  return (loader.io_threads + loader.threads + 1) * costs.mean_file_bytes + costs.largest_file_bytes +
         loader.decoding_bytes;
}

/// Every rank keeps its images' features until they are written.
std::size_t feature_bytes(const Resources& resources, const RunPlan& plan) {
  if (resources.spec.output.features().empty()) return 0;
  const std::size_t images =
      resources.data.images() / resources.job.ranks.size() + plan.backend.evaluation_batch;
  return images * plan.network().head().input.shape.channels * sizeof(float);
}

/// Returns what a rank has yet to allocate. Buffers pass through every rank's host memory one at a time.
std::size_t rank_bytes(const Resources& resources, const RunPlan& plan) {
  const int host_buffers = resources.spec.command == Command::screen ? 2 : 1;  // It keeps the first weights.
  return host_buffers * buffer_bytes(plan) + resources.device->host_bytes(plan.backend) +
         loader_memory(plan.training_loader) + loader_memory(plan.validation_loader) +
         image_bytes(resources, plan) + feature_bytes(resources, plan);
}

MemoryBudget node_budget(const Resources& resources) {
  const Identity& self = resources.job.world.identity();
  MemoryBudget budget{node_memory_limit()};
  budget.usable = with_margin(std::min(budget.limit.bytes, available_memory()));
  if (const std::optional<long> megabytes = resources.spec.device.memory_limit_mb()) {
    budget.usable = static_cast<std::size_t>(*megabytes) << 20;
    budget.limit = {budget.usable, "--memory-limit-mb"};
  }
  budget.limit.source += fmt::format(" for {} rank(s) on {}", self.local_size, self.host);
  budget.needed = [&resources, ranks = self.local_size](const RunPlan& plan) {
    return ranks * (process_overhead_bytes + rank_bytes(resources, plan)) + output_bytes(resources, plan);
  };
  budget.how_to_get_more = "ask for more memory (--mem=0 is the whole node's)";
  return budget;
}

/// Counts the threads that will compute, load, write checkpoints and keep their lock.
std::size_t threads_to_start(const Resources& resources, const RunPlan& plan) {
  const int loaders = (resources.data.training ? 1 : 0) + (resources.data.validation ? 1 : 0);
  return resources.thread_budget.threads - 1 +
         loaders * (plan.training_loader.threads + plan.training_loader.io_threads) +
         (writes_checkpoints(resources) ? 2 : 0);
}

/// Returns the budget of ulimit -d or -v, if either is set.
std::optional<MemoryBudget> process_budget(const Resources& resources, const RunPlan& plan) {
  const MemoryLimit& limit = resources.process_limit;
  if (limit.bytes == unlimited) return std::nullopt;
  const std::size_t threads = threads_to_start(resources, plan);
  const std::size_t stacks = threads * thread_stack_bytes();
  // Making a plan takes memory too, and oneDNN, where it is used, crashes without it.
  if (const std::size_t least = planning_bytes + stacks + buffer_bytes(plan); limit.bytes < least) {
    throw InputError(
        fmt::format("{} leaves {} MB, but this model needs over {} MB at any batch size; raise that limit",
                    limit.source, limit.bytes >> 20, least >> 20));
  }
  const std::size_t fixed = stacks + (resources.job.ranks.is_root() ? output_bytes(resources, plan) : 0);
  // A run can do without these, so they only lower what is usable.
  constexpr std::size_t generated_kernels_bytes = 96 << 20;
  const std::size_t slack = std::min(generated_kernels_bytes + threads * thread_heap_bytes(), limit.bytes);
  return MemoryBudget{
      {limit.bytes, "what " + limit.source + " leaves"},
      with_margin(limit.bytes - slack),
      [&resources, fixed](const RunPlan& tried) { return rank_bytes(resources, tried) + fixed; },
      "raise that limit"};
}

std::optional<MemoryBudget> gpu_budget(const Resources& resources) {
  Device& device = *resources.device;
  if (device.gpu() == nullptr) return std::nullopt;
  std::size_t free = device.gpu()->free_bytes();
  if (const std::optional<int> domain = device.gpu()->identity().evictable_numa_domain)
    free += page_cache_bytes(*domain, environment("TRAINER_SYSFS").value_or("/sys"));
  return MemoryBudget{{free, fmt::format("the free memory of the {}", device.gpu()->identity().model)},
                      with_margin(free),
                      [&device](const RunPlan& plan) {
                        return device.gpu()->bytes_needed(plan.backend) +
                               device.gpu_exchange_bytes(plan.network());
                      },
                      "see with nvidia-smi whether another program is using the GPU",
                      /*holds_images=*/false};
}

std::vector<MemoryBudget> all_budgets(const Resources& resources, const RunPlan& plan) {
  std::vector<MemoryBudget> budgets{node_budget(resources)};
  for (const std::optional<MemoryBudget>& budget : {process_budget(resources, plan), gpu_budget(resources)}) {
    if (budget) budgets.push_back(*budget);
  }
  return budgets;
}

RunPlan with_batch_sizes(const Resources& resources, const RunPlan& plan, BatchSizes sizes) {
  BatchSplit split = plan.split;
  split.batch_size = sizes.training;
  return plan_run(resources, plan.card, split, sizes.validation);
}

/// Returns what is left of the usable bytes.
std::size_t require_within(const MemoryBudget& budget, const Resources& resources, const RunPlan& plan) {
  std::string advice = budget.how_to_get_more;
  if (const std::size_t images = image_bytes(resources, plan);
      budget.holds_images && images > budget.limit.bytes / 10) {
    const ImageHeader& costliest = resources.data.traits.costliest;
    advice += fmt::format(
        ". Decoding images of up to {} x {} pixels takes {} MB of that on each rank, so smaller images would "
        "help",
        costliest.width, costliest.height, images >> 20);
  }
  if (const std::size_t features = feature_bytes(resources, plan);
      budget.holds_images && features > budget.limit.bytes / 10)
    advice +=
        fmt::format(". --features takes {} MB of that on each rank, so more nodes or fewer images would help",
                    features >> 20);
  if (resources.spec.training.global_batch_size())
    advice += ". To keep --global-batch-size, raise --batches-per-allreduce";
  const std::size_t needed = require_memory(
      budget.limit, {plan.backend.training_batch, plan.backend.evaluation_batch},
      [&](BatchSizes sizes) { return budget.needed(with_batch_sizes(resources, plan, sizes)); }, advice);
  return budget.usable - std::min(needed, budget.usable);
}

/// Returns the largest batch that this rank has the memory and the images for, and at least 1.
int largest_batch(const Resources& resources, const RunPlan& plan) {
  const std::vector<MemoryBudget> budgets = all_budgets(resources, plan);
  const auto& training = resources.data.training;
  const std::size_t most =
      std::min(training ? training->size() / plan.split.total_batches() : unlimited, largest_auto_batch);
  const auto fits = [&](int batch_size) {
    if (batch_size > static_cast<int>(most)) return false;
    const RunPlan tried = with_batch_sizes(resources, plan, {batch_size, plan.backend.evaluation_batch});
    try {
      return std::ranges::all_of(
          budgets, [&](const MemoryBudget& budget) { return budget.needed(tried) <= budget.usable; });
    } catch (const InputError&) {
      return false;  // It is too large to index. Any other refusal comes again when the chosen plan is
                     // checked.
    }
  };
  // The search starts from below, since a vast plan is slow to make.
  int too_large = 16;
  while (fits(too_large)) too_large *= 4;
  return std::max(1, largest_that_fits(too_large, fits));
}

/// Lowers one batch size if that is enough, and otherwise both.
std::string advise_smaller_batches(BatchSizes sizes, const std::function<bool(BatchSizes)>& fits) {
  const int training = largest_that_fits(sizes.training, [&](int n) { return fits({n, sizes.validation}); });
  const int validation =
      largest_that_fits(sizes.validation, [&](int n) { return fits({sizes.training, n}); });
  // Training's batch changes the result, so it stays if validation's need not fall below it.
  if (training > 0 && validation < sizes.training)
    return fmt::format("the largest that fits is --batch-size {},", training);
  if (validation > 0) return fmt::format("the largest that fits is --val-batch-size {},", validation);
  const int both = std::min(sizes.training, sizes.validation);
  if (const int size = largest_that_fits(both, [&](int n) { return fits({n, n}); }))
    return fmt::format("the largest that fits is --batch-size {0} with --val-batch-size {0},", size);
  return "no batch size fits, so lower --image-size,";
}

}  // namespace

std::size_t require_memory(const MemoryLimit& limit, BatchSizes sizes, const BytesNeeded& needed,
                           const std::string& how_to_get_more) {
  const std::size_t bytes = needed(sizes);
  if (bytes <= limit.bytes) return bytes;

  const std::string advice =
      advise_smaller_batches(sizes, [&](BatchSizes tried) { return needed(tried) <= limit.bytes; });
  const bool validation_is_larger = sizes.training > 0 && sizes.validation > sizes.training;
  throw InputError(
      fmt::format("a batch of {}{} needs {} MB, but the limit of {} is {} MB; {} or {}",
                  sizes.training > 0 ? sizes.training : sizes.validation,
                  validation_is_larger ? fmt::format(", and of {} in validation,", sizes.validation) : "",
                  bytes >> 20, limit.source, limit.bytes >> 20, advice, how_to_get_more));
}

BatchSplit choose_split(Resources& resources, const ModelCard& card) {
  const TrainingOptions& options = resources.spec.training;
  Communicator& ranks = resources.job.ranks;
  resources.watchdog.begin({"planning"});
  BatchSplit split;
  run_collectively(ranks, [&] {
    split = split_batch(options, ranks.size());
    if (has_auto_batch(options))
      split.batch_size = largest_batch(resources, plan_run(resources, card, split));
  });
  std::array smallest{static_cast<double>(split.batch_size)};
  ranks.minimum(smallest);
  split.batch_size = static_cast<int>(smallest[0]);
  return split;
}

std::size_t require_plan_fits(const Resources& resources, const RunPlan& plan) {
  const std::optional<MemoryBudget> process = process_budget(resources, plan);
  const std::size_t left_to_process = process ? require_within(*process, resources, plan) : unlimited;
  const std::size_t left_on_node = require_within(node_budget(resources), resources, plan);
  require_plan_fits_gpu(resources, plan);
  return std::min(left_to_process, left_on_node / resources.job.world.identity().local_size) / 2;
}

std::size_t require_plan_fits_gpu(const Resources& resources, const RunPlan& plan) {
  const std::optional<MemoryBudget> budget = gpu_budget(resources);
  return budget ? require_within(*budget, resources, plan) : 0;
}

std::string describe_memory(const Resources& resources, const RunPlan& plan) {
  std::string lines;
  for (const MemoryBudget& budget : all_budgets(resources, plan)) {
    lines += fmt::format("Memory: {} MB of {} MB, the limit of {}\n", budget.needed(plan) >> 20,
                         budget.limit.bytes >> 20, budget.limit.source);
  }
  if (const std::size_t bytes = resident_bytes(resources, plan, require_plan_fits_gpu(resources, plan)))
    lines += fmt::format("Memory: {} MB more of the GPU's keep the decoded images\n", bytes >> 20);
  return lines;
}

}  // namespace trainer
