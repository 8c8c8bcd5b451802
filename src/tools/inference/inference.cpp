#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/runtime/tiling.hpp"
#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "tools/inference/confusion_matrix.hpp"
#include "tools/inference/features.hpp"
#include "tools/inference/mistakes.hpp"
#include "tools/inference/predictions.hpp"
#include "tools/tools.hpp"
#include "train/validation.hpp"
#include "weights/class_list.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

HeadClasses read_head(const EvaluationOptions& options, const WeightsFile& file) {
  file.require_head();
  HeadClasses own = file.head_classes();
  if (options.classes().empty()) return own;
  return renamed(own, read_class_list(options.classes(), own.names.empty() ? own.outputs : own.names.size()));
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

/// A partial batch costs as much as a whole one, so CPUs spread the images evenly over the fewest rounds. On
/// a GPU another size could take other algorithms, and an image's result would depend on its company.
int choose_batch_size(const Resources& resources) {
  const Option<int>& option = resources.spec.training.val_batch_size;
  if (resources.device->gpu() != nullptr) return option();
  // Every batch packs the filters anew, so small images come in as many pixels as the default batch has at
  // 224 px.
  constexpr long most_images = 256, most_logits = 1 << 23;
  const long side = resources.card.validation.image_size, usual_side = ValidationInput().image_size;
  const long alike = std::min({option() * usual_side * usual_side / (side * side), most_images,
                               most_logits / resources.card.num_classes});
  const long largest = option.is_given() ? option() : std::max<long>(option(), alike);
  const long share = cpu::ceil_div(std::ssize(resources.data.validation.value()), resources.job.ranks.size());
  return static_cast<int>(cpu::Partition::by_size(share, largest).size);
}

void require_tables_within_limits(const Resources& resources) {
  constexpr std::size_t most_predictions = 100'000'000, most_cells = 1'000'000'000;
  const Config& config = resources.spec;
  const Dataset& images = resources.data.validation.value();
  if (!config.output.predictions().empty() && images.size() * config.evaluation.top_k() > most_predictions) {
    throw InputError(fmt::format(
        "{} images with --top-k {} are past the limit of {} predictions; lower it, or divide the images",
        images.size(), config.evaluation.top_k(), most_predictions));
  }
  if (config.output.confusion_matrix().empty()) return;
  const std::vector<std::size_t> counts = images.index().images_per_class();
  const std::size_t rows = counts.size() - std::ranges::count(counts, 0U);
  if (rows * std::min<std::size_t>(resources.card.num_classes, rows + images.size()) > most_cells) {
    throw InputError(fmt::format(
        "a confusion matrix of {} classes is past the limit of {} cells; give --predictions instead", rows,
        most_cells));
  }
}

void write_predictions(const Resources& resources, const HeadClasses& head,
                       const std::vector<Prediction>& predictions, TableOutput& table) {
  const Config& config = resources.spec;
  const Dataset& images = resources.data.validation.value();
  if (config.output.predictions().empty()) return;
  table.write([&](const LineSink& sink) {
    if (config.command == Command::predict)
      return write_named_predictions(predictions, config.evaluation.top_k(), images, head.names, sink);
    write_numbered_predictions(predictions, images,
                               images.index().has_labels() ? images.classes() : head.names, sink);
  });
}

void analyse_errors(Session& session, const std::vector<Prediction>& predictions,
                    EvaluationSummary& summary) {
  const OutputOptions& output = session.resources().spec.output;
  const Dataset& images = session.resources().data.validation.value();
  const ConfusionMatrix matrix(predictions, images);
  summary.classes = matrix.scores();
  print_line(describe_scores(summary.classes, summary.class_mean.value()));
  if (const std::string& path = output.confusion_matrix(); !path.empty()) {
    TableOutput(path).write([&](const LineSink& sink) { matrix.write_csv(sink); });
    print_line("Confusion matrix: " + path);
  }
  summary.mistakes =
      worst_mistakes(predictions, output.mistakes(), images, session.replica().plan().validation_loader);
}

void print_evaluation(const Recorder& recorder, const OutputOptions& output) {
  const Record& record = recorder.record();
  if (const std::size_t skipped = record.data.value().skipped_images; skipped > 0)
    print_warning(fmt::format("skipped {} bad image(s)", skipped));
  print_line(describe_energy(record.energy));
  if (!output.predictions().empty()) print_line("Predictions: " + output.predictions());
  if (!output.features().empty()) print_line("Features: " + output.features());
  print_line("Record: " + recorder.path().string());
  if (output.mistakes() > 0) print_line("To see the worst mistakes, give that record to scaling-report");
  const EvaluationSummary& result = record.evaluation.value();
  print_line(fmt::format("{} images  {:.1f} s  {}", result.images, result.seconds,
                         result.loss ? fmt::format("loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", *result.loss,
                                                   100 * *result.top1, 100 * *result.top5)
                                     : "without labels"));
}

void run_weights(Session& session, const HeadClasses& head, TableOutput& table) {
  Resources& resources = session.resources();
  const OutputOptions& output = resources.spec.output;
  const RunPlan& plan = session.replica().plan();
  const Dataset& images = resources.data.validation.value();
  Communicator& ranks = resources.job.ranks;
  PredictionCollector collector(images, plan.card.num_classes, resources.spec.evaluation.top_k());
  FeatureCollector features(images.size(), std::size_t{1} * plan.backend.evaluation_batch * ranks.size(),
                            plan.network().head().input.shape.channels);
  const bool predicts = !output.predictions().empty() || analyses_errors(resources.spec),
             wants_features = !output.features().empty();
  BatchListener listener;
  if (predicts || wants_features) {
    listener = [&](std::span<const std::size_t> batch, const BatchOutputs& outputs) {
      if (predicts) collector.add(batch, outputs.logits);
      if (wants_features) features.add(batch, outputs.features);
    };
  }

  Recorder& recorder = session.recorder();
  recorder.start_timing();
  const Stopwatch stopwatch;
  const ValidationResult result = validate(session, [] { return false; }, listener).value();
  EvaluationSummary summary{static_cast<long>(result.score.images), stopwatch.seconds()};
  if (images.index().has_labels())
    std::tie(summary.loss, summary.top1, summary.top5, std::ignore) = means_of(result.score);
  summary.class_mean = result.class_mean;
  recorder.stop_timing();

  resources.watchdog.begin({"writing the results"});
  const std::vector<Prediction> predictions = collector.gather(ranks);
  on_root(ranks, [&] {
    write_predictions(resources, head, predictions, table);
    if (analyses_errors(resources.spec)) analyse_errors(session, predictions, summary);
  });
  if (wants_features)
    features.write(output.features(), summary.images, ranks, [&] { resources.watchdog.heartbeat(); });
  recorder.record().evaluation = summary;
  recorder.record().data.value().skipped_images = result.skipped_images;
  recorder.finish(Status::completed);
  if (ranks.is_root()) print_evaluation(recorder, output);
}

}  // namespace

