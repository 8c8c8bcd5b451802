#include <gtest/gtest.h>

#include <sys/stat.h>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/folder.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

using Files = InFolder;

TEST_F(Files, AnUncommittedOneLeavesTheOldOneAndNothingElse) {
  write_file(folder / "file", "old");
  AtomicFile(folder / "file").write("new");
  EXPECT_EQ(read_file(folder / "file", 1), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, APipeIsNeitherReplacedNorWaitedFor) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THROW(write_file(folder / "pipe", "text"), Error);
  EXPECT_THROW(read_file(folder / "pipe", 1), InputError);
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

}  // namespace
}  // namespace trainer
