#include <gmock/gmock.h>

#include <map>

#include "support/json.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

struct Message {
  std::uint64_t checksum = 0;
  std::optional<double> loss;
  Omissible<std::string> error;
  std::map<std::string, std::vector<int>> lists;
  TRAINER_FIELDS(checksum, loss, error, lists)
};

TEST(Json, KeepsEveryBitAndLeavesOutWhatIsEmpty) {
  EXPECT_EQ(to_json_text(Message{}), R"({"checksum":0,"lists":{}})");
  const Message sample{UINT64_MAX - 1, 0.1 + 0.2, "line\nbreak", {{"a", {1, 2}}, {"b", {}}}};
  EXPECT_EQ(from_json_text<Message>(to_json_text(sample)).fields(), sample.fields());
}

TEST(Json, NamesTheFieldThatDoesNotFit) {
  EXPECT_THAT([] { from_json_text<Message>(R"({"lists": {"a": [1, -2]}})"); },
              testing::ThrowsMessage<InputError>(HasSubstr("lists.a is not a whole number")));
}

}  // namespace
}  // namespace trainer
