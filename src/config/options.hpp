// Every option of the commands that run on ranks, in a struct for each concern. A declaration gives
// the flag, its syntax and default, the commands that take it, its effect, and a help text that reads alone.
// Config holds these structs, and --help lists them in its order.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/choices.hpp"
#include "config/curve_labels.hpp"
#include "config/option.hpp"
#include "config/syntax.hpp"
#include "model/precision.hpp"
#include "model/preprocessing.hpp"
#include "model/resnet.hpp"

namespace trainer {

namespace commands {
using enum Command;
/// The commands that run training steps.
inline constexpr Command stepping = train | bench;
/// The commands that run saved weights.
inline constexpr Command inference = eval | predict;
/// The commands that load images and run the network on them.
inline constexpr Command loading = stepping | inference;
inline constexpr Command with_model = loading | allreduce | doctor | screen;
/// The commands that write a run record.
inline constexpr Command recording = loading | allreduce | screen | io;
inline constexpr Command all = recording | doctor;
/// `accept` runs these, and passes their options on.
inline constexpr Command accepting = accept | doctor | screen | allreduce | io;
}  // namespace commands

// A table reads best with one shape for all rows: the flag and its syntax, then who takes it and its effect.
// clang-format off

struct DataOptions {
  static constexpr const char* title = "Data";

  Option<std::string> train_dir{"--train-dir", syntax::path("PATH", PathUse::input_split),
      commands::stepping | Command::eval | Command::doctor | Command::io, Effect::speed(label::own_column),
      "Training images: a folder for each class, or a pack"};
  Option<std::string> val_dir{"--val-dir", syntax::path("PATH", PathUse::input_split),
      Command::train | Command::eval, Effect::shared(),
      "Validation images: a folder for each class, or a pack"};
  Option<std::string> val_labels{"--val-labels", syntax::path("FILE", PathUse::input_file),
      Command::train | Command::eval, Effect::shared(),
      "A list of names and labels, for a --val-dir without class folders"};
  Option<std::string> label_column{"--label-column", syntax::text("NAME"),
      Command::train | Command::eval, Effect::shared(),
      "The column of --val-labels that holds the class"};
  Option<double> val_fraction{"--val-fraction", syntax::share(0),
      Command::train, Effect::result(),
      "Share of each class to hold out of --train-dir for validation, as 0.2 or 20%"};
  Option<std::string> images{"--images", syntax::path("PATH", PathUse::input_split),
      Command::predict, Effect::shared(),
      "Images to label: a folder, with any folders in it, or a pack, or one image"};
  Option<bool> balance_classes{"--balance-classes", syntax::toggle(),
      Command::train, Effect::result(),
      "Draw each class equally often, however many images it has"};
  Option<int> image_size{"--image-size", syntax::number(224, {8, 4096}),
      commands::loading | Command::doctor | Command::io | Command::screen,
      Effect::result_and_speed(label::own_column),
      "Side of the network's input, in pixels"};
  Option<Augment> augment{"--augment", syntax::choice(Augment::standard),
      commands::loading | Command::io, Effect::result_and_speed(label::augmentation),
      "standard crops and flips at random, pad-crop shifts and flips, and none only resizes"};
  Option<std::optional<int>> num_workers{"--num-workers", syntax::optional_number<int>({0, 4096}),
      commands::loading | Command::io, Effect::local(),
      "Most threads on a rank that decode images [one a core on GPUs; one for 16 on CPUs]"};
  Option<std::optional<int>> io_threads{"--io-threads", syntax::optional_number<int>({0, 4096}),
      commands::loading | Command::io, Effect::local(),
      "Reads that a rank keeps under way [32, or 64 on GPUs; no fewer than --num-workers]"};
  Option<bool> skip_bad_images{"--skip-bad-images", syntax::toggle(),
      commands::loading | Command::io, Effect::shared(),
      "Count images that cannot be decoded, and go on"};
  Option<bool> node_local_storage{"--node-local-storage", syntax::toggle(),
      commands::loading | Command::io, Effect::speed(label::fixed<"node-local data">.only_on_real_data()),
      "Copy the data to each node's --root-dir first"};
  Option<std::string> root_dir{"--root-dir", syntax::path("DIR", PathUse::output_folder),
      commands::loading | Command::io, Effect::local(),
      "A node's own disk, for --node-local-storage [$TMPDIR, else /tmp]"};
};

struct PixelOptions {
  static constexpr const char* title = "Pixels";