ExitCode run_inference(const Config& flags, const Job& job) {
  TableOutput table(flags.output.predictions());
  // Only rank 0 fills these three.
  std::optional<WeightsFile> file;
  ModelCard card;
  HeadClasses head;
  on_root(job.ranks, [&] {
    card = file.emplace(flags.evaluation.weights()).card();
    head = read_head(flags.evaluation, *file);
    file->require_settled({&flags.evaluation.classes, &flags.pixels.mean, &flags.pixels.deviation,
                           &flags.pixels.interpolation, &flags.data.image_size, &flags.validation.crop});
    require_usable_card(flags, card);
    if (flags.command == Command::predict && head.names.empty())
      print_warning(fmt::format(
          "{} does not name its classes, so they are numbered; name them with --classes", head.source));
  });

  Resources resources(flags, job, {card, head, {flags.evaluation.weights(), card.classes, card.seen}});
  run_guarded(job, [&] {
    const RunPlan plan =
        plan_run(resources, resources.card, {.ranks = job.ranks.size()}, choose_batch_size(resources));
    std::vector<float> weights;
    resources.watchdog.begin({"reading the weights"});
    on_root(job.ranks, [&] {
      require_tables_within_limits(resources);
      weights = file->load(plan.network());
      file.reset();
    });
    Session session(resources, plan);
    session.recorder().run([&] {
      session.replica().broadcast(Buffer::weights, std::move(weights));
      run_weights(session, head, table);
    });
  });
  return ExitCode::done;
}

}  // namespace trainer
