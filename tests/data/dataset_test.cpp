#include <map>

#include "data/splits.hpp"
#include "data/storage/annotations.hpp"

namespace trainer {
namespace {

using Labels = std::multimap<std::string, int>;
using Names = std::vector<std::string>;

class Tree : public SplitTest {
 protected:
  void touch(const Names& names) const {
    for (const std::string& name : names) put(name);
  }

  Labels labels(const std::string& folder, const Names& classes = {}) const {
    const Dataset dataset = Dataset::open(root / folder, classes);
    Labels found;
    for (std::size_t i = 0; i < dataset.size(); ++i) {
      found.emplace(fs::path(dataset.name(i)).filename(), dataset.label(i));
    }
    return found;
  }

  testing::AssertionResult refused(const std::string& folder, std::string_view text,
                                   const Names& classes = {}) {
    return refuses([&] { labels(folder, classes); }, text);
  }
};

TEST_F(Tree, ClutterIsIgnoredAndExtensionsHaveAnyCase) {
  touch({"t/b/images/1.JPEG", "t/b/2.Png", "t/a/x/y/3.jpg", "t/B/4.JpG", "t/a/a_boxes.txt", "t/.DS_Store",
         "t/b/images/._1.JPEG", "t/.ipynb_checkpoints/5.jpg", "t/a/.ipynb_checkpoints/3-checkpoint.jpg",
         "t/__MACOSX/a/6.jpg", "t/a/Thumbs.db", "t/preview.png", "t/a/7.jpg.part"});
  EXPECT_EQ(labels("t/"), (Labels{{"4.JpG", 0}, {"3.jpg", 1}, {"1.JPEG", 2}, {"2.Png", 2}}));
}

TEST_F(Tree, EveryWayToSortValidationGivesTheSameLabels) {
  const std::vector<Names> layouts{
      {"images/0.JPEG", "images/1.JPEG"},
      {"0.JPEG", "1.JPEG"},
      {"c/0.JPEG", "a/1.JPEG", "images/.keep"},
      {"c/images/0.JPEG", "a/images/1.JPEG", "b/images/.keep"},
      {"images/c/0.JPEG", "images/a/1.JPEG"},
      {"c/0.JPEG", "a/1.JPEG", "images/0.JPEG", "images/1.JPEG"},  // Copied
      {"c/0.JPEG", "images/1.JPEG"},                               // Stopped halfway
  };
  const Labels expected{{"0.JPEG", 2}, {"1.JPEG", 0}};
  for (const Names& layout : layouts) {
    SCOPED_TRACE(testing::PrintToString(layout));
    fs::remove_all(root / "val");
    put("val/val_annotations.txt", "0.JPEG\tc\t0\t0\t9\t9\n1.JPEG\ta\t0\t0\t9\t9\n");
    for (const std::string& name : layout) put("val/" + name);
    EXPECT_EQ(labels("val", {"a", "b", "c"}), expected);
    if (layout[0].starts_with("images/")) {
      EXPECT_EQ(labels("val/images/", {"a", "b", "c"}), expected);
    }
  }
}

TEST_F(Tree, AnnotationsMustMatchTheImages) {
  touch({"val/images/0.JPEG", "val/images/1.JPEG"});
  EXPECT_TRUE(refused("val", "have no classes; add val_annotations.txt"));
  EXPECT_TRUE(refused("val/images", "have no classes"));
  const auto with = [&](std::string_view text, std::string_view message) {
    put("val/val_annotations.txt", text);
    return refused("val", message);
  };
  EXPECT_TRUE(with("", "no line gives a class to images/0.JPEG"));
  EXPECT_TRUE(with("0.JPEG a\n", "no line gives a class to images/1.JPEG"));
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n2.JPEG a\n", "names 2.JPEG, which is missing"));
  EXPECT_TRUE(with("0.JPEG a\r\n\r\n1.JPEG\r\n", "line 3 gives 1.JPEG no class"));
  EXPECT_TRUE(with("0.JPEG,a\n1.JPEG,,0,0\n", "line 2 gives 1.JPEG no class"));
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n0.JPEG b\n", "line 3 gives 0.JPEG a second class"));
  put("val/b/0.JPEG");
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n", "puts b/0.JPEG in class a"));
}

TEST(Annotations, ReadTheSameHoweverTheyWereSaved) {
  using namespace std::string_literals;
  const std::string plain = "0.JPEG\tn1\t0\t32\n1.JPEG\tn2\t4\t5\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : plain) utf16 += {letter, '\0'};
  for (const std::string& text : {
           plain,
           utf16,
           "\xef\xbb\xbf"s + plain,
           plain + plain,
           "0.JPEG\tn1\r\n1.JPEG\tn2\r\n"s,
           "0.JPEG\tn1\r1.JPEG\tn2"s,
           "\n  0.JPEG   n1 0 32 \n \t\n1.JPEG \t n2 \t4\n\n"s,
           "file,class\n# 0.JPEG is odd\n\"0.JPEG\",\"n1\",0\n1.JPEG; n2;4\n"s,
           "images/0.JPEG\xc2\xa0n1\nimages\\1.JPEG\tn2\n"s,
       }) {
    EXPECT_EQ(parse_annotations(text), (Annotations{{"0.JPEG", "n1"}, {"1.JPEG", "n2"}})) << text;
  }
  EXPECT_EQ(parse_annotations("my dog.jpg\tborder collie\t1"),
            (Annotations{{"my dog.jpg", "border collie"}}));
}

TEST(Annotations, MayHaveAnyColumnsAndNamesWithoutExtensions) {
  for (const char* text : {
           "1 n1\n2 n2\n",
           "n1,1.JPEG\nn2,2.JPEG\n",
           "label;id\nn1;1\nn2;2\n",
           ",image_id,label\n0,1,n1\n1,2,n2\n",
           "filename,width,class\n1.JPEG,2,n1\n2.JPEG,1,n2\n",
           "The validation labels\n1.JPEG\tn1\t0\n2.JPEG\tn2\t0\n",
           "ImageId,PredictionString\n1,n1 0 1 2 3 n1 4 5 6 7 \n2,n2 0 1 2 3\n",
       }) {
    EXPECT_EQ(parse_annotations(text, {"1.JPEG", "2.JPEG"}),
              (Annotations{{"1.JPEG", "n1"}, {"2.JPEG", "n2"}}))
        << text;
  }
  EXPECT_EQ(parse_annotations("my dog.jpg collie\n\"a,b.jpg\",\"tench, Tinca\"\nc,d.jpg,x",
                              {"my dog.jpg", "a,b.jpg", "c,d.jpg"}),
            (Annotations{{"my dog.jpg", "collie"}, {"a,b.jpg", "tench, Tinca"}, {"c,d.jpg", "x"}}));
}

TEST_F(Tree, MistakesAreNamed) {
  EXPECT_TRUE(refused("absent", "absent: No such file"));
  EXPECT_TRUE(refuses([] { Dataset::open(""); }, "is not a path"));
  touch({"empty/a/notes.txt", "set/train/a/1.jpg", "set/val/z/1.jpg", "half/a/1.jpg", "half/b/b_boxes.txt"});
  EXPECT_TRUE(refused("empty", "holds no images"));
  EXPECT_TRUE(refused("set", "holds whole splits"));
  EXPECT_TRUE(refused("set/val", "z/1.jpg is of class z, which the training set lacks", {"a"}));
  EXPECT_TRUE(refused("half", "class b in"));
  put("set.zip", "PK\3\4");
  EXPECT_TRUE(refused("set.zip", "set.zip is an archive; pack it first"));
  put("notes.txt", "text");
  EXPECT_TRUE(refused("notes.txt", "neither a folder nor a pack"));
}

TEST_F(Tree, LinksAreFollowedUnlessBrokenOrCircular) {
  touch({"elsewhere/1.jpg", "t/b/2.jpg"});
  fs::create_symlink("../elsewhere", root / "t/a");
  fs::create_symlink("2.jpg", root / "t/b/3.jpg");
  EXPECT_EQ(labels("t"), (Labels{{"1.jpg", 0}, {"2.jpg", 1}, {"3.jpg", 1}}));
  fs::create_symlink("..", root / "t/b/up");
  EXPECT_TRUE(refused("t", "links back"));
  fs::remove(root / "t/b/up");
  fs::remove_all(root / "elsewhere");
  EXPECT_TRUE(refused("t", "t/a: No such file"));
}

TEST_F(Tree, TheFingerprintFollowsNamesAndLabelsButNotPlace) {
  touch({"x/a/1.jpg", "x/b/2.jpg", "y/a/1.jpg", "y/b/2.jpg", "z/a/1.jpg", "z/b/3.jpg"});
  const std::uint64_t fingerprint = Dataset::open(root / "x").fingerprint();
  EXPECT_EQ(Dataset::open(root / "y").fingerprint(), fingerprint);
  EXPECT_NE(Dataset::open(root / "z").fingerprint(), fingerprint);
  EXPECT_NE(Dataset::open(root / "x", {"b", "a"}).fingerprint(), fingerprint);
}

TEST_F(Tree, OtherRanksNeedNotListIt) {
  const Dataset dataset = make_split(4);
  fs::remove_all(root / "train");
  EXPECT_EQ(Dataset::deserialize(dataset.serialize()).fingerprint(), dataset.fingerprint());
}

}  // namespace
}  // namespace trainer