  Option<Decode> decode{"--decode", syntax::choice(Decode::displayed),
      commands::loading | Command::io, Effect::result(),
      "displayed is the picture that a viewer shows, and pillow is torchvision's; weights may state it"};
  Option<std::optional<GreyRange>> grey_range{"--grey-range", syntax::rising_pair(),
      commands::loading | Command::io, Effect::result(),
      "The values of black and white in grey images of more than 8 bits [the weights', else the images']"};
  Option<PerChannel> mean{"--mean", syntax::per_channel(Preprocessing().mean, {0, 1}),
      commands::loading, Effect::result(),
      "What is subtracted from the pixels; weights may state it"};
  Option<PerChannel> deviation{"--std", syntax::per_channel(Preprocessing().deviation, {0.001, 1}),
      commands::loading, Effect::result(),
      "What the pixels are then divided by; weights may state it"};
  Option<Interpolation> interpolation{"--interpolation", syntax::choice(Preprocessing().interpolation),
      commands::loading, Effect::result(),
      "The filter that resizes images; weights may state it"};
};

/// These are named and defined as in torchvision's references.
struct AugmentationOptions {
  static constexpr const char* title = "Augmentation";

  Option<double> crop_scale{"--crop-scale", syntax::number(0.08, {0.001, 1}),
      commands::stepping | Command::io, Effect::result(),
      "Smallest share of an image's area that a random crop takes"};
  Option<bool> trivial_augment{"--trivial-augment", syntax::toggle(),
      commands::stepping | Command::io,
      Effect::result_and_speed(label::fixed<"TrivialAugment">.only_on_real_data()),
      "Apply one of TrivialAugment's 14 operations to each image"};
  Option<double> random_erase{"--random-erase", syntax::number(0.0, {0, 1}),
      Command::train, Effect::result(),
      "Probability that a rectangle of an image is erased"};
  Option<double> mixup{"--mixup", syntax::number(0.0, {0, 1e3}),
      Command::train, Effect::result(),
      "MixUp's alpha, such as 0.2; 0 blends no images"};
  Option<double> cutmix{"--cutmix", syntax::number(0.0, {0, 1e3}),
      Command::train, Effect::result(),
      "CutMix's alpha, such as 1; with --mixup, each batch takes one of the two"};
  Option<std::optional<int>> start_image_size{"--start-image-size", syntax::optional_number<int>({8, 4096}),
      Command::train, Effect::result_and_speed(label::with_value<"from {} px">),
      "Train the first half of the epochs at this size, and then grow to --image-size"};
};

/// These decide which epoch is the best, and when a run stops.
struct ValidationOptions {
  static constexpr const char* title = "Validation";

  Option<std::optional<int>> image_size{"--val-image-size", syntax::optional_number<int>({8, 4096}),
      Command::train | commands::inference | Command::doctor, Effect::result(),
      "Side of the network's input in validation, which shrinks while training's does [--image-size]"};
  Option<std::optional<double>> crop{"--val-crop", syntax::optional_number<double>({0.1, 1}),
      Command::train | commands::inference, Effect::result(),
      "Share of the shorter side that the centre crop takes; 1 scores the whole image [0.875 with "
      "--augment standard, else 1]"};
  Option<bool> test_flip{"--test-flip", syntax::toggle(),
      Command::train | commands::inference, Effect::result(),
      "Average the logits of each image and its mirror image"};
};

/// A checkpoint of another model, stem or head is refused, which is why those do not count as results.
struct ModelOptions {
  static constexpr const char* title = "Model";
  static constexpr int random_data_classes = 200;

