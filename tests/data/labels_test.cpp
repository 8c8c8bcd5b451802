#include "data/archives/shard_names.hpp"
#include "data/archives/source_files.hpp"
#include "data/splits.hpp"
#include "data/storage/annotations.hpp"

namespace trainer {
namespace {

Annotations read_table(const std::string& text, const std::string& column = "") {
  return parse_annotations(text, {"1.jpg", "2.jpg", "3.jpg"}, {column});
}

Annotations classes_are(const char* first, const char* second, const char* third) {
  return {{"1.jpg", first}, {"2.jpg", second}, {"3.jpg", third}};
}

TEST(Annotations, ReadTheSameHoweverTheyWereSaved) {
  using namespace std::string_literals;
  const std::string plain = "1.jpg\ta\t0\t32\t9\t9\n2.jpg\tb\t4\t5\t9\t9\n3.jpg\ta\t4\t5\t9\t9\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : plain) utf16 += {letter, '\0'};
  for (const std::string& text : {
           plain,
           utf16,
           "\xef\xbb\xbf"s + plain,
           plain + plain,
           "The validation labels\n"s + plain,
           "1.jpg\ta\r\n2.jpg\t\tb\r3.jpg\ta"s,
           "\n  1.jpg   a \n \t\n2.jpg \t b \t\n\n3.jpg\xc2\xa0 a"s,
           "file,class\n# 1.jpg,odd\n\"1.jpg\",\"a\",\n'2.jpg', 'b'\nimages\\3.jpg,a\n"s,
           "sep=;\nOur labels;;\n;;\nFile name;Note;Class name\n1.jpg;\"x;\ny\";a\n2.jpg;;b\n3.jpg;1,5;a\n"s,
           "1 a\n2 b\n3 a\n"s,
           "a|1.jpg\nb|2.jpg\na|3.jpg\n"s,
           "label;id\na;1\nb;2\na;3\n"s,
           ",image_id,species\n1,3,a\n2,1,a\n3,2,b\n"s,
           ",Unnamed: 0,0,1\n0,7,1.jpg,a\n1,3,2.jpg,b\n2,9,3.jpg,a\n"s,
           "0,1.jpg,a\n1,2.jpg,b\n2,3.jpg,a\n"s,
           "\"file\" \"species\"\n\"4\" \"1.jpg\" \"a\"\n\"2\" \"2.jpg\" \"b\"\n\"9\" \"3.jpg\" \"a\"\n"s,
           "# file,width,class\n1.jpg,2,a\n2.jpg,1,b\n3.jpg,1,a\n"s,
           "file,label\n1.jpg,a\nfile,label\n2.jpg,b\n3.jpg,a\nTotal,3\n"s,
           "file,split,label\n1.jpg,val,a\n2.jpg,val,b\n3.jpg,val,a\n4.jpg,train,c\n"s,
           "ImageId,PredictionString\n1,a 0 1 2 3 a 4 5 6 7 \n2,b 0 1 2 3\n3,a 0 1 2 3\n"s,
       }) {
    EXPECT_EQ(read_table(text), classes_are("a", "b", "a")) << text;
  }
  EXPECT_EQ(parse_annotations("my dog.jpg collie\n2.jpg pug", {"my dog.jpg", "2.jpg"}),
            (Annotations{{"my dog.jpg", "collie"}, {"2.jpg", "pug"}}));
}

TEST(Annotations, KeepNamesAndReadWholeNumbers) {
  EXPECT_EQ(read_table("1.jpg,F'\n2.jpg,\"6\"\" nail\"\n3.jpg,\"tench, Tinca\""),
            classes_are("F'", "6\" nail", "tench, Tinca"));
  EXPECT_EQ(read_table("1.jpg,0.0\n2.jpg,1.2e+01\n3.jpg,007"), classes_are("0", "12", "007"));
  EXPECT_EQ(read_table("1.jpg;0,0\n2.jpg;1,0\n3.jpg;1"), classes_are("0", "1", "1"));
  EXPECT_EQ(read_table("1.jpg,1.0\n2.jpg,1.5\n3.jpg,2.0"), classes_are("1.0", "1.5", "2.0"));
  EXPECT_EQ(read_table("1.jpg,\u00e9\n2.jpg,e\u0301\n3.jpg,e"), classes_are("\u00e9", "\u00e9", "e"));
  EXPECT_EQ(read_table("1.jpg,-1\n2.jpg,1\n3.jpg,1"), classes_are("-1", "1", "1"));
  EXPECT_EQ(read_table("1.jpg,?\n2.jpg,!\n3.jpg,none"), classes_are("?", "!", "none"));
}

TEST(Annotations, TakeTheColumnThatIsNamed) {
  const std::string rows = "1.jpg,x,a\n2.jpg,x,b\n3.jpg,y,c\n";
  EXPECT_EQ(read_table("file,label,genus\n" + rows, "genus"), classes_are("a", "b", "c"));
  EXPECT_EQ(read_table(rows, "2"), classes_are("x", "x", "y"));
  EXPECT_THROW(read_table("file,label,genus\n" + rows, "family"), FormatError);
}

TEST(Annotations, AreNeverGuessed) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"file,owner,genus\n1.jpg,x,a\n", "columns owner, genus; choose one with --label-column"},
      {"file,label,class\n1.jpg,0,a\n", "columns label, class;"},
      {"1.jpg,x,3\n2.jpg,y,4\n", "columns 2, 3;"},
      {"1.jpg border collie\n2.jpg pug\n", "columns 2, 3;"},
      {"file,a,b\n1.jpg,1,0\n2.jpg,0,1\n", "in one column"},
      {"1.jpg 1 0 0 0 0\n2.jpg 0 1 0 0 0\n", "in one column"},
      {"file,label\n1.jpg,tench, Tinca\n", "line 2 has more cells than the header"},
      {"file,label,by\n1.jpg,a,x\nfile,by,label\n2.jpg,x,b\n", "line 3 begins a table with other columns"},
      {"1.jpg,a\n2.jpg,\"b\n3.jpg,c\n", "line 2 has a quote that is not closed"},
      {"1.jpg,a\n2.jpg,NA\n", "line 2 gives 2.jpg no class, but NA"},
      {"1.jpg,a\n2.jpg,#N/A\n", "no class"},
      {"1.jpg,0.0\n2.jpg,-1.0\n3.jpg,1.0\n", "line 2 gives 2.jpg no class"},
      {"1.jpg,a\n2.jpg,b\n3.jpg,a|b\n", "lists several classes"},
      {std::string("PK\3\4\0", 5), "is not text"}};
  for (const auto& [text, words] : cases) {
    try {
      read_table(text);
      ADD_FAILURE() << text;
    } catch (const FormatError& error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error.what());
    }
  }
}

