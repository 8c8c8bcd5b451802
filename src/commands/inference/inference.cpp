#include "commands/inference/inference.hpp"

#include <fmt/format.h>

#include <set>

#include "checkpoint/weights_file.hpp"
#include "comm/collective.hpp"
#include "commands/inference/confusion_matrix.hpp"
#include "commands/inference/predictions.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "train/validation.hpp"

namespace trainer {
namespace {

std::vector<std::string> read_class_names(const std::string& path, const ModelCard& card) {
  std::vector<std::string> names = read_lines(path);
  while (!names.empty() && names.back().empty()) names.pop_back();
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty() || !seen.insert(name).second) {
      throw InputError(
          fmt::format("{}, line {}: it is empty or repeats a name; --classes needs one folder name for each "
                      "output of the head, in order",
                      path, &name - names.data() + 1));
    }
  }
  const std::size_t expected = card.classes.empty() ? card.num_classes : card.classes.size();
  if (names.size() != expected) {
    throw InputError(
        fmt::format("{} has {} names, but the weights have {} classes; give --classes a line for each", path,
                    names.size(), expected));
  }
  return names;
}

HeadClasses read_head(const EvaluationOptions& options, const WeightsFile& file) {
  const ModelCard& card = file.card();
  file.require_head();
  const auto outputs = static_cast<std::size_t>(card.num_classes);
  if (options.classes().empty()) return {card.classes, outputs, options.weights()};
  return {read_class_names(options.classes(), card), outputs, options.classes(),
          /*may_have_descriptions=*/true};
}

/// Returns whether the images to score are those that the weights' training held out of --train-dir.
bool scores_holdout(const Config& config) {
  return config.command == Command::eval && config.data.val_dir().empty();
}

void require_usable_card(const Config& config, const ModelCard& card) {
  const EvaluationOptions& options = config.evaluation;
  if (scores_holdout(config) && !card.holdout) {
    throw InputError(fmt::format(
        "{} was not trained with --val-fraction, so no part of --train-dir is held out; give --val-dir",
        options.weights()));
  }
  if (options.top_k() > card.num_classes) {
    throw InputError(fmt::format("--top-k is {}, but {} has only {} classes; lower it", options.top_k(),
                                 options.weights(), card.num_classes));
  }
}

/// Collective. Takes what the flags leave open of the model and its input from rank 0's `card`.
Config fill_in_from(const ModelCard& card, Config config, Communicator& ranks) {
  const auto fill_in = [&](AnyOption& option, const Setting& value) {
    fill_in_from_root(ranks, option, to_text(value));
  };
  fill_in(config.model.name, card.model);
  fill_in(config.model.stem, to_setting(card.stem));
  fill_in(config.model.num_classes, card.num_classes);
  fill_in(config.data.image_size, card.image_size);
  fill_in(config.data.augment, to_setting(card.augment));
  if (!config.data.image_size.is_given()) fill_in(config.validation.image_size, card.validation.image_size);
  if (!config.data.augment.is_given()) fill_in(config.validation.crop, card.validation.crop);
  fill_in(config.validation.test_flip, card.validation.flips);
  if (scores_holdout(config)) {
    fill_in(config.data.val_fraction, card.holdout.value_or(Holdout()).fraction);
    fill_in(config.training.seed, card.holdout.value_or(Holdout()).seed);
    config.data.val_dir.set(config.data.train_dir());
  }
  config.data.train_dir.reset();
  return config;
}

void require_same_holdout(const Resources& resources, const ModelCard& trained) {
  if (resources.data.validation.value().fingerprint() == trained.holdout.value().fingerprint) return;
  throw InputError(fmt::format(
      "{} has changed since {} was trained on it, so its held-out images are no longer known; give --val-dir",
      resources.config.data.val_dir(), resources.config.evaluation.weights()));
}

void write_predictions(const Resources& resources, const HeadClasses& head,
                       const std::vector<Prediction>& predictions) {
  const Config& config = resources.config;
  const Dataset& images = resources.data.validation.value();
  if (const std::string& path = config.output.predictions(); !path.empty()) {
    write_file(path, config.command == Command::predict
                         ? named_predictions_csv(predictions, config.evaluation.top_k(), images, head.names)
                         : numbered_predictions_csv(predictions, images));
  }
  if (const std::string& path = config.output.confusion_matrix(); !path.empty()) {
    const ConfusionMatrix matrix(predictions, images);
    write_file(path, matrix.to_csv());
    print_line(matrix.describe_classes() + "Confusion matrix: " + path);
  }
}

