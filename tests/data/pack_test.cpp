#include "data/pack.hpp"
#include "data/file_survey.hpp"

#include <array>
#include <future>

#include "data/splits.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

using Packing = SplitTest;

std::string content(const fs::path& path) { return read_file(path, 64); }

TEST_F(Packing, GivesTheBitsOfTheFolders) {
  const Dataset folders = make_split(300);
  EXPECT_EQ(write_pack(DatasetSource(folders), root / "p").images, 300);
  const auto expected = epoch_inputs(folders);
  fs::remove_all(root / "train");
  const Dataset pack = Dataset::deserialize(Dataset::open(root / "p").serialize());
  EXPECT_EQ(pack.fingerprint(), folders.fingerprint());
  EXPECT_EQ(epoch_inputs(pack), expected);
}

TEST_F(Packing, AValidationPackTakesTheClassNumbersOfTraining) {
  put("val/c/1.jpg", noise_jpeg(0));
  put("val/b/.keep");
  write_pack(DatasetSource(Dataset::open_with_own_classes(root / "val")), root / "p");
  EXPECT_EQ(Dataset::open(root / "p", {"a", "b", "c"}).label(0), 2);
  EXPECT_TRUE(
      refuses([&] { Dataset::open(root / "p", {"a", "b"}); }, "class c, which the training set lacks"));
}

TEST_F(Packing, BadImagesAreRefusedOrLeftOut) {
  const Dataset folders = make_split(6);
  put("train/b/4.jpg");
  EXPECT_TRUE(refuses([&] { write_pack(DatasetSource(folders), root / "out/p"); }, "b/4.jpg is empty"));
  EXPECT_TRUE(fs::is_empty(root / "out"));
  EXPECT_EQ(write_pack(DatasetSource(folders), root / "p", {.bad_images = BadImages::leave_out}).images, 5);
  fs::remove(root / "train/b/4.jpg");
  EXPECT_EQ(epoch_inputs(Dataset::open(root / "p")), epoch_inputs(Dataset::open(root / "train")));
}

TEST_F(Packing, NoDamageGoesUnnoticed) {
  write_pack(DatasetSource(make_split(2)), root / "p");
  const std::string good = content(root / "p");
  const auto is_refused = [&](const std::string& bytes) {
    put("bad", bytes);
    return refuses([&] { epoch_inputs(Dataset::open(root / "bad")); }, (root / "bad").string());
  };
  for (std::size_t at = 0; at < good.size(); at += at < 16 || at + 200 > good.size() ? 1 : 97) {
    std::string flipped = good;
    flipped[at] ^= 0x10;
    ASSERT_TRUE(is_refused(flipped)) << at;
    ASSERT_TRUE(is_refused(good.substr(0, at))) << at;
  }
}

TEST_F(Packing, AFooterThatClaimsATerabyteIndexIsRefusedUnread) {
  const std::array<std::uint64_t, 3> start{1, 16, 0};  // The format, and a table of one empty image
  const std::array<std::uint64_t, 4> footer{16, 1, 0, 0};
  std::ofstream file(root / "p", std::ios::binary);
  (file << "TRNRPACK").write(reinterpret_cast<const char*>(start.data()), sizeof start);
  ASSERT_TRUE(
      file.seekp(1LL << 40).write(reinterpret_cast<const char*>(footer.data()), sizeof footer).flush());
  EXPECT_TRUE(refuses([&] { Dataset::open(root / "p"); }, "its footer is wrong"));
}

TEST_F(Packing, RanksMustSeeTheSamePack) {
  const Dataset folders = make_split(3);
  write_pack(DatasetSource(folders), root / "p");
  const std::string shared = Dataset::open(root / "p").serialize();
  put("train/a/0.jpg", noise_jpeg(99));
  write_pack(DatasetSource(folders), root / "p");
  EXPECT_TRUE(refuses([&] { Dataset::deserialize(shared); }, "not the same pack"));
}

TEST(PackOfFormat1, KeepsItsNamesLabelsAndFingerprint) {
  const Dataset pack = Dataset::open(FIXTURES "/format-1.pack");
  ASSERT_EQ(pack.size(), 4);
  EXPECT_EQ(pack.classes(), (std::vector<std::string>{"n00000000", "n00000001"}));
  EXPECT_EQ(pack.name(2), "n00000001/images/n00000001_0.JPEG");
  EXPECT_EQ(pack.label(2), 1);
  EXPECT_EQ(epoch_inputs(pack).size(), 4);
  // Checkpoints hold the fingerprint, so a change to it would refuse to resume them.
  EXPECT_EQ(pack.fingerprint(), 0x4b6daf88e3ce158fU);
}