TEST(Shards, AreToldFromClassesByTheirNames) {
  EXPECT_TRUE(are_shard_names({"000.tar", "001.tar"}));
  EXPECT_TRUE(are_shard_names({"images_1.zip", "images_2.zip"}));
  EXPECT_TRUE(are_shard_names({"part_a.tar", "part_b.tar"}));
  EXPECT_FALSE(are_shard_names({"n01440764.tar", "n01443537.tar"}));
  EXPECT_FALSE(are_shard_names({"class_0.tar", "class_1.tar"}));
  EXPECT_FALSE(are_shard_names({"001.Albatross.tar", "002.Auklet.tar", "car.tar"}));
}

TEST(Shards, MustAllBeThereOnce) {
  const auto refused = [](const std::vector<std::string>& paths, std::string_view words) {
    return refuses([&] { require_all_shards(paths, {}); }, words);
  };
  EXPECT_TRUE(refused({"a-0-of-3.tar", "a-1-of-3.tar"}, "such as number 2"));
  EXPECT_TRUE(refused({"a-00001-of-00002-9f.parquet"}, "1 of the 2 shards"));
  EXPECT_TRUE(refused({"a-0004.tar.gz", "a-0007.tar.gz"}, "2 of the 4 shards"));
  EXPECT_TRUE(refused({"a-0-of-1.parquet", "a-0-of-2.parquet", "a-1-of-2.parquet"}, "versions of the same"));
  EXPECT_NO_THROW(require_all_shards({"a-0.tar", "a-2.tar"}, {.skip_bad_images = true}));
  EXPECT_NO_THROW(require_all_shards({"a-1-of-2.tar", "a-2-of-2.tar", "2019.zip", "2021.zip", "n00000001.tar",
                                      "n00000003.tar", "x/8.tar", "x/9.tar", "x/10.tar"},
                                     {}));
}

using Archives = SplitTest;

TEST_F(Archives, MayNotChangeBetweenTheirTwoReadings) {
  put("set/a/1.jpg");
  put("set/b/2.jpg");
  const auto archive = [&](const char* classes) {
    const std::string command = "cd '" + root.string() + "' && tar cf new.tar -C set " + classes;
    ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
    fs::rename(root / "new.tar", root / "set.tar");
  };
  archive("a b");
  const std::unique_ptr<PackSource> source = open_archives({{root / "set.tar"}}, {root / "set.tar"});
  const auto replace = [&](const StoredFile& /*file*/) { archive("b a"); };
  EXPECT_TRUE(refuses([&] { source->read_files(replace); }, "set.tar changed while it was being packed"));
}

}  // namespace
}  // namespace trainer
