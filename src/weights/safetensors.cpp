#include "weights/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
/// This leaves room for the names of some 100,000 classes.
constexpr std::uint64_t largest_header = 100'000'000;
constexpr const char* metadata_key = "__metadata__";

/// Returns zero for a type that is not known.
std::size_t element_bytes(const std::string& dtype) {
  if (dtype.ends_with("64")) return 8;
  if (dtype.ends_with("32")) return 4;
  if (dtype.ends_with("16")) return 2;
  return dtype == "BOOL" || dtype.ends_with("8") || dtype.starts_with("F8_") ? 1 : 0;
}

std::uint64_t whole_number(const Json& json) {
  if (!json.is_number_unsigned() || json.get<std::uint64_t>() > INT64_MAX) {
    throw MalformedFile("its header has a size that is not a whole number below 2^63");
  }
  return json.get<std::uint64_t>();
}

TensorView parse_tensor(const std::string& name, const Json& entry, std::span<const std::byte> data) {
  const std::string subject = "its tensor '" + name.substr(0, 200) + "' ";
  TensorView tensor{entry.at("dtype").get<std::string>(), {}, {}};
  const std::uint64_t begin = whole_number(entry.at("data_offsets").at(0));
  const std::uint64_t end = whole_number(entry.at("data_offsets").at(1));
  if (begin > end || end > data.size())
    throw MalformedFile(subject + "lies past the end, so it is cut short");
  tensor.bytes = data.subspan(begin, end - begin);

  std::uint64_t bytes = element_bytes(tensor.dtype);
  bool possible = bytes != 0;
  for (const Json& extent : entry.at("shape")) {
    possible = possible && !__builtin_mul_overflow(bytes, whole_number(extent), &bytes);
    tensor.shape.push_back(static_cast<std::int64_t>(whole_number(extent)));
  }
  if (!possible || bytes != tensor.bytes.size()) {
    throw MalformedFile(subject + "has a size that does not fit its type and shape");
  }
  return tensor;
}

}  // namespace

TensorFile parse_safetensors(std::span<const std::byte> bytes) {
  if (bytes.size() < length_bytes) throw MalformedFile("it is empty or cut short");
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  if (length > std::min<std::uint64_t>(largest_header, bytes.size() - length_bytes)) {
    throw MalformedFile("it is cut short or not in the safetensors format");
  }
  const std::string_view header(reinterpret_cast<const char*>(bytes.data()) + length_bytes, length);
  // Each of these begins a value, and every value costs memory. Real headers have about ten a tensor.
  constexpr std::ptrdiff_t most_values = 1'000'000;
  if (std::ranges::count_if(header, [](char c) { return c == ',' || c == '[' || c == '{'; }) > most_values) {
    throw MalformedFile("its header lists impossibly many values");
  }

  TensorFile file;
  try {
    const Json json = Json::parse(header);
    for (const auto& [name, entry] : json.get_ref<const Json::object_t&>()) {
      if (name == metadata_key) {
        entry.get_to(file.metadata);
      } else {
        file.tensors[name] = parse_tensor(name, entry, bytes.subspan(length_bytes + length));
      }
    }
  } catch (const Json::exception&) {
    throw MalformedFile("its header is damaged or not that of a safetensors file");
  }
  return file;
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  // Wide types come first, which aligns every tensor with no gaps between them.
  std::vector<std::pair<std::string, TensorView>> tensors(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& named) { return element_bytes(named.second.dtype); });

  Json json{{metadata_key, file.metadata}};
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    json[name] = {{"dtype", tensor.dtype},
                  {"shape", tensor.shape},
                  {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string header = json.dump();
  header.append((length_bytes - header.size() % length_bytes) % length_bytes, ' ');
  const std::uint64_t length = header.size();
  if (length > largest_header) throw Error("cannot write " + path.string() + ": it has too many class names");

  AtomicFile output(path);
  output.write(std::as_bytes(std::span(&length, 1)));
  output.write(header);
  for (const auto& [name, tensor] : tensors) output.write(tensor.bytes);
  output.commit();
}

}  // namespace trainer
