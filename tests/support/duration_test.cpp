#include <gtest/gtest.h>

#include "support/clock.hpp"

namespace trainer {
namespace {

TEST(ParseTime, ReadsTheFormsOfSbatchAndUnits) {
  const std::vector<std::pair<const char*, double>> cases{
      {"0", 0},          {"90", 5400},          {"2:30", 150}, {"24:00:00", 86400}, {"1-2", 93600},
      {"1-2:03", 93780}, {"1-02:03:04", 93784}, {"90s", 90},   {"5m", 300},         {"1.5h", 5400}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(parse_time(text), seconds) << text;
}

TEST(ParseTime, RefusesAnythingElse) {
  for (const char* text : {"", "UNLIMITED", "INVALID", "-5", "1--2", "5:", ":5", "1:2:3:4", "1e3", "inf",
                           "nan", "1h30m", "5 m", " 5", "5ss"}) {
    EXPECT_FALSE(parse_time(text)) << text;
  }
}

}  // namespace
}  // namespace trainer
