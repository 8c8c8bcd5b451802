// Checkpoints' names, their container, and the way they reach the disk.
#include "support/files.hpp"

#include <sys/stat.h>

#include <cstring>

#include "checkpoint/checkpoint_store.hpp"
#include "checkpoint/torch_file.hpp"
#include "survival/folder.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

TEST(CheckpointNames, FollowPythonsFormat) {
  EXPECT_EQ(CheckpointNames("run/c-{epoch}.pth.tar").of_epoch(12), "run/c-12.pth.tar");
  EXPECT_EQ(CheckpointNames("{epoch:03d}/c").of_epoch(7), "007/c");
  EXPECT_EQ(CheckpointNames("c{epoch:02}").of_epoch(123), "c123");
  EXPECT_EQ(CheckpointNames("{a}/{epoch:d}{}").of_epoch(1), "{a}/1{}");
  EXPECT_EQ(CheckpointNames("c-{epoch}.x").mid_epoch(1), "c-midway-b.x");
}

TEST(CheckpointNames, NeedTheEpochOnce) {
  for (const char* format :
       {"", "c", "c}", "{epoch", "{epochs}", "{epoch}/{epoch}", "{epoch:s}", "{epoch:0xd}"})
    EXPECT_THROW(CheckpointNames{format}, InputError) << format;
}

std::string safetensors(const std::string& header, std::uint64_t claimed_length) {
  std::string bytes(sizeof(claimed_length), '\0');
  std::memcpy(bytes.data(), &claimed_length, bytes.size());
  return bytes + header + "12345678";
}

std::string safetensors(const std::string& header) { return safetensors(header, header.size()); }

std::string with_tensor(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return safetensors(R"({"t":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" +
                     offsets + "}}");
}

TensorFile parse(const std::string& bytes) { return parse_safetensors(std::as_bytes(std::span(bytes))); }

TEST(Safetensors, IsRefusedWhereverItIsCut) {
  const std::string whole = with_tensor("F32", "[2]", "[0,8]");
  EXPECT_EQ(parse(whole).tensors.at("t").bytes.size(), 8);
  for (std::size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(parse(whole.substr(0, size)), MalformedFile) << size;
}

TEST(Safetensors, IsRefusedIfItsHeaderLies) {
  const std::vector<std::string> files{
      safetensors("{}", ~std::uint64_t{0}),
      safetensors("{}", 11),
      safetensors("[]"),
      safetensors(R"({"t":1})"),
      safetensors(R"({"__metadata__":{"a":1}})"),
      safetensors(std::string(2'000'000, '[')),
      safetensors(R"({"t":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}"),
      with_tensor("F32", "[3]", "[0,12]"),
      with_tensor("F32", "[3]", "[0,8]"),
      with_tensor("F32", "[2]", "[8,0]"),
      with_tensor("F32", "[2]", "[-8,0]"),
      with_tensor("F32", "[2]", "[0]"),
      with_tensor("F32", "[2.0]", "[0,8]"),
      with_tensor("F32", "[-1,-2]", "[0,8]"),
      with_tensor("F32", "[4611686018427387906]", "[0,8]"),  // times 4, that wraps round to 8
      with_tensor("other", "[2]", "[0,0]"),
  };
  for (std::size_t i = 0; i < files.size(); ++i) EXPECT_THROW(parse(files[i]), MalformedFile) << i;
}

TEST(Safetensors, IsNotTakenForAPickleThatStartsAlike) {
  const auto is_pickle = [](const std::string& bytes) {
    return is_torch_file(std::as_bytes(std::span(bytes)));
  };
  EXPECT_FALSE(is_pickle(safetensors("{}" + std::string(0x0280 - 2, ' '))));
  EXPECT_TRUE(is_pickle("\x80\x02 and so on"));
}

using Files = InFolder;

TEST_F(Files, AnUncommittedOneLeavesTheOldOneAndNothingElse) {
  write_file(folder / "file", "old");
  AtomicFile(folder / "file").write("new");
  EXPECT_EQ(MappedFile(folder / "file").text(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, APipeIsNeitherReplacedNorWaitedFor) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THROW(write_file(folder / "pipe", "text"), Error);
  EXPECT_THROW(MappedFile(folder / "pipe"), InputError);
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

}  // namespace
}  // namespace trainer