  Option<std::string> name{"--model", syntax::model_name("resnet50"),
      commands::with_model, Effect::score_and_speed(label::own_column),
      "The network; the tiny ones are for trying a set-up"};
  Option<Stem> stem{"--stem", syntax::choice(Stem::standard),
      commands::with_model, Effect::score_and_speed(label::with_value<"{} stem">),
      "The first layers; small is a 3x3 convolution with no pool, for 64 px images"};
  Option<std::optional<int>> num_classes{"--num-classes", syntax::optional_number<int>({1, 1e6}),
      commands::with_model, Effect::score_and_speed(label::own_column),
      "Outputs of the head [the classes found; 200 on random data]"};
  Option<bool> zero_init_residual{"--zero-init-residual", syntax::toggle(),
      Command::train, Effect::score(),
      "Start the last batch-norm scale of each block at 0"};
  Option<std::string> init_weights{"--init-weights", syntax::path("FILE", PathUse::input_file),
      Command::train, Effect::score(),
      "Fine-tune these weights, in safetensors or as torch.save wrote them; they set --model and --stem"};
  Option<Freeze> freeze{"--freeze", syntax::choice(Freeze::none),
      commands::stepping, Effect::result_and_speed(label::with_value<"frozen {}">),
      "Keep the weights and statistics up to and including this part; backbone trains only the head"};
  Option<std::string> save_weights{"--save-weights", syntax::path("FILE", PathUse::output_file),
      Command::train, Effect::local(),
      "Write the final weights as safetensors that torchvision loads"};
  Option<std::string> save_best{"--save-best", syntax::path("FILE", PathUse::output_file),
      Command::train, Effect::shared(),
      "Keep the weights of the best epoch in this file"};
};

struct TrainingOptions {
  static constexpr const char* title = "Training";

  Option<BatchSize> batch_size{"--batch-size", syntax::batch_size(32),
      commands::stepping | Command::doctor | Command::io | Command::screen,
      Effect::result_and_speed(label::own_column),
      "Images in each rank's batch; auto takes the most that fit", Cancels{"--global-batch-size"}};
  Option<std::optional<int>> global_batch_size{"--global-batch-size", syntax::optional_number<int>({1, 1e9}),
      commands::stepping | Command::doctor, Effect::result_and_speed(label::own_column),
      "Images in a step over all ranks, which sets --batch-size"};
  Option<int> batches_per_allreduce{"--batches-per-allreduce", syntax::number(1, {1, 1e4}),
      commands::stepping | Command::doctor,
      Effect::result_and_speed(label::with_value<"{} batches per allreduce">),
      "Batches whose gradients a rank accumulates in a step"};
  Option<int> val_batch_size{"--val-batch-size", syntax::number(32, {1, 1e6}),
      Command::train | commands::inference | Command::doctor, Effect::shared(),
      "Images in each rank's validation batch"};
  Option<long> seed{"--seed", syntax::number(42L, {0, 1e15}),
      commands::stepping | Command::io | Command::screen, Effect::result(),
      "Seed of the first weights, the order of images and their crops"};
  Option<int> epochs{"--epochs", syntax::number(90, {1, 1e5}),
      Command::train, Effect::score(),
      "Passes over the training images"};
  Option<std::optional<double>> target_accuracy{"--target-accuracy", syntax::accuracy(),
      Command::train, Effect::shared(),
      "Stop at this validation top-1, as 0.6 or 60%, and record the time to it"};
  Option<std::optional<int>> patience{"--patience", syntax::optional_number<int>({1, 1e5}),
      Command::train, Effect::score(),
      "Stop after this many epochs without a better one"};
  Option<BestBy> best_by{"--best-by", syntax::choice(BestBy::top1),
      Command::train, Effect::score(),
      "What makes an epoch the best: its validation top-1, or the mean of that over the classes"};
  Option<bool> dry_run{"--dry-run", syntax::toggle(),
      commands::stepping, Effect::shared(),
      "Print the plan, its memory and its steps, and write nothing"};
};

struct BenchmarkOptions {
  static constexpr const char* title = "Timing";

  Option<int> warmup_steps{"--num-warmup-batches", syntax::number(10, {0, 1e6}),
      Command::bench, Effect::shared(),
      "Steps before the timing starts"};
  Option<int> steps_per_iteration{"--num-batches-per-iter", syntax::number(10, {1, 1e6}),
      Command::bench | Command::screen, Effect::shared(),
      "Steps in each timed iteration"};
  Option<int> iterations{"--num-iters", syntax::number(10, {1, 1e6}),
      Command::bench | Command::allreduce, Effect::shared(),
      "Timed iterations, which follow a warm-up"};
  Option<std::optional<double>> duration{"--duration", syntax::time_limit(),
      Command::screen | Command::io, Effect::shared(),
      "How long to measure, written as for sbatch --time or like 90s [10s]"};
  Option<bool> message_sizes{"--message-sizes", syntax::toggle(),
      Command::allreduce, Effect::shared(),
      "Also time sums from 1 KiB to 256 MiB"};
  Option<bool> local_links{"--local-links", syntax::toggle(),
      Command::allreduce, Effect::shared(),
      "Also time the link between every two ranks or GPUs of a node"};
  Option<bool> whole_set{"--whole-set", syntax::toggle(),
      Command::io, Effect::speed(label::fixed<"the whole set on each rank">),
      "Let each rank read all images in an order of its own, where its share is too few to time"};

