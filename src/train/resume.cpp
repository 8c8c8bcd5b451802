#include "train/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

#include "support/progress.hpp"

namespace trainer {
namespace {

using Recipe = std::map<std::string, std::string>;

constexpr const char* data_key = "the training set's fingerprint";
constexpr std::array batch_flags{"--batch-size", "--global-batch-size", "--batches-per-allreduce"};
constexpr std::array result_settings{"batch_size",
                                     "global_batch_size",
                                     "batches_per_allreduce",
                                     "base_lr",
                                     "lr",
                                     "warmup_epochs",
                                     "warmup_start",
                                     "lr_schedule",
                                     "lr_steps",
                                     "lr_gamma",
                                     "optimizer",
                                     "lars_trust",
                                     "momentum",
                                     "nesterov",
                                     "wd",
                                     "no_decay_norm_bias",
                                     "label_smoothing",
                                     "seed",
                                     "image_size",
                                     "augment",
                                     "precision",
                                     "mixed_precision",
                                     "fp16_allreduce",
                                     "bf16_allreduce",
                                     "use_adasum",
                                     "gradient_predivide_factor",
                                     "sync_batch_norm",
                                     "average_every"};

Recipe recipe_of(const Config& config, std::uint64_t data_fingerprint) {
  const Settings settings = settings_of(config);
  Recipe recipe{{data_key, fmt::format("{:016x}", data_fingerprint)}};
  for (const char* name : result_settings) recipe[flag_of(name)] = to_text(settings.at(name));
  if (config.lr == 0) recipe["--lr"].clear();
  if (config.warmup_start < 0) recipe["--warmup-start"].clear();
  if (config.lr_schedule == "cosine") recipe["--epochs"] = std::to_string(config.epochs);
  return recipe;
}

std::string shown(const std::string& value) { return value.empty() ? "not given" : value; }

Deal redeal(const RunState& saved, const Recipe& recipe, const Config& config, int ranks, int auto_batch) {
  const Deal& before = saved.deal;
  const bool same_flags = std::ranges::all_of(batch_flags, [&](const char* flag) {
    return saved.recipe.contains(flag) && saved.recipe.at(flag) == recipe.at(flag);
  });
  if (same_flags && before.total_batches() % ranks == 0) {
    const Deal deal{before.batch_size, before.total_batches() / ranks, ranks, before.warmup_ranks};
    if (ranks != before.ranks) {
      print_line(
          fmt::format("The checkpoint is from {} rank(s). To keep its global batch of {}, its rate and its "
                      "order of samples, each of these {} takes {} batch(es) a step.",
                      before.ranks, deal.images(), ranks, deal.batches));
      if (config.use_adasum || config.sync_batch_norm || config.average_every > 1) {
        print_warning(
            fmt::format("with --use-adasum, --sync-batch-norm or --average-every a rank's batches do not "
                        "stand for ranks, "
                        "so the arithmetic changes from here on, at a peak rate of {:g}",
                        peak_rate(config, deal)));
      }
    }
    return deal;
  }
  const bool was_auto = saved.recipe.at("--batch-size") == "auto";
  const Deal deal = deal_for(config, ranks, was_auto ? before.batch_size : auto_batch);
  if (deal.batch_size != before.batch_size || deal.total_batches() != before.total_batches()) {
    print_warning(
        fmt::format("the checkpoint took {} batch(es) of {} a step, and {} rank(s) with these flags take {} "
                    "of {}: the global batch goes from {} to {}, and the peak rate from {:g} to {:g}",
                    before.total_batches(), before.batch_size, ranks, deal.total_batches(), deal.batch_size,
                    before.images(), deal.images(), peak_rate(config, before), peak_rate(config, deal)));
  }
  return deal;
}

}  // namespace

RunState starting_state(std::optional<RunState> saved, const Config& config, int ranks, int auto_batch,
                        std::uint64_t data_fingerprint) {
  const Recipe recipe = recipe_of(config, data_fingerprint);
  if (!saved) {
    std::random_device entropy;
    return {.run = std::uniform_int_distribution<std::uint64_t>()(entropy),
            .init_weights = config.init_weights,
            .deal = deal_for(config, ranks, auto_batch),
            .recipe = recipe};
  }
  // A setting that is newer than the checkpoint was at its default.
  saved->recipe.merge(recipe_of({}, data_fingerprint));
  for (const auto& [name, before] : saved->recipe) {
    if (recipe.contains(name) && recipe.at(name) != before) {
      print_warning(fmt::format("{} was {} in the checkpoint, and is {} from here on", name, shown(before),
                                shown(recipe.at(name))));
    }
  }
  saved->deal = redeal(*saved, recipe, config, ranks, auto_batch);
  saved->recipe = recipe;
  return *saved;
}

}  // namespace trainer
