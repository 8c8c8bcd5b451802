#pragma once

#include <string>
#include <vector>

#include "telemetry/record.hpp"

namespace trainer {

/// What the user asked for, a field for each flag; docs/usage.md explains them. Zero or empty stands for
/// "choose for me" where the default depends on the job.
struct Config {
  std::string command = "train";

  std::string train_dir;
  std::string val_dir;
  int image_size = 224;
  std::string augment = "standard";
  int num_workers = 4;
  int io_threads = -1;  ///< Negative for as many as suit the job
  bool skip_bad_images = false;
  bool node_local_storage = false;
  std::string root_dir;

  std::string model = "resnet50";
  std::string stem = "standard";
  int num_classes = 0;
  bool zero_init_residual = false;
  std::string init_weights;
  std::string save_weights;

  int epochs = 90;
  int batch_size = 32;
  int global_batch_size = 0;
  int val_batch_size = 32;
  int batches_per_allreduce = 1;
  long seed = 42;
  double target_accuracy = 0;

  double base_lr = 0.0125;
  double lr = 0;
  double warmup_epochs = 5;
  double warmup_start = -1;  ///< Negative for 1 / ranks
  std::string lr_schedule = "step";
  std::vector<int> lr_steps{30, 60, 80};
  double lr_gamma = 0.1;

  std::string optimizer = "sgd";
  double lars_trust = 0.001;
  double momentum = 0.9;
  bool nesterov = false;
  double wd = 5e-5;
  bool no_decay_norm_bias = false;
  double label_smoothing = 0;

  std::string backend = "auto";
  int threads = 0;
  std::string precision;
  bool mixed_precision = false;
  std::string conv_algorithm = "auto";
  bool autotune = false;
  long memory_limit_mb = 0;

  double fusion_threshold_mb = 16;
  bool fusion_threshold_is_given = false;  ///< Then --autotune leaves it alone
  bool fp16_allreduce = false;
  bool bf16_allreduce = false;
  bool use_adasum = false;
  double gradient_predivide_factor = 1;
  std::string allreduce_algorithm = "auto";
  bool sync_batch_norm = false;
  int average_every = 0;
  std::string timeline_filename;

  std::string checkpoint_format;
  double checkpoint_minutes = 5;
  int keep_checkpoints = 0;
  double time_limit = 0;  ///< Seconds
  double stall_timeout = 600;

  std::string log_dir = "./logs";
  std::string results_dir;
  std::string record;
  bool dry_run = false;

  std::string weights;
  std::string classes;
  std::string predictions;

  int num_warmup_batches = 10;
  int num_batches_per_iter = 10;
  int num_iters = 10;

  bool has_auto_batch() const { return batch_size == 0 && global_batch_size == 0; }
};

/// The fields that the command has, by name.
Settings settings_of(const Config& config);

/// A line "--flag value" for each setting that all ranks must share.
std::string describe_shared_settings(const Config& config);

/// The flag's value as a user would type it.
std::string to_text(const Setting& setting);
std::string flag_of(std::string setting_name);

}  // namespace trainer
