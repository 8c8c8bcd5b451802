// The flags that say how a model learns.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "cli/shared_flags.hpp"
#include "support/error.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

std::vector<int> parse_steps(const std::string& text) {
  std::string list(trim(text, "[] "));
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::vector<int> epochs;
  for (std::string word; words >> word;) {
    const std::optional<int> epoch = parse_number<int>(word, epochs.empty() ? 1 : epochs.back() + 1, 1e5);
    if (!epoch) {
      throw InputError(fmt::format(
          "--lr-steps cannot be '{}'; give rising epochs such as 30,60,80, or '' for none", text));
    }
    epochs.push_back(*epoch);
  }
  return epochs;
}

}  // namespace

void add_recipe_flags(Flags& flags, Config& config) {
  flags.group("Learning rate");
  flags.number("--base-lr", config.base_lr, 0, 1e30, "The peak rate is this times a step's batches");
  flags.then([&config] { config.lr = 0; });
  flags.number("--lr", config.lr, 1e-12, 1e30, "The peak rate instead, whatever the ranks");
  flags.number("--warmup-epochs", config.warmup_epochs, 0, 1e5, "Epochs over which the rate rises to that");
  flags.number("--warmup-start", config.warmup_start, 0, 1,
               "The share of the peak that it rises from [1/ranks]");
  flags.choice("--lr-schedule", config.lr_schedule, {"step", "cosine"}, "How it falls after that");
  flags.value(
      "--lr-steps", [&config](const std::string& text) { config.lr_steps = parse_steps(text); }, "N,N",
      fmt::format("{}", fmt::join(config.lr_steps, ",")), "Epochs after which step cuts it; '' for none");
  flags.number("--lr-gamma", config.lr_gamma, 0, 1, "The factor of each cut");

  flags.group("Optimiser");
  flags.choice("--optimizer", config.optimizer, {"sgd", "lars"}, "LARS is for batches of thousands");
  flags.number("--lars-trust", config.lars_trust, 1e-9, 1e3, "LARS's trust coefficient");
  flags.number("--momentum", config.momentum, 0, 1, "SGD's momentum");
  flags.toggle("--nesterov", config.nesterov, "Use Nesterov's form of it");
  flags.number("--wd", config.wd, 0, 1e3, "Weight decay");
  flags.toggle("--no-decay-norm-bias", config.no_decay_norm_bias, "No decay on batch norm and biases");
  flags.number("--label-smoothing", config.label_smoothing, 0, 1,
               "The share of the target spread over all classes");
}

void drop_idle_recipe_flags(const Flags& flags, Config& config) {
  const Config defaults;
  const auto drop = [&](auto field, const char* flag, const char* cause, const char* refusal) {
    if (config.*field != defaults.*field && !flags.overrides(cause, flag)) throw InputError(refusal);
    config.*field = defaults.*field;
  };
  if (config.optimizer != "lars") {
    drop(&Config::lars_trust, "--lars-trust", "--optimizer",
         "--lars-trust has no effect without --optimizer lars; add that, or drop it");
  }
  if (!config.init_weights.empty()) {
    drop(&Config::zero_init_residual, "--zero-init-residual", "--init-weights",
         "--zero-init-residual has no effect on --init-weights; drop one of them");
  }
  if (config.lr_schedule == "cosine") {
    const char* refusal = "--lr-steps and --lr-gamma have no effect on --lr-schedule cosine; drop them";
    drop(&Config::lr_steps, "--lr-steps", "--lr-schedule", refusal);
    drop(&Config::lr_gamma, "--lr-gamma", "--lr-schedule", refusal);
  }
}

}  // namespace trainer
