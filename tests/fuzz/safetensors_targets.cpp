#include "data/storage/byte_stream.hpp"
#include "support/checksum.hpp"
#include "target.hpp"
#include "weights/safetensors.hpp"

namespace trainer {
namespace {

constexpr std::string_view header = R"({"__metadata__":{"format":"pt"},
"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"b":{"dtype":"I64","shape":[],"data_offsets":[24,32]},
"c":{"dtype":"F16","shape":[0,5],"data_offsets":[32,32]}})";
constexpr const char* negative_extent =
    R"({"a":{"dtype":"F32","shape":[0,9223372036854775808],"data_offsets":[0,0]}})";

std::string file_with(std::string_view json) {
  ByteWriter writer;
  writer.text(json);
  return writer.take() + std::string(32, 'x');
}

bool parse_file(std::string_view input) {
  const auto bytes = std::as_bytes(std::span(input));
  return accepts<MalformedFile>([&] {
    for (const auto& [name, tensor] : parse_safetensors(bytes).tensors) {
      checksum(tensor.bytes);
      double elements = 1;
      for (const std::int64_t extent : tensor.shape) {
        require(extent >= 0);
        elements *= extent;
      }
      require(elements <= tensor.bytes.size());
    }
  });
}

/// The length stays right, so that these mutants reach the JSON.
bool parse_header(std::string_view json) {
  const std::string file = file_with(json);
  const std::vector<char> exact(file.begin(), file.end());
  return parse_file({exact.data(), exact.size()});
}

}  // namespace

std::vector<FuzzTarget> safetensors_targets() {
  return {{"safetensors", {file_with(header)}, parse_file, 1'000},
          {"its header", {std::string(header)}, parse_header, 2'500, {negative_extent}}};
}

}  // namespace trainer
