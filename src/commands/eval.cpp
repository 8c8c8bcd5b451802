// `trainer eval` scores a file of weights on one split.
#include <fmt/format.h>

#include <set>

#include "checkpoint/weights_file.hpp"
#include "comm/collective.hpp"
#include "commands/config_parser.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "train/predictions.hpp"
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
  return config;
}

void print_evaluation(const Recorder& recorder, const std::string& predictions) {
  const Record& record = recorder.record();
  if (const std::size_t skipped = record.data.value().skipped_images; skipped > 0)
    print_warning(fmt::format("skipped {} bad image(s)", skipped));
  print_line(describe_energy(record.energy));
  if (!predictions.empty()) print_line("Predictions: " + predictions);
  print_line("Record: " + recorder.path().string());
  const auto& [loss, top1, top5, images] = record.evaluation.value().accuracy;
  print_line(fmt::format("{} images  {:.1f} s  loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", images,
                         record.evaluation.value().seconds, loss, 100 * top1, 100 * top5));
}

void score_weights(Session& session) {
  Resources& resources = session.resources();
  const std::string& path = resources.config.output.predictions();
  Predictions predictions(session);
  const auto note_batch = [&] {
    if (!path.empty()) predictions.note_batch();
  };
  Recorder& recorder = session.recorder();
  recorder.start_timing();
  const Stopwatch stopwatch;
  const ValidationResult result = validate(session, [] { return false; }, note_batch).value();
  const EvaluationSummary summary{accuracy_of(result.score), stopwatch.seconds()};
  recorder.stop_timing();

  resources.watchdog.begin({"writing the results"});
  if (!path.empty()) predictions.write(path);
  recorder.record().evaluation = summary;
  recorder.record().data.value().skipped_images = result.skipped_images;
  recorder.finish(Status::completed);
  if (resources.job.ranks.is_root()) print_evaluation(recorder, path);
}

ExitCode eval(const Config& flags, const Job& job) {
  job.signals.restore();
  // Only rank 0 fills these three.
  std::optional<WeightsFile> file;
  ModelCard card;
  HeadClasses head;
  on_root(job.ranks, [&] {
    card = file.emplace(flags.evaluation.weights()).card();
    head = read_head(flags.evaluation, *file);
  });

  const Config config = fill_in_from(card, flags, job.ranks);
  Resources resources(config, job, head);
  run_guarded(job, [&] {
    const RunPlan plan = plan_run(resources, describe_model(resources), {.ranks = job.ranks.size()});
    std::vector<float> weights;
    resources.watchdog.begin({"reading the weights"});
    on_root(job.ranks, [&] {
      weights = file->load(plan.network());
      file.reset();
    });
    Session session(resources, plan);
    session.run([&] {
      session.replica().broadcast(Buffer::weights, std::move(weights));
      score_weights(session);
    });
  });
  return ExitCode::done;
}

void add_batch_size_alias(ConfigParser& parser) {
  const auto set_size = [&size = parser.config().training.val_batch_size](const std::string& text,
                                                                          Source source) {
    // A training's file may leave the training batch to the memory plan, which says nothing of validation.
    if (text == "auto" && source.kind != Source::Kind::command_line) return;
    syntax::number(0, {1, 1e6})
        .parse("--batch-size", text);  // A refusal should name the flag that was typed.
    size.parse(text, source);
  };
  parser.flags().add_action(TrainingOptions::title, "--batch-size", "N", "Another name for --val-batch-size",
                            set_size);
}

}  // namespace

Invocation parse_eval(const Arguments& arguments) {
  ConfigParser parser(
      Command::eval, "Scores weights on one split: loss, top-1 and top-5.",
      "Example:\n  mpirun -n 2 trainer eval --weights best.safetensors --val-dir data/val --predictions "
      "val.csv",
      {{"--image-size", "Side of the network's input, in pixels [as the weights were trained, else 224]"},
       {"--augment", "standard crops the centre, and none only resizes [as the weights were trained]"},
       {"--model", "Refuse weights of any other model"},
       {"--stem", "Refuse weights with any other stem"},
       {"--num-classes", "Refuse weights whose head has any other size"}});
  add_batch_size_alias(parser);
  if (!parser.parse(arguments)) return print_only(parser.help());

  const Config& config = parser.config();
  if (config.evaluation.weights().empty() || config.data.val_dir().empty())
    throw InputError("trainer eval needs --weights FILE and --val-dir PATH");
  return invoke(eval, config);
}

}  // namespace trainer