class Staging : public SplitTest {
 protected:
  /// Returns how many images this call had to copy.
  std::size_t stage(Dataset dataset) const { return stage_and_keep(dataset); }
  std::size_t stage_and_keep(Dataset& dataset) const {
    std::size_t copied = 0;
    const PassOptions options{{.threads = 3}, [&](std::size_t done) { copied = done; }};
    dataset.stage(root / "node", stamp_of(dataset, options), options);
    return copied;
  }

  std::vector<fs::path> staged_files(std::string_view part) const {
    std::vector<fs::path> found;
    for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(root / "node"), {})) {
      if (path.extension().string().starts_with(part)) found.push_back(path);
    }
    return found;
  }
};

TEST_F(Staging, TheCopyReplacesFoldersOrAPack) {
  write_pack(DatasetSource(make_split(6)), root / "p");
  for (const char* source : {"train", "p"}) {
    Dataset dataset = Dataset::open(root / source, {"c", "b", "a"});
    const auto expected = epoch_inputs(dataset);
    EXPECT_EQ(stage(dataset), 6);
    EXPECT_EQ(stage(dataset), 0);
    dataset.use_staged(root / "node", stamp_of(dataset, {}));
    if (fs::is_directory(root / source)) fs::remove_all(root / source);
    EXPECT_EQ(epoch_inputs(dataset), expected);
  }
}

TEST_F(Staging, AStaleOrCutCopyIsMadeAgain) {
  Dataset dataset = make_split(6);
  stage(dataset);
  put("train/a/0.jpg", noise_jpeg(99, 30, 30));
  EXPECT_EQ(stage(dataset), 6);
  fs::resize_file(staged_files(".pack").at(0), 1000);
  EXPECT_EQ(stage(dataset), 6);
  const auto expected = epoch_inputs(dataset);
  dataset.use_staged(root / "node", stamp_of(dataset, {}));
  EXPECT_EQ(epoch_inputs(dataset), expected);
}

TEST_F(Staging, ACopyThatIsCutShortInARunGivesWayToTheOriginal) {
  Dataset dataset = make_split(60);
  const auto expected = epoch_inputs(dataset);
  stage(dataset);
  dataset.use_staged(root / "node", stamp_of(dataset, {}));
  fs::resize_file(staged_files(".pack").at(0), 1000);
  EXPECT_EQ(epoch_inputs(dataset), expected);
}

TEST_F(Staging, BadImagesKeepTheirOwnNamesAndFaults) {
  Dataset dataset = make_split(3);
  fs::remove(root / "train/b/1.jpg");
  stage(dataset);
  dataset.use_staged(root / "node", stamp_of(dataset, {}));
  EXPECT_TRUE(refuses([&] { epoch_inputs(dataset); }, "train/b/1.jpg cannot be read: No such file"));
}

TEST_F(Staging, AJobWaitsForAnotherThatIsCopying) {
  const Dataset dataset = make_split(6);
  std::future<std::size_t> second;
  const auto start_second = [&](std::size_t done) {
    if (done != 3) return;
    second = std::async(std::launch::async, [&] { return stage(dataset); });
    EXPECT_EQ(second.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  };
  Dataset(dataset).stage(root / "node", stamp_of(dataset, {}), {.on_progress = start_second});
  EXPECT_EQ(second.get(), 0);
}

TEST_F(Staging, WhatAKilledJobLeftIsCleared) {
  const Dataset dataset = make_split(6);
  stage(dataset);
  const fs::path copy = staged_files(".pack").at(0);
  fs::rename(copy, root / "node" / ("." + copy.filename().string() + ".partial-host-1"));
  EXPECT_EQ(stage(dataset), 6);
  EXPECT_TRUE(staged_files(".partial").empty());
}

TEST_F(Staging, OnlyItsOwnerReadsACopy) {
  stage(make_split(3));
  for (const fs::path& file : staged_files("."))
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write) << file;
}

TEST_F(Staging, ANewCopyRemovesThoseThatNoJobUses) {
  put("node/notes.pack");
  stage(make_split(3));
  Dataset in_use = make_split(4);
  stage_and_keep(in_use);
  EXPECT_EQ(staged_files(".pack").size(), 2);
  stage(make_split(5));
  EXPECT_EQ(staged_files(".pack").size(), 3);
  EXPECT_EQ(staged_files(".lock").size(), 2);
}

TEST_F(Staging, AnUnwritableRootNamesTheFlag) {
  put("node");
  EXPECT_TRUE(refuses([&] { stage(make_split(3)); }, "--root-dir"));
}

}  // namespace
}  // namespace trainer
