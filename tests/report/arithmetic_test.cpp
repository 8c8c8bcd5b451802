// Curves, findings, plans and comparisons on runs whose answers can be worked out by hand.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "report/analysis/analysis.hpp"
#include "report/analysis/findings.hpp"
#include "report/analysis/job_sizing.hpp"
#include "report/analysis/number_format.hpp"
#include "report/render/document.hpp"
#include "support/error.hpp"

namespace trainer::report {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Runs = std::vector<Run>;
using Verdict = PointComparison::Verdict;

/// Weak scaling at one image a core.
Run weak(RunLayout layout, double speed) {
  const long cores = layout.ranks * layout.threads;
  return {.layout = layout,
          .compute_units = cores,
          .batch = layout.threads,
          .global_batch = cores,
          .images_per_second = speed};
}

/// Nodes of one rank and ten cores, whose speed follows from the phases.
Run timed(long nodes, StepPhaseSeconds phases, long strong_batch = 0) {
  Run run = weak({nodes, nodes, 10}, 0);
  if (strong_batch > 0) run.global_batch = strong_batch;
  run.is_strong_scaling = strong_batch > 0;
  run.phases = phases;
  run.images_per_second = run.global_batch / (phases[compute] + phases[communication] + phases[data_wait]);
  return run;
}

Run with_outcome(Run run, RunOutcome outcome) {
  run.outcome = outcome;
  return run;
}

Runs repeats(long nodes, const std::vector<double>& speeds, Runs others = {}) {
  for (const double speed : speeds) others.push_back(weak({nodes, nodes, 1}, speed));
  return others;
}

/// Sizes a job that takes an hour at this speed.
JobSizing sized_for(const Runs& runs, long speed) {
  return {make_curves(runs).at(0), {.epochs = 1, .images = 3600 * speed, .hours = 1}};
}

std::string words(const Runs& runs) { return to_text({findings_of(make_curves(runs).at(0))}); }

std::vector<Verdict> verdicts(const Runs& before, const Runs& after, std::optional<double> tolerance = 0.05) {
  std::vector<Verdict> result;
  for (const PointComparison& pair : check_regression({before}, {after}, tolerance).comparisons)
    result.push_back(pair.verdict);
  return result;
}

TEST(Curve, TakesTheMedianAndRangeOfRepeats) {
  const Runs runs{weak({1, 1, 1}, 30), weak({1, 1, 1}, 9), weak({1, 1, 1}, 10), weak({1, 1, 4}, 34),
                  weak({1, 1, 4}, 30)};
  const Curve curve = make_curves(runs).at(0);
  ASSERT_EQ(curve.points.size(), 2);
  EXPECT_EQ(curve.points[0].median, 10);
  EXPECT_EQ(curve.points[0].min, 9);
  EXPECT_EQ(curve.points[0].max, 30);
  EXPECT_DOUBLE_EQ(curve.points[1].speedup_over(curve.baseline()), 3.2);
  EXPECT_DOUBLE_EQ(curve.points[1].efficiency_against(curve.baseline()), 0.8);
  EXPECT_EQ(curve.node_baseline(), nullptr);
  EXPECT_THAT(words(runs),
              AllOf(HasSubstr("stays at 80% or more"), HasSubstr("Noisy: the 3 runs on 1 core")));
}

TEST(Curve, HoldsNodesAgainstTheFastestFullNode) {
  const Runs runs{weak({1, 1, 1}, 10), weak({1, 1, 8}, 40), weak({1, 2, 4}, 50), weak({4, 4, 8}, 150)};
  const Curve curve = make_curves(runs).at(0);
  EXPECT_EQ(curve.node_baseline()->layout, (RunLayout{1, 2, 4}));
  EXPECT_DOUBLE_EQ(curve.points.back().efficiency_against(*curve.node_baseline()), 0.75);
  EXPECT_THAT(words(runs),
              AllOf(HasSubstr("Best layout: 2 ranks × 4 threads"), HasSubstr("25.0% ahead"),
                    HasSubstr("The largest run used 1 rank × 8 threads"),
                    HasSubstr("Against 1 node, efficiency falls under 80% at 4 nodes: to 75.0%"),
                    HasSubstr("Against 1 core, efficiency falls under 80% at 1 node: to 62.5%")));
}

TEST(Curve, NamesTheSmallestRunWhenOneNodeWasNotMeasured) {
  EXPECT_THAT(words({weak({2, 2, 8}, 100), weak({8, 8, 8}, 360)}),
              HasSubstr("3.60 times the speed of 2 nodes, at 90% efficiency"));
}

TEST(Findings, BlameThePhaseThatGrewNotTheLargest) {
  EXPECT_THAT(words({timed(1, {1, 0.5, 0}), timed(2, {1, 0.6, 0.4})}),
              HasSubstr("data wait, with 80% of the loss"));
  // Compute halves as it should; communication does not, so per image it doubles.
  EXPECT_THAT(words({timed(1, {2, 1, 0}, 40), timed(2, {1, 1, 0}, 40)}),
              HasSubstr("exposed communication, with 100% of the loss"));
}

TEST(Findings, NameANodeThatIsSlowInMostOfItsRuns) {
  RecordSet all{.runs = Runs(3, weak({3, 3, 1}, 1))};
  for (report::Run& run : all.runs) run.compute_by_host = {{"a", 1}, {"b", 1}, {"c", 1.25}};
  all.runs[0].compute_by_host = {{"a", 2}, {"b", 1}, {"c", 1}};
  EXPECT_THAT(to_text({Analysis(all, {}).general_findings}),
              HasSubstr("Slow node: c (by 25%, in 3 runs) took"));
  all.runs[1].compute_by_host["c"] = 1.05;
  EXPECT_THAT(to_text({Analysis(all, {}).general_findings}), HasSubstr("No slow node"));
}

TEST(JobSizing, RecoversAWeakModelAndMarksWhatItProjects) {
  Runs runs;
  for (const long nodes : {1, 2, 4, 8}) runs.push_back(timed(nodes, {1, 0.1 * std::log2(nodes), 0}));
  const Curve curve = make_curves(runs).at(0);
  const auto sizing = [&](long speed) {
    return JobSizing(curve, {.epochs = 2, .images = 1800 * speed, .hours = 1});
  };
  // 32 nodes do 320 / 1.5 = 213.3 images a second, and 31 do 207.3.
  EXPECT_NEAR(sizing(213).model->step_seconds(320), 1.5, 1e-9);
  EXPECT_THAT(sizing(213).verdict(), HasSubstr("32 nodes (projected): 59.9 min, 31.9 node-hours"));
  EXPECT_THAT(sizing(33).verdict(),
              AllOf(HasSubstr("4 nodes (at the measured speed)"), Not(HasSubstr("projected"))));
  EXPECT_THAT(sizing(5000).verdict(), AllOf(HasSubstr("Out of reach"), HasSubstr("128 nodes (projected)")));
}

TEST(JobSizing, FindsWhereStrongScalingTurnsBack) {
  Runs runs;
  for (const long nodes : {1, 2, 4, 8})
    runs.push_back(timed(nodes, {25.6 / nodes, 0.1 * (nodes - 1), 0}, 1024));
  const JobSizing sizing(make_curves(runs).at(0), {.hours = 1});
  EXPECT_FALSE(sizing.answer);
  EXPECT_EQ(sizing.fastest.size, 16);
  EXPECT_NEAR(sizing.fastest.images_per_second, 1024 / 3.1, 1e-6);
}

TEST(JobSizing, GivesOnlyALowerBoundFromOneNode) {
  const Runs runs{weak({1, 1, 1}, 6), weak({1, 1, 2}, 10)};
  const JobSizing sizing(make_curves(runs).at(0), {.epochs = 1, .images = 100'000, .hours = 1});
  EXPECT_THAT(sizing.verdict(), HasSubstr("At least 3 nodes (projected with perfect scaling"));
}

TEST(JobSizing, AsksForNoSizeThatWastesTheMachine) {
  const JobSizing sizing = sized_for(repeats(1, {90, 100, 110}, repeats(2, {110, 122, 140})), 500);
  EXPECT_EQ(sizing.chosen.size, 1);
  EXPECT_DOUBLE_EQ(sizing.budget_hours(), 5 * 1.2);
  EXPECT_FALSE(sizing.is_in_time());
  EXPECT_LT(sizing.answer.value().efficiency, 0.61);
  EXPECT_THAT(sizing.verdict(), AllOf(HasSubstr("takes longer than was asked"),
                                      HasSubstr("only 2 points, so its error is unknown")));
}

TEST(JobSizing, ProjectsOnlyAsFarAsTheWorstRepeatsStayEfficient) {
  // An image costs 1.04 times as much on 4 nodes at worst, and so 1.25 times on 19.75.
  const JobSizing sizing = sized_for(repeats(1, {100, 104}, repeats(2, {204}, repeats(4, {400, 416}))), 5000);
  EXPECT_EQ(sizing.chosen.size, 19);
  EXPECT_NEAR(sizing.chosen.efficiency_range.min, 1 / 1.24, 1e-9);
  EXPECT_THAT(sizing.verdict(), HasSubstr("beyond the largest run, of 4 nodes, and could be 81% to 100%"));
}

TEST(JobSizing, DoublesTwoPointsAtMostAndProjectsNoMoreThanTheIdeal) {
  const JobSizing sizing = sized_for(repeats(1, {100}, repeats(2, {230})), 2000);
  EXPECT_EQ(sizing.chosen.size, 4);
  EXPECT_DOUBLE_EQ(sizing.chosen.images_per_second, 400);
  EXPECT_EQ(sizing.answer.value().size, 20);
}

TEST(Regression, JudgesByTheSpreadOfTheRepeats) {
  const auto verdict = [](const std::vector<double>& before, const std::vector<double>& after) {
    return verdicts(repeats(1, before), repeats(1, after), std::nullopt).at(0);
  };
  EXPECT_EQ(verdict({92, 100, 108}, {86, 91, 101}), Verdict::ok);
  EXPECT_EQ(verdict({90, 100, 101}, {91, 92, 93}), Verdict::ok);
  EXPECT_EQ(verdict({99, 100, 101}, {92, 93, 94}), Verdict::slower);
  EXPECT_EQ(verdict({90, 100, 110}, {63, 70, 77}), Verdict::slower);
  EXPECT_EQ(verdict({50, 100, 101}, {79, 80, 81}), Verdict::slower);
  EXPECT_EQ(verdict({99, 100, 101}, {79, 80, 81, 99, 100, 101}), Verdict::slower);
  EXPECT_EQ(verdict({30, 100, 200}, {20, 50, 150}), Verdict::unclear);
  EXPECT_EQ(verdict({100}, {90}), Verdict::unclear);
  EXPECT_EQ(verdict({100}, {80}), Verdict::slower);
}

TEST(Regression, SeldomFailsASweepOnNoiseAndSeldomMissesALoss) {
  std::mt19937 random(1);
  std::normal_distribution<double> noise(1, 0.05);
  const auto sweep = [&](double speed) {
    RecordSet records;
    for (long run = 0; run < 30; ++run)
      records.runs.push_back(weak({1, 1, 1 + run / 3}, speed * noise(random)));
    return records;
  };
  int false_alarms = 0, misses = 0;
  for (int trial = 0; trial < 100; ++trial) {
    false_alarms += check_regression(sweep(100), sweep(100), std::nullopt).passed() ? 0 : 1;
    misses += check_regression(sweep(100), sweep(85), std::nullopt).passed() ? 1 : 0;
  }
  EXPECT_LE(false_alarms, 5);
  EXPECT_LE(misses, 5);
}

TEST(Regression, AllowsTheToleranceAndNoMore) {
  const Runs before{weak({1, 1, 1}, 100), weak({1, 1, 2}, 200)};
  EXPECT_THAT(verdicts(before, {weak({1, 1, 1}, 95), weak({1, 1, 2}, 189.9), weak({1, 1, 4}, 1)}),
              ElementsAre(Verdict::ok, Verdict::slower, Verdict::added));
}

TEST(Regression, LetsNoLostPointPass) {
  const report::Run good = weak({1, 1, 1}, 100);
  EXPECT_THAT(verdicts({good}, {with_outcome(good, RunOutcome::oversubscribed)}),
              ElementsAre(Verdict::missing));
  EXPECT_THAT(verdicts({good}, {with_outcome(good, RunOutcome::unfinished)}), ElementsAre(Verdict::failed));
  EXPECT_THAT(verdicts({good}, {good, with_outcome(good, RunOutcome::failed)}), ElementsAre(Verdict::failed));
  const Runs with_failure{good, with_outcome({}, RunOutcome::failed)};
  EXPECT_THAT(verdicts({good}, with_failure), ElementsAre(Verdict::ok, Verdict::failed));
  EXPECT_THAT(verdicts(with_failure, with_failure), ElementsAre(Verdict::ok));
  EXPECT_THROW(verdicts({with_outcome(good, RunOutcome::failed)}, {good}), InputError);
}

TEST(Regression, ReadsOnlyAnUnambiguousTolerance) {
  const auto parse_tolerance = std::bind_front(syntax::share(0).parse, "--tolerance");
  EXPECT_DOUBLE_EQ(parse_tolerance("2.5%"), 0.025);
  EXPECT_DOUBLE_EQ(parse_tolerance("0.05"), 0.05);
  for (const char* bad : {"5", "", "%", "-1%", "100%", "nan", "5%%"})
    EXPECT_THROW(parse_tolerance(bad), InputError) << bad;
}

TEST(Text, HasOnlyLettersThatLatexKnows) {
  EXPECT_THAT(to_latex({}, "é Ł 猫 ф 😀 2×"),
              HasSubstr(R"(é Ł (U+732B)\hspace{0pt} (U+0444)\hspace{0pt} (U+1F600)\hspace{0pt} 2$\times$)"));
}

TEST(Text, RoundsToThreeDigits) {
  EXPECT_EQ(format_number(0.05123), "0.0512");
  EXPECT_EQ(format_number(9.996), "10.0");
  EXPECT_EQ(format_number(99.96), "100");
  EXPECT_EQ(format_number(1281167), "1,281,167");
}

}  // namespace
}  // namespace trainer::report
