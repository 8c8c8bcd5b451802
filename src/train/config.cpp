#include "train/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace trainer {
namespace {

Settings common_settings(const Config& config) {
  return {
      {"image_size", config.image_size},
      {"augment", config.augment},
      {"num_workers", config.num_workers},
      {"io_threads", config.io_threads},
      {"skip_bad_images", config.skip_bad_images},
      {"node_local_storage", config.node_local_storage},
      {"root_dir", config.root_dir},
      {"model", config.model},
      {"stem", config.stem},
      {"num_classes", config.num_classes},
      {"backend", config.backend},
      {"threads", config.threads},
      {"precision", config.precision},
      {"mixed_precision", config.mixed_precision},
      {"conv_algorithm", config.conv_algorithm},
      {"autotune", config.autotune},
      {"memory_limit_mb", config.memory_limit_mb},
      {"stall_timeout", config.stall_timeout},
      {"results_dir", config.results_dir},
      {"record", config.record},
  };
}

Settings step_settings(const Config& config) {
  return {
      {"train_dir", config.train_dir},
      {"batch_size", config.batch_size > 0 ? Setting(config.batch_size) : Setting("auto")},
      {"global_batch_size", config.global_batch_size},
      {"batches_per_allreduce", config.batches_per_allreduce},
      {"seed", config.seed},
      {"fusion_threshold_mb", config.fusion_threshold_mb},
      {"fp16_allreduce", config.fp16_allreduce},
      {"bf16_allreduce", config.bf16_allreduce},
      {"use_adasum", config.use_adasum},
      {"allreduce_algorithm", config.allreduce_algorithm},
      {"sync_batch_norm", config.sync_batch_norm},
      {"average_every", config.average_every},
      {"timeline_filename", config.timeline_filename},
      {"gradient_predivide_factor", config.gradient_predivide_factor},
      {"dry_run", config.dry_run},
  };
}

Settings bench_settings(const Config& config) {
  return {
      {"num_warmup_batches", config.num_warmup_batches},
      {"num_batches_per_iter", config.num_batches_per_iter},
      {"num_iters", config.num_iters},
  };
}

Settings train_settings(const Config& config) {
  return {
      {"val_dir", config.val_dir},
      {"zero_init_residual", config.zero_init_residual},
      {"init_weights", config.init_weights},
      {"save_weights", config.save_weights},
      {"epochs", config.epochs},
      {"val_batch_size", config.val_batch_size},
      {"target_accuracy", config.target_accuracy},
      {"base_lr", config.base_lr},
      {"lr", config.lr},
      {"warmup_epochs", config.warmup_epochs},
      {"warmup_start", config.warmup_start},
      {"lr_schedule", config.lr_schedule},
      {"lr_steps", fmt::format("{}", fmt::join(config.lr_steps, ","))},
      {"lr_gamma", config.lr_gamma},
      {"optimizer", config.optimizer},
      {"lars_trust", config.lars_trust},
      {"momentum", config.momentum},
      {"nesterov", config.nesterov},
      {"wd", config.wd},
      {"no_decay_norm_bias", config.no_decay_norm_bias},
      {"label_smoothing", config.label_smoothing},
      {"checkpoint_format", config.checkpoint_format},
      {"checkpoint_minutes", config.checkpoint_minutes},
      {"keep_checkpoints", config.keep_checkpoints},
      {"time_limit", config.time_limit},
      {"log_dir", config.log_dir},
  };
}

Settings eval_settings(const Config& config) {
  return {
      {"weights", config.weights},         {"classes", config.classes},
      {"val_dir", config.val_dir},         {"val_batch_size", config.val_batch_size},
      {"predictions", config.predictions},
  };
}

}  // namespace

Settings settings_of(const Config& config) {
  Settings settings = common_settings(config);
  if (config.command == "eval") {
    settings.merge(eval_settings(config));
  } else {
    settings.merge(step_settings(config));
    settings.merge(config.command == "train" ? train_settings(config) : bench_settings(config));
  }
  return settings;
}

std::string describe_shared_settings(const Config& config) {
  Settings settings = settings_of(config);
  // These fit a rank to its node, or only rank 0 acts on them.
  for (const char* name : {"threads", "num_workers", "io_threads", "memory_limit_mb", "root_dir",
                           "results_dir", "record", "log_dir", "checkpoint_format", "save_weights"}) {
    settings.erase(name);
  }
  // Only rank 0 writes these, but all ranks send it their part.
  for (const auto& [name, path] :
       {std::pair{"timeline_filename", config.timeline_filename}, {"predictions", config.predictions}}) {
    if (!path.empty()) settings[name] = "FILE";
  }
  if (config.autotune && !config.fusion_threshold_is_given)
    settings["fusion_threshold_mb"] = "left to --autotune";
  std::string text = fmt::format("trainer {}\n", config.command);
  for (const auto& [name, value] : settings) text += fmt::format("{} {}\n", flag_of(name), to_text(value));
  return text;
}

std::string to_text(const Setting& setting) {
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, setting);
}

std::string flag_of(std::string setting_name) {
  std::ranges::replace(setting_name, '_', '-');
  return "--" + setting_name;
}

}  // namespace trainer
