// Layouts of a node larger than the one that runs the tests: 8 cores in two NUMA domains.
#include "tools/doctor/binding.hpp"

#include <gmock/gmock.h>

namespace trainer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Binding> two_good_nodes() {
  std::vector<Binding> ranks;
  for (const char* host : {"a", "b"}) {
    ranks.push_back(
        {.host = host, .threads = 4, .node_cores = 8, .cpus = {0, 1, 2, 3}, .cores = {0, 1, 2, 3}});
    ranks.push_back(
        {.host = host, .threads = 4, .node_cores = 8, .cpus = {4, 5, 6, 7}, .cores = {4, 5, 6, 7}});
  }
  return ranks;
}

std::vector<std::string> faults_after(void (*change)(Binding& last_rank)) {
  std::vector<Binding> ranks = two_good_nodes();
  change(ranks.back());
  return binding_faults(ranks);
}

TEST(Binding, TheSameCpusOnOtherHostsAreNoFault) {
  EXPECT_THAT(faults_after([](Binding&) {}), ElementsAre());
}

TEST(Binding, NamesRanksThatOverlap) {
  EXPECT_THAT(faults_after([](Binding& rank) { rank.cpus = {3, 4, 5, 6}; }),
              ElementsAre(HasSubstr("ranks 2 and 3 overlap on CPU 3 of b")));
}

TEST(Binding, NamesRanksOnTheHardwareThreadsOfOneCore) {
  EXPECT_THAT(faults_after([](Binding& rank) { rank.cores = {3, 5, 6, 7}; }),
              ElementsAre(HasSubstr("ranks 2 and 3 have hardware threads of one core, that of CPU 3 of b"),
                          HasSubstr("1 of 8 cores on b are idle")));
}

TEST(Binding, CountsIdleCores) {
  EXPECT_THAT(faults_after([](Binding& rank) { rank.threads = 1; }),
              ElementsAre(HasSubstr("3 of 8 cores on b are idle")));
}

TEST(Binding, HardwareThreadsAreNotCores) {
  EXPECT_THAT(faults_after([](Binding& rank) { rank.cores = {4, 6}; }),
              ElementsAre(HasSubstr("rank 3 on b runs 4 threads on 2 core(s)"), HasSubstr("2 of 8 cores")));
}

TEST(Binding, NamesARankAcrossNumaDomains) {
  EXPECT_THAT(faults_after([](Binding& rank) { rank.numa_domains = 2; }),
              ElementsAre(HasSubstr("rank 3 on b spans 2 NUMA domains")));
}

}  // namespace
}  // namespace trainer
