#include <gmock/gmock.h>

#include "record/minimal_record.hpp"
#include "record/record_json.hpp"
#include "report/records/run.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "support/random.hpp"

namespace trainer::report {
namespace {

report::Run run_of(std::string_view text) { return summarize_record(parse_record(text)); }

TEST(RecordedRun, NeedsFewFields) {
  const report::Run run = run_of(minimal);
  EXPECT_EQ(run.outcome, RunOutcome::measured);
  EXPECT_EQ(run.compute_units, 12);
  EXPECT_EQ(run.global_batch, 128);
  EXPECT_EQ(run.images_per_second, 51.2);
  EXPECT_EQ(run.record.epochs.at(0).val_top1, 0.24);
  EXPECT_FALSE(run.phases);
  EXPECT_EQ(run_of(R"({"schema": 1, "status": "failed", "error": "no\nmemory"})").record.error, "no memory");
  EXPECT_THROW(run_of(edited(R"("nodes": 2)", R"("nodes": 0)")), InputError);
}

TEST(RecordedRun, AveragesComputeOverAHostsRanks) {
  const report::Run run = run_of(with_fields(R"("ranks": [{"host": "a", "compute_seconds": 1},
      {"host": "b", "compute_seconds": 5}, {"host": "a", "compute_seconds": 2}])"));
  EXPECT_EQ(run.compute_by_host, (std::map<std::string, double>{{"a", 1.5}, {"b", 5}}));
}

std::string with_config(const std::string& settings) { return edited(R"("image_size": 64)", settings); }

TEST(RecordedRun, TakesTheAllreduceAlgorithmThatWasChosen) {
  const std::string on_auto = with_config(R"("allreduce_algorithm": "auto")");
  const auto algorithm = [&](std::string_view layout) {
    return run_of(edited(R"("cpu")", layout, on_auto)).traffic.algorithm;
  };
  EXPECT_EQ(algorithm(R"("cpu", "allreduce_algorithm": "library")"), AllreduceAlgorithm::library);
  EXPECT_EQ(algorithm(R"("cuda", "allreduce_algorithm": "hierarchical")"), AllreduceAlgorithm::hierarchical);
}

TEST(RecordedRun, ResolvesTheAllreduceAlgorithmOfAnOlderRecord) {
  const auto algorithm = [](std::string_view record) { return run_of(record).traffic.algorithm; };
  const std::string on_auto = with_config(R"("allreduce_algorithm": "auto")");
  EXPECT_EQ(algorithm(minimal), AllreduceAlgorithm::hierarchical);
  EXPECT_EQ(algorithm(on_auto), AllreduceAlgorithm::hierarchical);
  EXPECT_EQ(algorithm(edited(R"("cpu")", R"("cuda")", on_auto)), AllreduceAlgorithm::library);
  EXPECT_EQ(algorithm(with_config(R"("allreduce_algorithm": "library")")), AllreduceAlgorithm::library);
}

std::string labels(const std::string& settings) { return run_of(with_config(settings)).workload.options; }

TEST(CurveOptions, AreLabelledInTheOrderOfTheirDeclaration) {
  EXPECT_EQ(
      labels(R"("augment": "none", "node_local_storage": true, "stem": "small", "optimizer": "lars",
      "conv_algorithm": "direct", "fusion_threshold_mb": 0.5, "allreduce_algorithm": "library",
      "average_every": 1000, "sync_batch_norm": true, "gradient_predivide_factor": 2, "use_adasum": true,
      "bf16_allreduce": true, "fp16_allreduce": true, "batches_per_allreduce": 2)"),
      "no augmentation, node-local data, small stem, 2 batches per allreduce, LARS, direct convolutions, "
      "fp16 allreduce, bf16 allreduce, Adasum, predivided, synchronised batch norm, "
      "models averaged every 1,000 steps, library allreduce, buckets of 0.5 MB");
}

TEST(CurveOptions, LeaveOutDefaultsAndWhatDoesNotApply) {
  EXPECT_EQ(run_of(minimal).workload.options, "");
  EXPECT_EQ(labels(R"("fusion_threshold_mb": 16.0, "use_adasum": false, "stem": "standard", "seed": 1)"), "");
  EXPECT_EQ(labels(R"("autotune": true, "fusion_threshold_mb": 4, "allreduce_algorithm": "library")"), "");
  const std::string on_random_data = edited("train", "bench", with_config(R"("augment": "none")"));
  EXPECT_EQ(run_of(on_random_data).workload.options, "");
}

TEST(RecordedRun, WithAnyNumbersIsRefusedOrGivesAFiniteReport) {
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
    RecordSet records{.runs = {run_of(full)}};
    try {
      records.runs.push_back(run_of(text));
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

}  // namespace
}  // namespace trainer::report
