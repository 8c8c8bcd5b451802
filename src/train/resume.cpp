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

/// A change in one of these brings a change in those after it.
constexpr std::array data_keys{"the training set's fingerprint", "the checksum of the training set's images",
                               "the checksum of the training set's pack"};

Recipe recipe_of(const Config& config, const RunConditions& conditions) {
  const auto hexadecimal = [](std::uint64_t sum) { return fmt::format("{:016x}", sum); };
  Recipe recipe{{data_keys[0], hexadecimal(conditions.data_fingerprint)},
                {data_keys[1], hexadecimal(conditions.sample_checksum)}};
  if (conditions.pack_checksum) recipe[data_keys[2]] = hexadecimal(*conditions.pack_checksum);
  for (const auto& [title, option] : config.options()) {
    if (option->declaration().effect.changes_result) recipe[option->flag()] = option->text();
  }
  recipe[config.device.precision.flag()] = name_of(conditions.precision);
  if (config.schedule.decay() != LrSchedule::step || config.augmentation.start_image_size())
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

/// The Horovod script saves neither its batches nor most of its flags, so they are taken to be today's.
bool is_from_script(const RunState& saved) { return saved.split.batch_size == 0; }

/// Returns the saved recipe as this version would have written it.
Recipe upgrade_recipe(const RunState& saved, const Config& config, const RunConditions& conditions) {
  Recipe recipe = saved.recipe;
  if (is_from_script(saved)) {
    recipe.emplace("--optimizer", name_of(OptimizerKind::sgd));
    recipe.merge(recipe_of(config, conditions));
    return recipe;
  }
  if (recipe["--precision"].empty()) recipe["--precision"] = infer_precision(saved, conditions.precision);
  if (recipe["--global-batch-size"] == "0") recipe["--global-batch-size"].clear();
  // An option that is newer than the checkpoint was at its default.
  recipe.merge(recipe_of(Config(Command::train), conditions));
  return recipe;
}

struct Change {
  std::string name, before, now;
};

std::vector<Change> list_changes(const Recipe& saved, const Recipe& today) {
  std::vector<Change> changes;
  const auto add_if_changed = [&](const std::string& name) {
    const auto shown = [](const std::string& value) { return value.empty() ? "not given" : value; };
    const bool has_changed = saved.contains(name) && today.contains(name) && saved.at(name) != today.at(name);
    if (has_changed) changes.push_back({name, shown(saved.at(name)), shown(today.at(name))});
    return has_changed;
  };
  for (const auto& [name, value] : saved) {
    if (name.starts_with("--")) add_if_changed(name);
  }
  for (const char* key : data_keys) {
    if (add_if_changed(key)) break;
  }
  return changes;
}

/// The script's rate follows from its flags and its ranks, so another rate shows that one of them differs.
void warn_of_other_rate(const RunState& state, const Config& config, const RunConditions& conditions) {
  const std::size_t steps = std::max<std::size_t>(conditions.images / state.split.images(), 1);
  const double rate = LearningRateSchedule(config, state.split).at(state.epoch() - 1, steps - 1, steps);
  if (std::abs(rate - state.learning_rate) <= 0.01 * rate) return;
  print_warning(fmt::format(
      "the script ended epoch {} at a learning rate of {:g}, where these flags and {} rank(s) give {:g}",
      state.epoch(), state.learning_rate, conditions.ranks, rate));
}

/// AdamW's moments are of no use to another optimiser, and it cannot begin them in the middle of a run.
void require_usable_moments(const Recipe& saved, const Recipe& today) {
  const auto has_changed = [&](const char* flag) { return saved.at(flag) != today.at(flag); };
  const auto has_moments = [](const Recipe& recipe) {
    return uses_adamw(parse_enum<OptimizerKind>(recipe.at("--optimizer")).value_or(OptimizerKind::sgd));
  };
  if (!has_moments(saved) && !has_moments(today)) return;
  for (const char* flag : {"--optimizer", "--freeze"}) {
    if (!has_changed(flag)) continue;
    throw InputError(fmt::format(
        "{} was {} in the checkpoint, and AdamW's moments cannot follow a change of that; give the "
        "checkpoint as --init-weights to a run with its own --checkpoint-format",
        flag, saved.at(flag)));
  }
}

std::uint64_t new_run_number() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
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
    return {.run = new_run_number(),
            .init_weights = config.model.init_weights(),
            .first_weights = conditions.first_weights,
            .split = split_batch(config.training, conditions.ranks, conditions.auto_batch),
            .recipe = recipe};
  }
  saved->recipe = upgrade_recipe(*saved, config, conditions);
  require_usable_moments(saved->recipe, recipe);
  for (const auto& [name, before, now] : list_changes(saved->recipe, recipe))
    print_warning(fmt::format("{} was {} in the checkpoint, and is {} from here on", name, before, now));
  if (is_from_script(*saved)) {
    saved->run = new_run_number();
    saved->split = split_batch(config.training, conditions.ranks, conditions.auto_batch);
    warn_of_other_rate(*saved, config, conditions);
  } else {
    saved->split = resplit_on_resume(*saved, recipe, config, conditions);
  }
  saved->recipe = recipe;
  return *saved;
}

bool has_same_first_weights(const RunState& saved, const ModelOptions& options,
                            const RunConditions& conditions) {
  if (saved.first_weights.empty() || conditions.first_weights.empty())
    return saved.init_weights == options.init_weights();
  return saved.first_weights == conditions.first_weights;
}

void require_same_run(const RunState& finished, const std::filesystem::path& path, const Config& config,
                      const RunConditions& conditions) {
  std::vector<std::string> differences;
  for (const auto& [name, before, now] :
       list_changes(upgrade_recipe(finished, config, conditions), recipe_of(config, conditions)))
    differences.push_back(fmt::format("{} was {}, and is now {}", name, before, now));
  if (!has_same_first_weights(finished, config.model, conditions)) {
    const auto shown = [](const std::string& file, const std::string& identity) {
      if (file.empty()) return identity.empty() ? "no --init-weights" : identity;
      return fmt::format("--init-weights {}{}", file, identity.empty() ? "" : " (" + identity + ")");
    };
    differences.push_back(fmt::format("the first weights were {}, and are now {}",
                                      shown(finished.init_weights, finished.first_weights),
                                      shown(config.model.init_weights(), conditions.first_weights)));
  }
  if (differences.empty()) return;
  throw InputError(
      fmt::format("{} is from a finished run that differs from this one: {}. Give this run its own "
                  "--checkpoint-format; or, to go on from that checkpoint, raise --epochs",
                  path.string(), fmt::join(differences, "; ")));
}

}  // namespace trainer
