#include "backend/cuda/convolutions.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"

namespace trainer::cuda {
namespace {

constexpr int tuned_plans = 8;
constexpr int timed_runs = 3;

/// The least of a few runs, since a neighbour on the node can only make one slower.
double time_plan(const Device& device, const ConvPlan& plan, const Convolution& convolution,
                 void* workspace) {
  const Event start(Event::Purpose::timing);
  const Event end(Event::Purpose::timing);
  const auto run = [&] { check(plan.run(device.cudnn(), convolution, workspace), "repeat a convolution"); };
  double least = std::numeric_limits<double>::max();
  for (int i = 0; i < timed_runs; ++i) {
    // This one keeps the GPU busy while the host launches the next, as it will be in a step.
    run();
    start.record(device.stream());
    run();
    end.record(device.stream());
    least = std::min(least, end.seconds_since(start));
  }
  return least;
}

ConvPlan choose_plan(const Device& device, Convolution trial, bool autotune) {
  std::vector<DeviceArray<std::byte>> scratch;
  for (Tensor* tensor : {&trial.input, &trial.filter, &trial.output}) {
    tensor->data = scratch.emplace_back(tensor->bytes()).data();
    device.stream().zero(tensor->data, tensor->bytes());
  }

  PlanSearch search(device.cudnn(), trial);
  std::optional<ConvPlan> best;
  double best_seconds = 0;
  std::string last_failure = "it offers none that is deterministic";
  for (int wanted = autotune ? tuned_plans : 1; wanted > 0;) {
    std::optional<ConvPlan> plan = search.next();
    if (!plan) break;
    const DeviceArray<std::byte> workspace(plan->workspace_bytes);
    const cudnnStatus_t status = plan->run(device.cudnn(), trial, workspace.data());
    if (status != CUDNN_STATUS_SUCCESS) {
      last_failure = explain(status);
      static_cast<void>(cudaGetLastError());
    }
    device.stream().synchronize();
    if (status != CUDNN_STATUS_SUCCESS) continue;

    const double seconds = autotune ? time_plan(device, *plan, trial, workspace.data()) : 0;
    if (!best || seconds < best_seconds) {
      best = std::move(plan);
      best_seconds = seconds;
    }
    --wanted;
  }
  if (best) return std::move(*best);
  throw Error("cuDNN has no plan that runs for the " + trial.description() + ": " + last_failure +
              "; try another --precision or --batch-size, or a cuDNN that supports this GPU");
}

}  // namespace

Convolutions::Convolutions(const Device& device, const std::vector<Convolution>& convolutions,
                           const BackendOptions& options)
    : device_(device) {
  for (const Convolution& convolution : convolutions) {
    std::string description = convolution.description();
    if (plans_.count(description) != 0) continue;
    ConvPlan plan = choose_plan(device, convolution, options.autotune);
    if (options.on_progress) options.on_progress();
    workspace_bytes_ = std::max(workspace_bytes_, plan.workspace_bytes);
    plans_.emplace(std::move(description), std::move(plan));
  }
  workspace_ = DeviceArray<std::byte>(workspace_bytes_);
}

void Convolutions::run(const Convolution& convolution) const {
  const ConvPlan& plan = plans_.at(convolution.description());
  check(plan.run(device_.cudnn(), convolution, workspace_.data()), "run a convolution");
}

}  // namespace trainer::cuda
