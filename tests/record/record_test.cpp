#include <gmock/gmock.h>

#include "record/minimal_record.hpp"
#include "record/record_json.hpp"
#include "support/files.hpp"
#include "support/json.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Record, IgnoresFieldsOfLaterVersions) {
  const std::string later =
      R"("new": [[1, {"status": 2}], {"a": [[]], "b": {"c": null}}, null], "more": {"schema": 7})";
  EXPECT_EQ(parse_record(with_fields(later)).throughput.value().images_per_second, 51.2);
}

TEST(Record, ReadsADivergedLossAsAGap) {
  EXPECT_FALSE(parse_record(edited("2.3", "null")).epochs.at(0).train_loss);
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
      {edited("false", "0"), "neither true nor false"},
      {R"({"a":)" + std::string(100'000, '['), "nested too deeply"},
      {"{" + std::string(1'000'000, '\n'), "filler"},
      {"{" + repeated(R"("a":1,)", 5000), "too many fields"},
      {"{\"" + std::string(600, 'k') + "\":1}", "name is too long"},
      {with_fields(R"("epochs": [)" + repeated("{},", 100'000) + "{}]"), "epochs is too long"},
      {R"({"a":[)" + repeated("0,", 4'000'000), "too many values"},
      {std::string((64 << 20) + 1, ' '), "too large"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { parse_record(refused.first); },
                testing::ThrowsMessage<InputError>(HasSubstr(refused.second)));
  }
}

TEST(Record, OfEveryReleaseKeepsAllItsFields) {
  int records = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FIXTURES)) {
    if (entry.path().extension() != ".json") continue;
    const std::string text = read_file(entry, max_record_mib);
    const nlohmann::json stored = nlohmann::json::parse(text).flatten();
    const nlohmann::json kept = json::tree_of(parse_record(text)).flatten();
    for (const auto& [field, value] : stored.items())
      EXPECT_EQ(kept.value(field, nlohmann::json()), value) << entry << field;
    ++records;
  }
  EXPECT_GE(records, 12);
}

TEST(Record, OfAnEarlierReleaseGetsTheBytesThatItsRanksSummed) {
  const auto bytes = [](const std::string& settings) {
    const std::string record = with_fields(R"("model": {"gradient_bytes": 1000})");
    return parse_record(edited(R"("image_size": 64)", settings, record)).model.summed_bytes_per_step;
  };
  EXPECT_EQ(bytes(R"("average_every": 0)"), 1000);
  EXPECT_EQ(bytes(R"("bf16_allreduce": true)"), 500);
  EXPECT_EQ(bytes(R"("average_every": 8)"), 250);
  EXPECT_EQ(bytes(R"("average_every": 8, "optimizer": "adamw", "ema": 0.9)"), 500);
}

}  // namespace
}  // namespace trainer
