// `trainer eval`: scores a file of weights on one split.
#include <fmt/format.h>

#include <set>
#include <sstream>

#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "train/commands.hpp"
#include "train/evaluate.hpp"
#include "train/predictions.hpp"
#include "train/weights_file.hpp"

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

/// Collective. What the flags leave open comes from rank 0's `card`, or else is as in training.
Config completed(Config config, const ModelCard& card, Communicator& ranks) {
  const Config defaults;
  std::istringstream words(
      broadcast_text(ranks, fmt::format("{} {} {} {} {}", card.model, card.stem, card.num_classes,
                                        card.image_size > 0 ? card.image_size : defaults.image_size,
                                        card.augment.empty() ? defaults.augment : card.augment)));
  const auto fill = [&]<typename Value>(Value& flag) {
    Value known{};
    words >> known;
    if (flag == Value{}) flag = known;
  };
  fill(config.model);
  fill(config.stem);
  fill(config.num_classes);
  fill(config.image_size);
  fill(config.augment);
  return config;
}

void check_classes(const Session& session, bool named) {
  const Config& config = session.config;
  const std::size_t found = session.data.validation.value().classes().size();
  const std::size_t outputs = session.card.num_classes;
  if (found > outputs) {
    throw InputError(
        fmt::format("{} has {} classes, but the head of {} only {}; use the data set that it was trained for",
                    config.val_dir, found, config.weights, outputs));
  }
  if (!named && found < outputs) {
    print_warning(
        fmt::format("{} does not name its {} classes, so the {} of {} count as its first, in sorted order. "
                    "Unless they are, only the "
                    "predictions mean anything; name the head's classes with --classes",
                    config.weights, outputs, found, config.val_dir));
  }
}

void check_predictions_path(const Config& config) {
  for (const std::string& input : {config.weights, config.classes, config.val_dir}) {
    if (std::error_code missing; std::filesystem::equivalent(config.predictions, input, missing))
      throw InputError(fmt::format("--predictions would overwrite {}; name another file", input));
  }
  if (std::error_code missing; std::filesystem::is_directory(config.predictions, missing))
    throw InputError(fmt::format("{} is a folder; give --predictions a file's name", config.predictions));
  require_writable(config.predictions, "--predictions");
}

void announce(const Session& session, const Recorder& recorder, const EvaluationSummary& summary,
              std::size_t skipped) {
  if (skipped > 0) print_warning(fmt::format("skipped {} bad image(s)", skipped));
  if (!session.config.predictions.empty()) print_line("Predictions: " + session.config.predictions);
  print_line("Record: " + recorder.path().string());
  const auto& [loss, top1, top5, images] = summary.accuracy;
  print_line(fmt::format("{} images  {:.1f} s  loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", images,
                         summary.seconds, loss, 100 * top1, 100 * top5));
}

void score(Session& session) {
  const std::string& path = session.config.predictions;
  Predictions predictions(session);
  const auto note_batch = [&] {
    if (!path.empty()) predictions.note_batch();
  };
  const Stopwatch stopwatch;
  const Evaluation evaluation = evaluate(session, [] { return false; }, note_batch).value();
  const EvaluationSummary summary{accuracy_of(evaluation.score), stopwatch.seconds()};

  session.watchdog.begin({"writing the results"});
  if (!path.empty()) predictions.write(path);
  Recorder& recorder = session.recorder.value();
  recorder.record().evaluation = summary;
  recorder.record().data.value().skipped_images = evaluation.skipped_images;
  recorder.finish(Status::completed);
  if (session.job.ranks.is_root()) announce(session, recorder, summary, evaluation.skipped_images);
}

}  // namespace

ExitCode eval(const Config& flags, const Job& job) {
  job.signals.give_back();
  // Rank 0's.
  std::optional<WeightsFile> file;
  ModelCard card;
  on_root(job.ranks, [&] {
    card = file.emplace(flags.weights).card();
    if (!flags.classes.empty()) card.classes = read_class_names(flags.classes, card);
    if (!flags.predictions.empty()) check_predictions_path(flags);
  });

  const Config config = completed(flags, card, job.ranks);
  Session session(config, job, card.classes);
  session.guard([&] {
    std::vector<float> weights;
    session.watchdog.begin({"reading the weights"});
    on_root(job.ranks, [&] {
      weights = file->load(session.network);
      file.reset();
      check_classes(session, !card.classes.empty());
    });
    session.open({.batch_size = config.val_batch_size, .ranks = job.ranks.size()});
    session.share(Buffer::weights, std::move(weights));
    score(session);
  });
  return ExitCode::done;
}

}  // namespace trainer
