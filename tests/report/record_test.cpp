#include <gmock/gmock.h>

#include "report/records/curve_options.hpp"
#include "report/records/run.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "support/random.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view minimal = R"({"schema": 1, "command": "train", "status": "completed",
  "config": {"batch_size": 32, "image_size": 64},
  "layout": {"backend": "cpu", "nodes": 2, "ranks": 4, "threads_per_rank": 3, "oversubscribed": false,
             "placement": [{"rank": 0, "local_rank": 0, "host": "nid1", "cpus": "0-1"}]},
  "throughput": {"images_per_second": 51.2},
  "epochs": [{"epoch": 1, "train_loss": 2.3, "train_top1": 0.18, "val_loss": 2.1, "val_top1": 0.24}]})";

std::string edited(std::string_view from, std::string_view to, std::string_view original = minimal) {
  std::string text(original);
  return text.replace(text.find(from), from.size(), to);
}

std::string with_fields(const std::string& fields) { return edited("{", "{" + fields + ","); }

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Record, NeedsFewFields) {
  const report::Run run = parse_record(minimal);
  EXPECT_EQ(run.outcome, RunOutcome::measured);
  EXPECT_EQ(run.compute_units, 12);
  EXPECT_EQ(run.global_batch, 128);
  EXPECT_EQ(run.images_per_second, 51.2);
  EXPECT_EQ(run.epochs.at(0).val_top1, 0.24);
  EXPECT_FALSE(run.phases);
  EXPECT_EQ(parse_record(R"({"schema": 1, "status": "failed", "error": "no\nmemory"})").error, "no memory");
}

TEST(Record, IgnoresFieldsOfLaterVersions) {
  const std::string later =
      R"("new": [[1, {"status": 2}], {"a": [[]], "b": {"c": null}}, null], "more": {"schema": 7})";
  EXPECT_EQ(parse_record(with_fields(later)).images_per_second, 51.2);
}

TEST(Record, ReadsADivergedLossAsAGap) {
  EXPECT_FALSE(parse_record(edited("2.3", "null")).epochs.at(0).train_loss);
}

TEST(Record, AveragesComputeOverAHostsRanks) {
  const report::Run run = parse_record(with_fields(R"("ranks": [{"host": "a", "compute_seconds": 1},
      {"host": "b", "compute_seconds": 5}, {"host": "a", "compute_seconds": 2}])"));
  EXPECT_EQ(run.compute_by_host, (std::map<std::string, double>{{"a", 1.5}, {"b", 5}}));
}

std::string with_config(const std::string& settings) { return edited(R"("image_size": 64)", settings); }

TEST(Record, TakesTheAllreduceAlgorithmThatWasChosen) {
  const std::string on_auto = with_config(R"("allreduce_algorithm": "auto")");
  const auto algorithm = [&](std::string_view layout) {
    return parse_record(edited(R"("cpu")", layout, on_auto)).traffic.algorithm;
  };
  EXPECT_EQ(algorithm(R"("cpu", "allreduce_algorithm": "library")"), "library");
  EXPECT_EQ(algorithm(R"("cuda", "allreduce_algorithm": "hierarchical")"), "hierarchical");
}

TEST(Record, ResolvesTheAllreduceAlgorithmOfAnOlderRecord) {
  const auto algorithm = [](std::string_view record) { return parse_record(record).traffic.algorithm; };
  const std::string on_auto = with_config(R"("allreduce_algorithm": "auto")");
  EXPECT_EQ(algorithm(minimal), "hierarchical");
  EXPECT_EQ(algorithm(on_auto), "hierarchical");
  EXPECT_EQ(algorithm(edited(R"("cpu")", R"("cuda")", on_auto)), "library");
  EXPECT_EQ(algorithm(with_config(R"("allreduce_algorithm": "library")")), "library");
}

std::string labels(const std::string& settings) {
  return parse_record(with_config(settings)).workload.options;
}

TEST(CurveOptions, AreLabelledInAFixedOrder) {
  EXPECT_EQ(
      labels(R"("augment": "none", "node_local_storage": true, "stem": "small", "optimizer": "lars",
      "conv_algorithm": "direct", "fusion_threshold_mb": 0.5, "allreduce_algorithm": "library",
      "average_every": 1000, "sync_batch_norm": true, "gradient_predivide_factor": 2, "use_adasum": true,
      "bf16_allreduce": true, "fp16_allreduce": true, "batches_per_allreduce": 2)"),
      "2 batches per allreduce, fp16 allreduce, bf16 allreduce, Adasum, predivided, "
      "synchronised batch norm, models averaged every 1,000 steps, library allreduce, buckets of 0.5 MB, "
      "small stem, LARS, direct convolutions, no augmentation, node-local data");
}

