#include <map>

#include "data/split_checks.hpp"
#include "data/splits.hpp"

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
  touch({"t/b/images/1.JPEG",
         "t/b/2.Png",
         "t/a/x/y/3.jpg",
         "t/B/4.JpG",
         "t/a/a_boxes.txt",
         "t/.DS_Store",
         "t/b/images/._1.JPEG",
         "t/.ipynb_checkpoints/5.jpg",
         "t/a/.ipynb_checkpoints/3-checkpoint.jpg",
         "t/__MACOSX/a/6.jpg",
         "t/a/Thumbs.db",
         "t/preview.png",
         "t/a/@eaDir/3.jpg/THUMB.jpg",
         "t/#recycle/a/7.jpg",
         "t/B/4.CR2",
         "t/B/4.JpG.json",
         "t/B/MD5SUMS",
         "t/b.tar",
         "t/B/B.tar",
         "t/labels.csv.gz",
         "t/mean.npy"});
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
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n2.JPEG a\n", "lacks, such as 2.JPEG"));
  EXPECT_TRUE(with("0.JPEG a\r\n\r\n1.JPEG\r\n", "line 3 gives 1.JPEG no class"));
  EXPECT_TRUE(with("0.JPEG,a\n1.JPEG,,0,0\n", "line 2 gives 1.JPEG no class"));
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n0.JPEG b\n", "line 3 gives 0.JPEG a second class"));
  put("val/b/0.JPEG");
  EXPECT_TRUE(with("0.JPEG a\n1.JPEG a\n", "puts b/0.JPEG in class a"));
}

TEST_F(Tree, ImagesAreLeftOutOnlyOnRequest) {
  const std::vector<std::pair<Names, const char*>> cases{
      {{"a/9.HEIC", "a/8.jpg.1", "b/7.jpg.part", "b/0a1b"}, "4 file(s) look like images"},
      {{"c.tar", "d.7z", "a/more.zip.crdownload"}, "3 archive(s) lie among the images"},
      {{"8.jpg", "9.jpg"}, "2 images are in no class folder"}};
  for (const auto& [names, words] : cases) {
    fs::remove_all(root / "t");
    touch({"t/a/1.jpg", "t/b/2.jpg"});
    for (const std::string& name : names) put("t/" + name);
    EXPECT_TRUE(refused("t", words));
    EXPECT_EQ(Dataset::open(root / "t", {}, {.skip_bad_images = true}).size(), 2U);
  }
}

TEST_F(Tree, ClassesToTrainOnAreSeveralAndDistinct) {
  const auto train_on = [&](const Names& folders) {
    fs::remove_all(root / "t");
    for (const std::string& folder : folders) put("t/" + folder + "/1.jpg");
    require_plausible_classes(Dataset::open(root / "t").index(), "t");
  };
  const std::vector<std::pair<Names, const char*>> wrong{
      {{"a/images"}, "only one class, a, so there is nothing to learn; name the folder"},
      {{"photos/a", "photos/b"}, "did you mean t/photos?"},
      {{"2023/a", "2023/b", "2024/a", "2024/b"}, "splits of a data set; name one, such as t/2023"},
      {{"east/a", "east/b", "east/c", "west/a", "west/b"}, "splits of a data set"},
      {{"fold1/a", "fold1/b", "fold2/a", "fold2/b", "fold3/a", "fold3/b", "fold4/a"}, "splits of a data set"},
      {{"test", "val"}, "splits of a data set"},
      {{"caf\u00e9", "cafe\u0301"}, "differ only in"},
      {{"Sea_lion", "sea lion"}, "differ only in"},
      {{"cat", "cat."}, "differ only in"},
      {{"01", "1"}, "differ only in"},
      {{"ox", "ox "}, "differ only in"}};
  for (const auto& [folders, words] : wrong)
    EXPECT_TRUE(refuses([&, &given = folders] { train_on(given); }, words));
  for (const Names& folders : std::vector<Names>{{"A", "a"},
                                                 {"freight_train", "steam_train"},
                                                 {"a/cam1", "a/cam2", "b/cam1", "b/cam2"},
                                                 {"a/x", "a/y", "b/x", "b/y", "c/x", "c/y", "d/x", "d/y"}})
    EXPECT_NO_THROW(train_on(folders)) << folders[0];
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