void print_evaluation(const Recorder& recorder, const std::string& predictions) {
  const Record& record = recorder.record();
  if (const std::size_t skipped = record.data.value().skipped_images; skipped > 0)
    print_warning(fmt::format("skipped {} bad image(s)", skipped));
  print_line(describe_energy(record.energy));
  if (!predictions.empty()) print_line("Predictions: " + predictions);
  print_line("Record: " + recorder.path().string());
  const auto& [accuracy, seconds, has_labels] = record.evaluation.value();
  const std::string scores = fmt::format("loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", accuracy.loss,
                                         100 * accuracy.top1, 100 * accuracy.top5);
  print_line(fmt::format("{} images  {:.1f} s  {}", accuracy.images, seconds,
                         has_labels ? scores : "without labels"));
}

void run_weights(Session& session, const HeadClasses& head) {
  Resources& resources = session.resources();
  const OutputOptions& output = resources.config.output;
  PredictionCollector collector(session.replica().plan().card.num_classes,
                                resources.config.evaluation.top_k());
  const bool predicts = !output.predictions().empty() || !output.confusion_matrix().empty();
  const LogitsListener listener =
      predicts ? std::bind_front(&PredictionCollector::add, &collector) : LogitsListener();

  Recorder& recorder = session.recorder();
  recorder.start_timing();
  const Stopwatch stopwatch;
  const ValidationResult result = validate(session, [] { return false; }, listener).value();
  const EvaluationSummary summary{accuracy_of(result.score), stopwatch.seconds(),
                                  resources.data.validation.value().index().has_labels()};
  recorder.stop_timing();

  resources.watchdog.begin({"writing the results"});
  const std::vector<Prediction> predictions = collector.gather(resources.job.ranks);
  on_root(resources.job.ranks, [&] { write_predictions(resources, head, predictions); });
  recorder.record().evaluation = summary;
  recorder.record().data.value().skipped_images = result.skipped_images;
  recorder.finish(Status::completed);
  if (resources.job.ranks.is_root()) print_evaluation(recorder, output.predictions());
}

}  // namespace

ExitCode run_inference(const Config& flags, const Job& job) {
  job.signals.restore();
  // Only rank 0 fills these three.
  std::optional<WeightsFile> file;
  ModelCard card;
  HeadClasses head;
  on_root(job.ranks, [&] {
    card = file.emplace(flags.evaluation.weights()).card();
    head = read_head(flags.evaluation, *file);
    require_usable_card(flags, card);
    if (flags.command == Command::predict && head.names.empty())
      print_warning(fmt::format(
          "{} does not name its classes, so they are numbered; name them with --classes", head.source));
  });

  const Config config = fill_in_from(card, flags, job.ranks);
  Resources resources(config, job, head);
  run_guarded(job, [&] {
    const RunPlan plan = plan_run(resources, describe_model(resources), {.ranks = job.ranks.size()});
    std::vector<float> weights;
    resources.watchdog.begin({"reading the weights"});
    on_root(job.ranks, [&] {
      if (scores_holdout(flags)) require_same_holdout(resources, card);
      weights = file->load(plan.network());
      file.reset();
    });
    Session session(resources, plan);
    session.run([&] {
      session.replica().broadcast(Buffer::weights, std::move(weights));
      run_weights(session, head);
    });
  });
  return ExitCode::done;
}

std::map<std::string, std::string> inference_help(std::map<std::string, std::string> own) {
  own.insert(
      {{"--image-size", "Side of the network's input, in pixels [as the weights were validated, else 224]"},
       {"--augment", "standard crops the centre, and the others only resize [as the weights were validated]"},
       {"--val-image-size", "Overrides --image-size, as it does in a training's --config file"},
       {"--val-crop",
        "Share of the shorter side that the centre crop takes; 1 takes the whole image [as the weights were "
        "validated]"},
       {"--test-flip",
        "Average the logits of each image and its mirror image [as the weights were validated]"},
       {"--model", "Refuse weights of any other model"},
       {"--stem", "Refuse weights with any other stem"},
       {"--num-classes", "Refuse weights whose head has any other size"}});
  return own;
}

}  // namespace trainer