  double seconds() const { return duration().value(); }
};

struct ScheduleOptions {
  static constexpr const char* title = "Learning rate";

  Option<double> base_lr{"--base-lr", syntax::number(0.0125, {0, 1e30}),
      Command::train, Effect::result(),
      "Peak learning rate for each batch in a step, over all ranks", Cancels{"--lr"}};
  Option<std::optional<double>> lr{"--lr", syntax::optional_number<double>({1e-12, 1e30}),
      Command::train, Effect::result(),
      "Peak learning rate on any number of ranks, instead of --base-lr"};
  Option<double> head_factor{"--head-lr-factor", syntax::number(1.0, {1e-6, 1e6}),
      Command::train, Effect::result(),
      "The classifier's learning rate, as a multiple of the other layers'"};
  Option<double> warmup_epochs{"--warmup-epochs", syntax::number(5.0, {0, 1e5}),
      Command::train, Effect::result(),
      "Epochs over which the learning rate rises to its peak; a default takes at most half of a short decay"};
  Option<std::optional<double>> warmup_start{"--warmup-start", syntax::optional_number<double>({0, 1}),
      Command::train, Effect::result(),
      "Share of the peak learning rate at which warm-up starts [1/ranks]"};
  Option<LrSchedule> decay{"--lr-schedule", syntax::choice(LrSchedule::step),
      Command::train, Effect::result(),
      "Learning-rate decay after warm-up"};
  Option<std::vector<int>> milestones{"--lr-steps", syntax::epoch_list({30, 60, 80}),
      Command::train, Effect::result(),
      "Epochs after which the step schedule cuts the learning rate; '' for none"};
  Option<double> gamma{"--lr-gamma", syntax::number(0.1, {0, 1}),
      Command::train, Effect::result(),
      "Factor by which the step schedule cuts the learning rate"};
  Option<double> power{"--lr-power", syntax::number(2.0, {1e-3, 100}),
      Command::train, Effect::result(),
      "Power of the poly schedule; 1 falls in a straight line"};
};

struct OptimizerOptions {
  static constexpr const char* title = "Optimiser";

  Option<OptimizerKind> kind{"--optimizer", syntax::choice(OptimizerKind::sgd),
      Command::train, Effect::result_and_speed(label::optimizer),
      "The optimiser; LARS is for batches of thousands, and Muon needs the fewest epochs"};
  Option<double> lars_trust{"--lars-trust", syntax::number(0.001, {1e-9, 1e3}),
      Command::train, Effect::result(),
      "LARS's trust coefficient"};
  Option<double> momentum{"--momentum", syntax::number(0.9, {0, 1}),
      Command::train, Effect::result(),
      "Momentum of SGD, LARS and Muon, and AdamW's beta1"};
  Option<bool> nesterov{"--nesterov", syntax::toggle(),
      Command::train, Effect::result(),
      "Use Nesterov momentum"};
  Option<double> weight_decay{"--wd", syntax::number(5e-5, {0, 1e3}),
      Command::train, Effect::result(),
      "Weight decay"};
  Option<bool> no_decay_norm_bias{"--no-decay-norm-bias", syntax::toggle(),
      Command::train, Effect::result(),
      "Apply no weight decay to batch norm and biases"};
  Option<double> label_smoothing{"--label-smoothing", syntax::number(0.0, {0, 1}),
      Command::train, Effect::result(),
      "Share of the target that is spread over all classes"};
  Option<double> clip_grad_norm{"--clip-grad-norm", syntax::number(0.0, {0, 1e30}),
      Command::train, Effect::result(),
      "Scale a step's gradient down to this norm if it is larger; 0 never does"};
  Option<double> ema{"--ema", syntax::share(0),
      Command::train, Effect::result(),
      "Validate and save a moving average of the weights, whose decay a step rises to this, such as 0.999"};
};

struct DeviceOptions {
  static constexpr const char* title = "Device";

