#include "train/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/progress.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

Recipe recipe_of(const Config& config, const RunConditions& conditions) {
  Recipe recipe{{"the training set's fingerprint", fmt::format("{:016x}", conditions.data_fingerprint)}};
  for (const auto& [title, option] : config.options()) {
    if (option->declaration().effect.changes_result) recipe[option->flag()] = option->text();
  }
  recipe[config.device.precision.flag()] = name_of(conditions.precision);
  if (config.schedule.decay() == LrSchedule::cosine)
    recipe[config.training.epochs.flag()] = config.training.epochs.text();
  return recipe;
}

/// Version 0.1.0 saved the flags that chose the precision, and not the precision itself.
std::string infer_precision(const RunState& saved, Precision today) {
  const auto mixed = saved.recipe.find("--mixed-precision");
  if (mixed != saved.recipe.end() && mixed->second == "true")
    return name_of(saved.loss_scale.scale > 0 ? Precision::fp16 : Precision::bf16);
  return today == Precision::fp32 || today == Precision::tf32 ? name_of(today) : "fp32 or tf32";
}

/// Returns the saved recipe as this version would have written it.
Recipe upgrade_recipe(const RunState& saved, const RunConditions& conditions) {
  Recipe recipe = saved.recipe;
  if (recipe["--precision"].empty()) recipe["--precision"] = infer_precision(saved, conditions.precision);
  if (recipe["--global-batch-size"] == "0") recipe["--global-batch-size"].clear();
  // An option that is newer than the checkpoint was at its default.
  recipe.merge(recipe_of(Config(Command::train), conditions));
  return recipe;
}

void warn_of_changes(const Recipe& saved, const Recipe& today) {
  const auto shown = [](const std::string& value) { return value.empty() ? "not given" : value; };
  for (const auto& [name, before] : saved) {
    if (!today.contains(name) || today.at(name) == before) continue;
    print_warning(fmt::format("{} was {} in the checkpoint, and is {} from here on", name, shown(before),
                              shown(today.at(name))));
  }
}

BatchSplit resplit_on_resume(const RunState& saved, const Recipe& today, const Config& config,
                             const RunConditions& conditions) {
  const BatchSplit& before = saved.split;
  const int ranks = conditions.ranks;
  const auto peak_rate = [&](const BatchSplit& split) { return LearningRateSchedule(config, split).peak(); };
  const bool same_flags =
      std::ranges::all_of(std::array{"--batch-size", "--global-batch-size", "--batches-per-allreduce"},
                          [&](const char* flag) { return saved.recipe.at(flag) == today.at(flag); });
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
  const bool was_auto = saved.recipe.at("--batch-size") == "auto";
  const BatchSplit split =
      split_batch(config.training, ranks, was_auto ? before.batch_size : conditions.auto_batch);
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

RunState starting_state(std::optional<RunState> saved, const Config& config,
                        const RunConditions& conditions) {
  const Recipe recipe = recipe_of(config, conditions);
  if (!saved) {
    std::random_device entropy;
    return {.run = std::uniform_int_distribution<std::uint64_t>()(entropy),
            .init_weights = config.model.init_weights(),
            .split = split_batch(config.training, conditions.ranks, conditions.auto_batch),
            .recipe = recipe};
  }
  saved->recipe = upgrade_recipe(*saved, conditions);
  warn_of_changes(saved->recipe, recipe);
  saved->split = resplit_on_resume(*saved, recipe, config, conditions);
  saved->recipe = recipe;
  return *saved;
}

}  // namespace trainer
