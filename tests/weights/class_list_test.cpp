#include "weights/class_list.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/folder.hpp"

namespace trainer {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using ClassNames = std::vector<std::string>;

class ClassListFile : public InFolder {
 protected:
  HeadClasses read(std::string_view text, std::size_t count = 3) {
    write_file(folder / "classes", text);
    return read_class_list(folder / "classes", count);
  }
};

TEST_F(ClassListFile, GivesTheSameNamesHoweverItWasSaved) {
  for (const char* text : {
           "owl\nred fox\nant",
           "\xef\xbb\xbfowl\r\nred fox\r\n\r\nant\r\n\r\n",
           "\"owl\"\n\"red fox\"\n\"ant\"\n",
           "'owl',\n'red fox',\n'ant'\n",
           "owl;;\nred fox;;\nant;;\n;;\n",
           "owl,red fox,ant\n",
           "# Our animals\nowl\nred fox\nant\n",
           "names:\n- owl\n- red fox\n- ant\n",
           "Class name\nowl\nred fox\nant\n",
           "0\nowl\nred fox\nant\n",
           ",0\n0,owl\n1,red fox\n2,ant\n",
           "\tanimal name\n0\towl\n1\tred fox\n2\tant\n",
           "\"\",\"x\"\n\"1\",\"owl\"\n\"2\",\"red fox\"\n\"3\",\"ant\"\n",
           "id;images;name\n0;70;owl\n1;12;red fox\n2;9;ant\n",
           ",class,index\n0,ant,2\n1,owl,0\n2,red fox,1\n",
           "0 owl\n1 red fox\n2 ant\n",
           "1. owl\n2. red fox\n3. ant\n",
           "2: ant\n0: owl\n1: red fox\n",
           "ant,2\nowl,0\nred fox,1\n",
           "ant 2\nowl 0\nred fox 1\n",
           R"(["owl", "red fox", "ant"])",
           R"({"2": "ant", "0": "owl", "1": "red fox"})",
           R"({"ant": 2, "owl": 0, "red fox": 1})",
           R"({"animal": {"0": "owl", "1": "red fox", "2": "ant"}})",
           R"({"num_classes": 3, "label2id": {"ant": "2", "owl": "0", "red fox": "1"}})",
       })
    EXPECT_THAT(read(text).names, ElementsAre("owl", "red fox", "ant")) << text;
}

TEST_F(ClassListFile, KeepsNumbersThatArePartOfNames) {
  EXPECT_THAT(read("2\n0\n1\n").names, ElementsAre("2", "0", "1"));
  EXPECT_THAT(read(",0\n0,2\n1,0\n2,1\n").names, ElementsAre("2", "0", "1"));
  EXPECT_THAT(read("stage 2\nstage 1\nstage 3\n").names, ElementsAre("stage 2", "stage 1", "stage 3"));
  EXPECT_THAT(read("002.owl\n001.fox\n003.ant\n").names, ElementsAre("002.owl", "001.fox", "003.ant"));
  EXPECT_THAT(find_outputs({"1", "3", "2 fox"}, read("1 owl\n2 fox\n3 ant\n")), ElementsAre(0, 2, 1));
}

TEST_F(ClassListFile, IsRefusedIfItHasTwoReadings) {
  const std::vector<std::pair<const char*, const char*>> refusals{
      {"", "it has 0 names"},
      {"background\nowl\nfox\nant\n", "it has 4 names"},
      {"label\nowl\nfox\n", "looks like a title"},
      {"0,owl\n1,\n2,ant\n", "has no name"},
      {",name\n2,ant\n0,owl\n1,fox\n", "not in the order of its lines"},
      {"name,images\nowl,3\nfox,1\nant,2\n", "not in the order of its lines"},
      {"0,2\n1,0\n2,1\n", "only numbers"},
      {"\"owl\nfox\nant\n", "quote"},
      {"{0: 'owl',\n1: 'fox',\n2: 'ant'}", "not JSON"},
      {R"({"1": "owl", "2": "fox", "3": "ant"})", "outputs 0 to 2"}};
  for (const auto& refusal : refusals)
    EXPECT_THAT(message_of<InputError>([&] { read(refusal.first); }), HasSubstr(refusal.second))
        << refusal.first;
}

TEST_F(ClassListFile, MatchesAFolderWithAWholeNameOnly) {
  const HeadClasses words = read("sea lion, Otaria\nlion, Panthera leo\ncrane\ncrane\n", 4);
  EXPECT_THAT(find_outputs({"lion", "sea lion", "sea", "crane"}, words),
              ElementsAre(1, 0, no_output, no_output));
  EXPECT_THAT(find_outputs({"n01"}, read("n02 tench, Tinca\nn01 goldfish\n", 2)), ElementsAre(1));
  EXPECT_THAT(find_outputs({"ant", "owl"}, read("owl a bird\nant an insect\n", 2)), ElementsAre(1, 0));
}

TEST_F(ClassListFile, RenamesTheWeightsClassesButDoesNotMoveThem) {
  const HeadClasses numbers{{"0", "2", "1"}, 3}, words{{"ant", "owl", "fox"}, 3};
  EXPECT_THAT(renamed(words, read("Ameise\nEule\nFuchs\n")).names, ElementsAre("Ameise", "Eule", "Fuchs"));
  EXPECT_EQ(renamed(words, read("ant\nfox\nowl\n")).names, words.names);
  EXPECT_EQ(renamed(numbers, read("0 ant\n1 fox\n2 owl\n")).names, words.names);
  EXPECT_THROW(renamed(numbers, read("ant\nfox\nowl\n")), InputError);
  EXPECT_THROW(renamed(words, read("ant\nfox\nbee\n")), InputError);
}

ClassNames sorted_names(fmt::format_string<int&> pattern, int count) {
  ClassNames names;
  names.reserve(count);
  for (int i = 0; i < count; ++i) names.push_back(fmt::format(pattern, i));
  std::ranges::sort(names);
  return names;
}

TEST(FindOutputs, TakesAnUnnamedHeadsOrderOnlyWhereThereIsOne) {
  EXPECT_THAT(find_outputs({"ant", "fox", "owl"}, {{}, 3}), ElementsAre(0, 1, 2));
  EXPECT_THAT(find_outputs({"1", "2", "3"}, {{}, 3}), ElementsAre(0, 1, 2));
  EXPECT_THAT(find_outputs({"fox", "owl"}, {{}, 3}), Each(no_output));
  EXPECT_THAT(find_outputs({"0", "1"}, {{}, 3}), Each(no_output));
  EXPECT_THAT(find_outputs({"Fox", "ant", "owl"}, {{}, 3}), Each(no_output));
  EXPECT_THAT(find_outputs(sorted_names("{}", 12), {{}, 12}), Each(no_output));
  EXPECT_EQ(find_outputs(sorted_names("{}", 12), {{}, 12}, /*are_folders=*/false)[2], 10);
}

TEST(FindOutputs, TakesNumbersForNamesOnlyFromTheFirstOutputToTheLast) {
  const HeadClasses head{{"ant", "fox", "owl"}, 3};
  EXPECT_THAT(find_outputs({"0", "2"}, head), ElementsAre(0, 2));
  EXPECT_THAT(find_outputs({"1", "2"}, head), Each(no_output));
}

TEST(FindOutputs, KnowsImageNetsOrders) {
  ClassNames words(1000, "thing");
  words[0] = "tench, Tinca tinca";
  std::vector<int> in_order(1000);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (const HeadClasses& head : {HeadClasses{{}, 1000}, HeadClasses{words, 1000}}) {
    EXPECT_EQ(find_outputs(sorted_names("n{:08}", 1000), head), in_order);
    EXPECT_EQ(find_outputs(sorted_names("{}", 1000), head)[3], 100);
    EXPECT_THAT(find_outputs(sorted_names("n{:08}", 10), head), Each(no_output));
    ClassNames alphabetical = sorted_names("n{:08}", 999);
    alphabetical.insert(alphabetical.begin(), "abacus");
    EXPECT_THAT(find_outputs(alphabetical, head), Each(no_output));
  }
}

}  // namespace
}  // namespace trainer