  Option<BackendKind> backend{"--backend", syntax::choice(BackendKind::automatic),
      commands::all, Effect::score_and_speed(label::own_column),
      "CPUs with MPI, or GPUs with NCCL; auto takes a GPU if there is one"};
  Option<std::optional<int>> threads{"--threads", syntax::optional_number<int>({1, 4096}),
      commands::loading | Command::doctor | Command::io | Command::screen, Effect::local(),
      "OpenMP threads on each rank [its share of the cores]"};
  Option<std::optional<Precision>> precision{"--precision", syntax::optional(syntax::choice(Precision::fp32)),
      commands::loading | Command::doctor | Command::screen, Effect::result_and_speed(label::own_column),
      "Number format; CPUs take fp32, and bf16 if they have it [fp32; tf32 on GPUs]",
      Cancels{"--mixed-precision"}};
  /// It acts through the precision that it chooses, which is what records and checkpoints compare.
  Option<bool> mixed_precision{"--mixed-precision", syntax::toggle(),
      commands::loading | Command::doctor | Command::screen, Effect::shared(),
      "Compute in the device's best 16-bit format", Cancels{"--precision"}};
  Option<bool> gpu_mixed_precision{"--gpu-mixed-precision", syntax::toggle(),
      commands::loading | Command::doctor | Command::screen, Effect::shared(),
      "--mixed-precision on GPUs alone, for a recipe that runs anywhere; --precision overrides it"};
  Option<bool> prefer_mixed_precision{"--prefer-mixed-precision", syntax::toggle(),
      commands::loading | Command::doctor | Command::screen, Effect::shared(),
      "--mixed-precision on GPUs and on CPUs that have bf16, else fp32; --precision overrides it"};
  Option<ConvAlgorithm> conv_algorithm{"--conv-algorithm", syntax::choice(ConvAlgorithm::automatic),
      commands::loading | Command::doctor | Command::screen,
      Effect::speed(label::with_value<"{} convolutions">),
      "Convolutions on CPUs: direct is oneDNN's, fused is ours; auto takes oneDNN's with AMX or wide SVE"};
  Option<bool> autotune{"--autotune", syntax::toggle(),
      commands::stepping | Command::doctor, Effect::shared(),
      "Time buckets, allreduce algorithms and cuDNN's plans first; bits may then differ between runs"};
  Option<bool> no_cuda_graphs{"--no-cuda-graphs", syntax::toggle(),
      commands::stepping | Command::doctor, Effect::speed(label::fixed<"no CUDA graphs">),
      "On GPUs, launch the kernels of a step one by one, and on one stream"};
  Option<bool> no_resident_data{"--no-resident-data", syntax::toggle(),
      commands::stepping | Command::doctor,
      Effect::speed(label::fixed<"no resident data">.only_on_real_data()),
      "On GPUs, decode and upload every batch, even if all images would fit in the GPU's memory"};
  Option<std::optional<long>> memory_limit_mb{"--memory-limit-mb", syntax::optional_number<long>({1, 1e9}),
      commands::loading | Command::doctor | Command::screen, Effect::local(),
      "A node's memory to plan within [the job's]"};
  Option<std::optional<double>> peak_tflops{"--peak-tflops", syntax::optional_number<double>({1e-6, 1e9}),
      commands::stepping, Effect::local(),
      "A rank's peak in this precision, for the share of peak [measured on CPUs; known for some GPUs]"};
};

struct CommunicationOptions {
  static constexpr const char* title = "Communication";

