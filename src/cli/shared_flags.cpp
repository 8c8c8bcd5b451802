#include "cli/shared_flags.hpp"

#include <fmt/format.h>

#include "model/resnet.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

int parse_batch_size(const std::string& text) {
  if (text == "auto") return 0;
  if (const std::optional<int> size = parse_number<int>(text, 1, 1e6)) return *size;
  throw InputError(
      fmt::format("--batch-size cannot be '{}'; give a whole number from 1 to 1000000, or auto", text));
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const ResNet& model : known_models()) names.push_back(model.name);
  return names;
}

void add_config_flag(Flags& flags) {
  std::vector<std::string> of_training;
  for (const auto& [name, value] : settings_of({.command = "train"})) of_training.push_back(flag_of(name));
  flags.config_file(std::move(of_training));
}

void add_data_flags(Flags& flags, Config& config) {
  add_config_flag(flags);
  flags.toggle("--dry-run", config.dry_run, "Print the plan, its memory and its steps, and write nothing");
  flags.group("Data");
  flags.text("--train-dir", config.train_dir, "PATH", "Training images: a folder for each class, or a pack");
  flags.number("--image-size", config.image_size, 8, 4096, "The network's input, in pixels");
  flags.choice("--augment", config.augment, {"standard", "none"}, "Random crops and flips, or only a resize");
  add_loader_flags(flags, config);
}

void add_loader_flags(Flags& flags, Config& config) {
  flags.number("--num-workers", config.num_workers, 0, 4096,
               "At most this many threads a rank decode images");
  flags.number("--io-threads", config.io_threads, 0, 4096,
               "Reads that a rank keeps under way [32, or 64 on GPUs; no fewer than --num-workers]");
  flags.toggle("--skip-bad-images", config.skip_bad_images, "Count images that cannot be decoded, and go on");
  flags.toggle("--node-local-storage", config.node_local_storage,
               "Copy the data to each node's --root-dir first");
  flags.text("--root-dir", config.root_dir, "DIR", "A node's own disk [$TMPDIR, else /tmp]");
}

void add_model_flags(Flags& flags, Config& config) {
  flags.group("Model");
  flags.choice("--model", config.model, model_names(), "The network; the tiny ones are for trying a set-up");
  flags.choice("--stem", config.stem, {"standard", "small"}, "small is 3x3 with no pool, for 64 px images");
  flags.number("--num-classes", config.num_classes, 1, 1e6,
               "Size of the head [the classes found; 200 on random data]");
}

void add_batch_flags(Flags& flags, Config& config) {
  flags.group("Training");
  flags.value(
      "--batch-size", [&config](const std::string& text) { config.batch_size = parse_batch_size(text); },
      "N|auto", std::to_string(config.batch_size), "Images in each rank's batch; auto: the most that fit");
  flags.then([&config] { config.global_batch_size = 0; });
  flags.number("--global-batch-size", config.global_batch_size, 1, 1e9,
               "Sets the batch from a step's total instead");
  flags.number("--batches-per-allreduce", config.batches_per_allreduce, 1, 1e4,
               "Batches that a rank accumulates");
  if (config.command == "doctor") return;
  flags.number("--seed", config.seed, 0, 1e15, "For the weights, the order of images and their crops");
}

void add_device_flags(Flags& flags, Config& config) {
  flags.group("Device");
  flags.choice("--backend", config.backend, {"auto", "cpu", "cuda"}, "auto takes a GPU if there is one");
  const auto leave_gpus = [&config] {
    config.backend = "cpu";
    config.autotune = false;  // So that a GPU jobscript with --no-cuda repeats to the bit.
  };
  flags.action("--no-cuda", leave_gpus, "--backend cpu, which also cancels an earlier --autotune");
  flags.number("--threads", config.threads, 1, 4096, "OpenMP threads a rank [its share of the cores]");
  flags.choice("--precision", config.precision, {"fp32", "tf32", "bf16", "fp16"},
               "CPUs take fp32, and bf16 if they have it [fp32; tf32 on GPUs]");
  flags.then([&config] { config.mixed_precision = false; });
  flags.toggle("--mixed-precision", config.mixed_precision, "The device's best 16-bit type");
  flags.then([&config] { config.precision.clear(); });
  flags.choice("--conv-algorithm", config.conv_algorithm, {"auto", "direct"},
               "On CPUs; direct is plain oneDNN");
  if (config.command != "eval") {
    flags.toggle(
        "--autotune", config.autotune,
        "Time buckets, allreduce algorithms and cuDNN's plans first; bits may then differ between runs");
  }
  flags.number("--memory-limit-mb", config.memory_limit_mb, 1, 1e9,
               "A node's memory to plan within [the job's]");
}

void add_output_flags(Flags& flags, Config& config) {
  flags.group("Output");
  flags.text("--results-dir", config.results_dir, "DIR",
             "For the run record [$TRAINER_RESULTS_DIR, else results]");
  flags.then([&config] { config.record.clear(); });
  flags.text("--record", config.record, "FILE", "The record's exact path instead");
}

void complete_shared_flags(Config& config) {
  if (config.results_dir.empty()) config.results_dir = environment("TRAINER_RESULTS_DIR").value_or("results");
  if (config.root_dir.empty()) config.root_dir = environment("TMPDIR").value_or("/tmp");
  check_communication_flags(config);
}

}  // namespace trainer
