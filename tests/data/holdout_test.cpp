#include "data/holdout.hpp"

#include <set>

#include "data/file_survey.hpp"
#include "data/overlap.hpp"
#include "data/splits.hpp"

namespace trainer {
namespace {

class HeldOut : public SplitTest {
 protected:
  /// Each class gets `count` more files, which differ from all others.
  void add(const std::string& split, std::initializer_list<const char*> classes, int count) {
    for (const char* name : classes) {
      for (int i = 0; i < count; ++i, ++files_)
        put(split + "/" + name + "/" + std::to_string(files_) + ".jpg", std::to_string(files_));
    }
  }
  Dataset open(const std::string& split = "train") const { return Dataset::open(root / split); }
  static Checksums contents(const Dataset& whole) { return read_checksums(whole, 0, whole.size(), {}); }
  static std::set<std::uint64_t> set_of(const Checksums& sums) { return {sums.begin(), sums.end()}; }

  Holdout choose(const EarlierStage& earlier = {}, double fraction = 0.25) const {
    return choose_holdout(open(), contents(open()), fraction, earlier);
  }
  EarlierStage first_stage() const { return {"first", open().classes(), {choose()}}; }

 private:
  int files_ = 0;
};

TEST_F(HeldOut, DoNotDependOnNames) {
  add("train", {"a", "b"}, 20);
  const Holdout before = choose();
  EXPECT_EQ(before.places.size(), 10);
  fs::rename(root / "train/a", root / "train/z");
  for (int i = 0; i < 20; ++i)
    fs::rename(root / "train/z" / (std::to_string(i) + ".jpg"),
               root / "train/z" / (std::to_string(999 - i) + ".jpg"));
  EXPECT_EQ(set_of(choose().contents), set_of(before.contents));
}

TEST_F(HeldOut, KeepCopiesOnOneSideEvenAcrossClasses) {
  add("train", {"a", "b"}, 20);
  fs::copy(root / "train/a", root / "train/b/copies");
  fs::copy(root / "train/a", root / "train/b/more");
  const Holdout holdout = choose();
  const Checksums all = contents(open());
  const std::vector<std::uint32_t> kept = places_besides(holdout.places, all.size());
  EXPECT_GT(kept.size(), all.size() / 2);
  for (const std::uint32_t image : kept) EXPECT_FALSE(set_of(holdout.contents).contains(all[image]));
}

TEST_F(HeldOut, StayTheSameInALaterStageAndOnlyNewClassesAddSome) {
  add("train", {"a", "b"}, 20);
  const EarlierStage first = first_stage();
  add("train", {"a", "b"}, 30);
  EXPECT_EQ(set_of(choose(first).contents), set_of(first.seen.holdout->contents));
  add("train", {"c"}, 8);
  EXPECT_EQ(choose(first).places.size(), 12);
  EXPECT_EQ(find_holdout(open(), contents(open()), first).places.size(), 10);
  EXPECT_TRUE(refuses([&] { choose(first, 0.5); }, "give --val-fraction 0.25"));
}

TEST_F(HeldOut, AreFoundByNameWhereAllBytesHaveChanged) {
  add("train", {"a", "b"}, 20);
  const EarlierStage first = first_stage();
  const Dataset whole = open();
  for (std::size_t i = 0; i < whole.size(); ++i)
    put("train/" + std::string(whole.name(i)), "shrunk " + whole.read(i));
  EXPECT_EQ(choose(first).places, first.seen.holdout->places);
  fs::remove(whole.path() / whole.name(0));
  EXPECT_TRUE(refuses([&] { find_holdout(open(), contents(open()), first); }, "no longer known"));
}

TEST_F(HeldOut, CannotComeFromWhatAnEarlierStageWasTrainedOn) {
  add("train", {"a", "b"}, 20);
  const EarlierStage first{"first", open().classes(), {.trained = contents(open())}};
  EXPECT_TRUE(refuses([&] { choose(first); }, "first was trained on the images of"));
  fs::rename(root / "train", root / "old");
  add("train", {"a", "b"}, 20);
  EXPECT_EQ(choose(first).places.size(), 10);

  const ImageSample training = sample_images(open(), 99, {}), validation = sample_images(open("old"), 99, {});
  require_no_overlap({open(), training}, {open("old"), validation}, {});
  EXPECT_TRUE(refuses([&] { require_no_overlap({open(), training}, {open("old"), validation}, first); },
                      "among those that first was trained on"));
}

TEST_F(HeldOut, ASampleOfALargeSetShowsRenamedCopies) {
  add("train", {"a", "b"}, 500);
  const Dataset whole = open();
  for (std::size_t i = 0; i < whole.size(); i += 2)
    put("val/a/v" + std::to_string(i) + ".jpg", whole.read(i));
  const ImageSample training = sample_images(whole, 30, {}), validation = sample_images(open("val"), 500, {});
  EXPECT_TRUE(refuses([&] { require_no_overlap({whole, training}, {open("val"), validation}, {}); },
                      "are training images too"));
}

using Survey = HeldOut;

TEST_F(Survey, GoesByTheBytesOfASmallFolderAndByTheTimesOfALargeOne) {
  add("train", {"a", "b"}, 20);
  const auto survey = [&] {
    const SurveyedSplit split = FileSurvey({open()}, {.threads = 2}).result().at(0);
    return std::pair(split.contents, split.times);
  };
  const auto touch = [&] {
    fs::last_write_time(root / "train/a/7.jpg",
                        fs::last_write_time(root / "train/a/7.jpg") - std::chrono::hours(1));
  };
  const auto small = survey();
  touch();
  EXPECT_EQ(survey(), small);
  put("train/a/7.jpg", "x");
  EXPECT_NE(survey(), small);

  fs::resize_file(root / "train/a/0.jpg", std::size_t{1} << 30);
  const auto large = survey();
  EXPECT_NE(large.second, small.second);
  EXPECT_EQ(survey(), large);
  touch();
  EXPECT_NE(survey(), large);
}

}  // namespace
}  // namespace trainer
