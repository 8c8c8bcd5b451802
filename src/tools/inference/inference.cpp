#include <fmt/format.h>

#include <set>

#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "tools/inference/confusion_matrix.hpp"
#include "tools/inference/predictions.hpp"
#include "tools/tools.hpp"
#include "train/validation.hpp"
#include "weights/weights_file.hpp"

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

void require_usable_card(const Config& config, const ModelCard& card) {
  const EvaluationOptions& options = config.evaluation;
  if (scores_holdout(config) && !card.seen.holdout) {
    throw InputError(fmt::format(
        "{} was not trained with --val-fraction, so no part of --train-dir is held out; give --val-dir",
        options.weights()));
  }
  if (options.top_k() > card.num_classes) {
    throw InputError(fmt::format("--top-k is {}, but {} has only {} classes; lower it", options.top_k(),
                                 options.weights(), card.num_classes));
  }
}

void write_predictions(const Resources& resources, const HeadClasses& head,
                       const std::vector<Prediction>& predictions) {
  const Config& config = resources.spec;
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
  const auto& [images, seconds, loss, top1, top5] = record.evaluation.value();
  print_line(fmt::format(
      "{} images  {:.1f} s  {}", images, seconds,
      loss ? fmt::format("loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", *loss, 100 * *top1, 100 * *top5)
           : "without labels"));
}

void run_weights(Session& session, const HeadClasses& head) {
  Resources& resources = session.resources();
  const OutputOptions& output = resources.spec.output;
  PredictionCollector collector(session.replica().plan().card.num_classes, resources.spec.evaluation.top_k());
  const bool predicts = !output.predictions().empty() || !output.confusion_matrix().empty();
  const LogitsListener listener =
      predicts ? std::bind_front(&PredictionCollector::add, &collector) : LogitsListener();

  Recorder& recorder = session.recorder();
  recorder.start_timing();
  const Stopwatch stopwatch;
  const ValidationResult result = validate(session, [] { return false; }, listener).value();
  EvaluationSummary summary{static_cast<long>(result.score.images), stopwatch.seconds()};
  if (resources.data.validation.value().index().has_labels())
    std::tie(summary.loss, summary.top1, summary.top5, std::ignore) = means_of(result.score);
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

  Resources resources(flags, job, {card, head, {flags.evaluation.weights(), card.classes, card.seen}});
  run_guarded(job, [&] {
    const RunPlan plan = plan_run(resources, resources.card, {.ranks = job.ranks.size()});
    std::vector<float> weights;
    resources.watchdog.begin({"reading the weights"});
    on_root(job.ranks, [&] {
      weights = file->load(plan.network());
      file.reset();
    });
    Session session(resources, plan);
    session.recorder().run([&] {
      session.replica().broadcast(Buffer::weights, std::move(weights));
      run_weights(session, head);
    });
  });
  return ExitCode::done;
}

}  // namespace trainer