  Option<bool> fp16_allreduce{"--fp16-allreduce", syntax::toggle(),
      commands::stepping | Command::allreduce, Effect::result_and_speed(label::fixed<"fp16 allreduce">),
      "Send gradients in fp16, scaled so that they fit"};
  Option<bool> bf16_allreduce{"--bf16-allreduce", syntax::toggle(),
      commands::stepping | Command::allreduce, Effect::result_and_speed(label::fixed<"bf16 allreduce">),
      "Send gradients in bf16"};
  Option<bool> use_adasum{"--use-adasum", syntax::toggle(),
      commands::stepping, Effect::result_and_speed(label::fixed<"Adasum">),
      "Merge gradients with Adasum, at the learning rate of one rank"};
  Option<double> predivide_factor{"--gradient-predivide-factor", syntax::number(1.0, {1e-6, 1e6}),
      commands::stepping, Effect::result_and_speed(label::fixed<"predivided">),
      "Divide gradients by this before their sum, and by the rest of the ranks' number after it"};
  Option<bool> sync_batch_norm{"--sync-batch-norm", syntax::toggle(),
      commands::stepping, Effect::result_and_speed(label::fixed<"synchronised batch norm">),
      "Normalise with the batch statistics of all ranks"};
  Option<int> average_every{"--average-every", syntax::number(0, {0, 1e9}),
      commands::stepping, Effect::result_and_speed(label::averaging),
      "Train alone for N steps, then average the models; 0 sums gradients instead"};
  Option<double> outer_momentum{"--outer-momentum", syntax::number(0.0, {0, 0.99}),
      commands::stepping, Effect::result_and_speed(label::with_value<"outer momentum {}">),
      "With --average-every, send the weights' change in bf16, and apply it with this Nesterov momentum"};
  Option<AllreduceAlgorithm> algorithm{"--allreduce-algorithm", syntax::choice(AllreduceAlgorithm::automatic),
      commands::stepping | Command::allreduce,
      Effect::speed(label::with_value<"{} allreduce">.unless_autotuned()),
      "Sum within nodes and then across them, or with MPI's or NCCL's own allreduce"};
  Option<double> fusion_threshold_mb{"--fusion-threshold-mb", syntax::number(16.0, {0, 4096}),
      commands::stepping | Command::allreduce,
      Effect::speed(label::with_value<"buckets of {} MB">.unless_autotuned()),
      "Size of a bucket of gradients"};
  Option<double> stall_timeout{"--stall-timeout", syntax::number(600.0, {0, 1e9}),
      commands::all, Effect::shared(),
      "Seconds without progress after which the job ends; 0 never ends it"};
};

struct CheckpointOptions {
  static constexpr const char* title = "Checkpoints";

  Option<std::string> format{"--checkpoint-format", syntax::path("PATH", PathUse::other),
      Command::train, Effect::local(),
      "Checkpoints' path, with {epoch} in it [./checkpoint-{epoch}.safetensors; under SLURM in checkpoints/JOB_ID/]"};
  Option<double> minutes{"--checkpoint-minutes", syntax::number(5.0, {0, 1e6}),
      Command::train, Effect::shared(),
      "Minutes between checkpoints within an epoch; 0 saves only after each epoch"};
  Option<std::optional<int>> keep{"--keep-checkpoints", syntax::optional_number<int>({1, 1e5}),
      Command::train, Effect::shared(),
      "Keep only the checkpoints of the last N epochs [all]"};
  Option<std::optional<double>> time_limit{"--time-limit", syntax::time_limit(),
      Command::train, Effect::shared(),
      "Save and exit 75 within this time, written as for sbatch --time or like 90s [the job's end]"};
  Option<bool> allow_changes{"--allow-changes", syntax::toggle(),
      Command::train, Effect::shared(),
      "Resume although the settings or the data differ from the checkpoint's"};
};

struct EvaluationOptions {
  static constexpr const char* title = "Weights";

  Option<std::string> weights{"--weights", syntax::path("FILE", PathUse::input_file),
      commands::inference, Effect::shared(),
      "Weights or a checkpoint, in safetensors or as torch.save wrote them"};
  Option<std::string> classes{"--classes", syntax::path("FILE", PathUse::input_file),
      commands::inference, Effect::shared(),
      "The head's classes, a line for each that starts with its folder's name [those that the weights name]"};
  Option<int> top_k{"--top-k", syntax::number(1, {1, 1000}),
      Command::predict, Effect::shared(),
      "Classes to write for each image, the likeliest first"};
};

struct DoctorOptions {
  static constexpr const char* title = "Checks";

  Option<double> allreduce_mb{"--allreduce-mb", syntax::number(25.0, {1, 4096}),
      Command::doctor, Effect::shared(),
      "Size of the allreduce that checks the network"};
};

struct ScreenOptions {
  static constexpr const char* title = "Verdicts";

