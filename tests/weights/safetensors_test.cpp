#include <gtest/gtest.h>

#include <cstring>

#include "weights/torch_file.hpp"

namespace trainer {
namespace {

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

}  // namespace
}  // namespace trainer