TEST(CurveOptions, LeaveOutDefaultsAndWhatDoesNotApply) {
  EXPECT_EQ(parse_record(minimal).workload.options, "");
  EXPECT_EQ(labels(R"("fusion_threshold_mb": 16.0, "use_adasum": false, "stem": "standard", "seed": 1)"), "");
  EXPECT_EQ(labels(R"("autotune": true, "fusion_threshold_mb": 4, "allreduce_algorithm": "library")"), "");
  const std::string on_random_data = edited("train", "bench", with_config(R"("augment": "none")"));
  EXPECT_EQ(parse_record(on_random_data).workload.options, "");
}

TEST(CurveOptions, FollowFromANewDeclaration) {
  const Option<int> depth{"--prefetch-depth", syntax::number(2, {0, 9}), Command::train,
                          Effect::speed(label::with_value<"prefetch of {}">), ""};
  std::vector<Listed<const AnyOption>> options = default_config().options();
  options.insert(options.begin(), {"Prefetching", &depth});
  const JsonFields record{{{"config.prefetch_depth", 4.0}, {"config.node_local_storage", true}}};
  EXPECT_EQ(describe_curve_options(record, true, options), "node-local data, prefetch of 4");
  EXPECT_EQ(describe_curve_options({}, true, options), "");
}

TEST(Record, SaysWhyItRefuses) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {std::string(minimal.substr(0, 90)), "cut short"},
      {"[1]", "not a trainer record"},
      {R"({"traceEvents": []})", "not a trainer record"},
      {R"({"epochs": [{"epoch": "one"}], "schema": 2})", "format 2 is newer"},
      {edited("completed", "done"), "status"},
      {edited("51.2", "-1"), "images_per_second"},
      {edited("51.2", R"("fast")"), "images_per_second"},
      {edited("0.24", "24"), "val_top1"},
      {edited(R"("ranks": 4)", R"("ranks": 1)"), "layout.ranks is less"},
      {edited(R"("ranks": 4)", R"("ranks": 1e18)"), "layout.ranks"},
      {edited(R"("ranks": 4)", R"("ranks": 4.5)"), "whole number"},
      {edited(R"("nodes": 2)", R"("nodes": 0)"), "needs"},
      {edited("false", "0"), "neither true nor false"},
      {R"({"a":)" + std::string(100'000, '['), "nested too deeply"},
      {"{" + std::string(1'000'000, '\n'), "filler"},
      {"{" + repeated(R"("a":1,)", 5000), "too many fields"},
      {"{\"" + std::string(600, 'k') + "\":1}", "name is too long"},
      {with_fields(R"("epochs": [)" + repeated("{},", 100'000) + "{}]"), "epochs is too long"},
      {R"({"a":[)" + repeated("0,", 4'000'000), "too many values"},
      {std::string((64 << 20) + 1, ' '), "too large"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { parse_record(refused.first); }, ThrowsMessage<InputError>(HasSubstr(refused.second)));
  }
}

TEST(Record, WithAnyNumbersIsRefusedOrGivesAFiniteReport) {
  const std::string full = with_fields(R"("phase_seconds": {"forward": 1.5, "communication": 0.5})");
  const std::string larger = edited(R"("nodes": 2, "ranks": 4)", R"("nodes": 4, "ranks": 8)", full);
  constexpr std::array extremes{"0", "1", "-1", "1e-9", "1e-320", "16777216", "1e12", "1e38", "null", "[]"};
  int reports = 0;
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    Random random{seed};
    std::string text = larger;
    for (int edit = 0; edit < 2; ++edit) {
      const std::size_t colon = text.find(": ", random.below(text.size() - 20));
      if (std::isdigit(text.at(colon + 2)) == 0) continue;
      text.replace(colon + 2, text.find_first_of(",}", colon) - colon - 2,
                   extremes[random.below(extremes.size())]);
    }
    RecordSet records{.runs = {parse_record(full)}};
    try {
      records.runs.push_back(parse_record(text));
    } catch (const InputError&) {
      continue;
    }
    ++reports;
    for (const auto& [name, contents] :
         make_report(records, {.goal = SizingGoal{}, .history_tolerance = 0.05}).files) {
      for (const char* bad : {"nan\"", "nan ", "-nan", "inf\"", "inf ", "inf,", "nan,", "nan%", "inf%"}) {
        ASSERT_EQ(contents.find(bad), std::string::npos) << bad << " in " << name << " from " << text;
      }
    }
  }
  EXPECT_GT(reports, 300);
}

TEST(Printable, KeepsTextAndReplacesTheRest) {
  EXPECT_EQ(printable("شاهين 🚀"), "شاهين 🚀");
  EXPECT_EQ(printable("\x1b[2J\xff\xc0\xaf\xe2\x80"), "\uFFFD[2J\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(printable("ééé", 2), "éé…");
}

}  // namespace
}  // namespace trainer::report