  Option<double> tolerance{"--tolerance", syntax::share(0.1),
      Command::screen, Effect::shared(),
      "How much slower than its peers or the baseline a node may compute, as 10% or 0.1"};
  Option<double> link_tolerance{"--link-tolerance", syntax::share(0.4),
      Command::screen, Effect::shared(),
      "How much slower than its peers' or the baseline's a node's link may be"};
  Option<double> link_mb{"--link-mb", syntax::number(16.0, {0, 1024}),
      Command::screen, Effect::speed(label::own_column),
      "What each rank swaps with its partner at a time; 0 tests no links"};
  Option<std::string> baseline{"--baseline", syntax::path("PATH", PathUse::input_file),
      Command::screen, Effect::shared(),
      "An earlier screen's record, or a folder with some, whose medians the nodes must reach too"};
  Option<std::optional<double>> compute_floor{"--compute-floor", syntax::optional(syntax::share(0)),
      Command::screen, Effect::shared(),
      "Least share of its peak at which a rank trains [25% on CPUs, 5% on GPUs; 0 for small work]"};
  Option<double> link_floor{"--link-floor", syntax::share(0.3),
      Command::screen, Effect::shared(),
      "Least share of its fastest port's nominal rate that a node's link carries"};
  Option<double> memory_floor{"--memory-floor", syntax::number(0.0, {0, 1e6}),
      Command::screen, Effect::shared(),
      "Least GB/s of a node's memory"};
  Option<double> loader_floor{"--loader-floor", syntax::number(0.9, {0, 1e3}),
      Command::accept, Effect::shared(),
      "Least speed of a node's loader, as a multiple of the speed at which the node trains"};
  Option<double> checkpoint_floor{"--checkpoint-floor", syntax::number(10.0, {0, 1e6}),
      Command::accept, Effect::shared(),
      "Least MB/s at which a checkpoint is written"};
  Option<double> gpu_link_floor{"--gpu-link-floor", syntax::number(2.0, {0, 1e6}),
      Command::accept, Effect::shared(),
      "Least GB/s between any two GPUs of a node"};
  Option<std::string> absent{"--absent", syntax::text("HOSTS"),
      Command::screen, Effect::shared(),
      "Hosts that crashed or did not start the program, separated by commas; they count as hung"};
};

struct OutputOptions {
  static constexpr const char* title = "Output";

  Option<std::string> name{"--name", syntax::text("TEXT"),
      commands::recording, Effect::local(),
      "The run's name in its record, in trainer status and in reports"};
  Option<std::string> results_dir{"--results-dir", syntax::path("DIR", PathUse::output_folder),
      commands::recording, Effect::local(),
      "Folder for the run record [$TRAINER_RESULTS_DIR, else results]", Cancels{"--record"}};
  Option<std::string> record{"--record", syntax::path("FILE", PathUse::output_file),
      commands::recording, Effect::local(),
      "Exact path of the run record, instead of --results-dir"};
  Option<std::string> log_dir{"--log-dir", syntax::path("DIR", PathUse::output_folder, "./logs"),
      Command::train, Effect::local(),
      "Folder for TensorBoard's events; '' for none"};
  Option<std::string> timeline{"--timeline-filename", syntax::path("FILE", PathUse::output_file),
      commands::stepping, Effect::shared(),
      "Write a trace of all ranks' first steps, for Perfetto"};
  Option<std::string> mllog{"--mllog", syntax::path("FILE", PathUse::output_file),
      Command::train, Effect::shared(),
      "Write MLPerf Training's log of the run, for the open division"};
  Option<std::string> predictions{"--predictions", syntax::path("FILE", PathUse::output_file),
      commands::inference, Effect::shared(),
      "Write each image's prediction as CSV; - is standard output"};
  Option<std::string> features{"--features", syntax::path("FILE", PathUse::output_file),
      commands::inference, Effect::shared(),
      "Write each image's pooled features in fp32, as NumPy's .npy"};
  Option<std::string> confusion_matrix{"--confusion-matrix", syntax::path("FILE", PathUse::output_file),
      Command::eval, Effect::shared(),
      "Print each class's precision, recall and F1, and write the confusion matrix as CSV"};
  Option<int> mistakes{"--mistakes", syntax::number(0, {0, 500}),
      Command::eval, Effect::shared(),
      "Put this many of the worst mistakes in the record, with their pictures, for scaling-report"};
};

// clang-format on

}  // namespace trainer
