#include "train/resume.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "support/progress.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

/// Version 0.1.0 saved the flags that chose the precision, and not the precision itself.
std::string infer_precision(const RunState& saved, Precision today) {
  const auto mixed = saved.recipe.find("--mixed-precision");
  if (mixed != saved.recipe.end() && mixed->second == "true")
    return name_of(saved.loss_scale.scale > 0 ? Precision::fp16 : Precision::bf16);
  return today == Precision::fp32 || today == Precision::tf32 ? name_of(today) : "fp32 or tf32";
}

/// The Horovod script saves neither its batches nor most of its flags, so they are taken to be today's.
bool is_from_script(const RunState& saved) { return saved.split.batch_size == 0; }

/// Returns the saved recipe as this version would have written it.
RunDescription upgrade_recipe(const RunState& saved, const RunSpec& spec) {
  RunDescription recipe = saved.recipe;
  if (is_from_script(saved)) {
    recipe.emplace("--optimizer", name_of(OptimizerKind::sgd));
    recipe.merge(describe(spec, spec.identity, Aspect::score));
    return recipe;
  }
  if (recipe["--precision"].empty())
    recipe["--precision"] = infer_precision(saved, spec.device.precision().value());
  if (recipe["--global-batch-size"] == "0") recipe["--global-batch-size"].clear();
  return recipe;
}

using Changes = std::vector<Difference>;

Changes list_changes(const RunState& saved, const RunSpec& spec) {
  return differences(upgrade_recipe(saved, spec), describe(spec, spec.identity, Aspect::score),
                     Aspect::result);
}

/// The script's rate follows from its flags and its ranks, so another rate shows that one of them differs.
void warn_of_other_rate(const RunState& state, const Config& config, const JobSize& job) {
  const std::size_t steps = std::max<std::size_t>(job.images / state.split.images(), 1);
  const double rate = LearningRateSchedule(config, state.split).at(state.epoch() - 1, steps - 1, steps);
  if (std::abs(rate - state.learning_rate) <= 0.01 * rate) return;
  print_warning(fmt::format(
      "the script ended epoch {} at a learning rate of {:g}, where these flags and {} rank(s) give {:g}",
      state.epoch(), state.learning_rate, job.ranks, rate));
}

/// AdamW's moments are of no use to another optimiser, and it cannot begin them in the middle of a run.
void require_usable_moments(const Changes& changes, const RunSpec& spec) {
  for (const auto& [flag, before, now, option] : changes) {
    const bool is_optimizer = flag == spec.optimizer.kind.flag();
    const bool had_moments =
        is_optimizer && uses_adamw(parse_enum<OptimizerKind>(before).value_or(OptimizerKind::sgd));
    if (!(is_optimizer || flag == spec.model.freeze.flag()) ||
        !(had_moments || uses_adamw(spec.optimizer.kind())))
      continue;
    throw InputError(fmt::format(
        "{} was {} in the checkpoint, and AdamW's moments cannot follow a change of that; give the "
        "checkpoint as --init-weights to a run with its own --checkpoint-format",
        flag, before));
  }
}

std::uint64_t new_run_number() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

BatchSplit resplit_on_resume(const RunState& saved, const Changes& changes, const Config& config,
                             const JobSize& job) {
  const BatchSplit& before = saved.split;
  const int ranks = job.ranks;
  const auto peak_rate = [&](const BatchSplit& split) { return LearningRateSchedule(config, split).peak(); };
  const bool same_flags = std::ranges::all_of(
      std::array{"--batch-size", "--global-batch-size", "--batches-per-allreduce"},
      [&](const char* flag) { return std::ranges::count(changes, flag, &Difference::name) == 0; });
  if (same_flags && before.total_batches() % ranks == 0) {
    const BatchSplit split{before.batch_size, before.total_batches() / ranks, ranks, before.warmup_ranks};
    if (ranks == before.ranks) return split;
    print_line(
        fmt::format("The checkpoint is from {} rank(s). To keep its global batch of {}, its rate and its "
                    "order of samples, each of these {} takes {} batch(es) a step.",
                    before.ranks, split.images(), ranks, split.batches));
    const CommunicationOptions& options = config.communication;
    if (options.use_adasum() || options.sync_batch_norm() || options.average_every() > 1) {
      print_warning(
          fmt::format("with --use-adasum, --sync-batch-norm or --average-every a rank's batches do not "
                      "stand for ranks, so the arithmetic changes from here on, at a peak rate of {:g}",
                      peak_rate(split)));
    }
    return split;
  }
  const bool was_auto = saved.recipe.contains("--batch-size") && saved.recipe.at("--batch-size") == "auto";
  const BatchSplit split = split_batch(config.training, ranks, was_auto ? before.batch_size : job.auto_batch);
  if (split.batch_size != before.batch_size || split.total_batches() != before.total_batches()) {
    print_warning(
        fmt::format("the checkpoint took {} batch(es) of {} a step, and {} rank(s) with these flags take {} "
                    "of {}: the global batch goes from {} to {}, and the peak rate from {:g} to {:g}",
                    before.total_batches(), before.batch_size, ranks, split.total_batches(), split.batch_size,
                    before.images(), split.images(), peak_rate(before), peak_rate(split)));
  }
  return split;
}

}  // namespace

RunState starting_state(std::optional<RunState> saved, const RunSpec& spec, const JobSize& job) {
  RunState state = saved.value_or(
      RunState{.init_weights = spec.model.init_weights(), .first_weights = spec.identity.first_weights});
  const Changes changes = saved ? list_changes(*saved, spec) : Changes();
  require_usable_moments(changes, spec);
  for (const Difference& change : changes) {
    print_warning(fmt::format("{} was {} in the checkpoint, and is {} from here on", change.name,
                              shown(change.before), shown(change.now)));
  }
  if (saved && !is_from_script(*saved)) {
    state.split = resplit_on_resume(*saved, changes, spec, job);
  } else {
    state.run = new_run_number();
    state.split = split_batch(spec.training, job.ranks, job.auto_batch);
    if (saved) warn_of_other_rate(state, spec, job);
  }
  RunIdentity identity = spec.identity;
  identity.first_weights = state.first_weights;
  state.recipe = describe(spec, identity, Aspect::score);
  return state;
}

bool has_same_first_weights(const RunState& saved, const RunSpec& spec) {
  if (saved.first_weights.empty() || spec.identity.first_weights.empty())
    return saved.init_weights == spec.model.init_weights();
  return saved.first_weights == spec.identity.first_weights;
}

void require_same_run(const RunState& finished, const std::filesystem::path& path, const RunSpec& spec) {
  std::vector<std::string> differences;
  for (const Difference& change : list_changes(finished, spec))
    differences.push_back(
        fmt::format("{} was {}, and is now {}", change.name, shown(change.before), shown(change.now)));
  if (!has_same_first_weights(finished, spec)) {
    const auto named = [](const std::string& file, const std::string& identity) {
      if (file.empty()) return identity.empty() ? "no --init-weights" : identity;
      return fmt::format("--init-weights {}{}", file, identity.empty() ? "" : " (" + identity + ")");
    };
    differences.push_back(fmt::format("the first weights were {}, and are now {}",
                                      named(finished.init_weights, finished.first_weights),
                                      named(spec.model.init_weights(), spec.identity.first_weights)));
  }
  if (differences.empty()) return;
  throw InputError(
      fmt::format("{} is from a finished run that differs from this one: {}. Give this run its own "
                  "--checkpoint-format; or, to go on from that checkpoint, raise --epochs",
                  path.string(), fmt::join(differences, "; ")));
}

}  // namespace trainer
