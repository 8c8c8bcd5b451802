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
/// This is the safetensors library's limit.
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

/// Counts the characters that begin a value.
std::size_t count_values(std::string_view json) {
  std::size_t count = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); i += json[i] == '\\' ? 2 : 1) {
    if (json[i] == '"') in_string = !in_string;
    if (!in_string && (json[i] == ',' || json[i] == '[' || json[i] == '{')) ++count;
  }
  return count;
}

/// The tensor gets its bytes only if `data` has all `data_size` of them.
TensorView parse_tensor(const std::string& name, const Json& entry, std::span<const std::byte> data,
                        std::uint64_t data_size) {
  const std::string subject = "its tensor '" + name.substr(0, 200) + "' ";
  TensorView tensor{entry.at("dtype").get<std::string>(), {}, {}};
  const std::uint64_t begin = whole_number(entry.at("data_offsets").at(0));
  const std::uint64_t end = whole_number(entry.at("data_offsets").at(1));
  if (begin > end || end > data_size) throw MalformedFile(subject + "lies past the end, so it is cut short");
  if (data.size() == data_size) tensor.bytes = data.subspan(begin, end - begin);

  std::uint64_t bytes = element_bytes(tensor.dtype);
  bool possible = bytes != 0;
  for (const Json& extent : entry.at("shape")) {
    possible = possible && !__builtin_mul_overflow(bytes, whole_number(extent), &bytes);
    tensor.shape.push_back(static_cast<std::int64_t>(whole_number(extent)));
  }
  if (!possible || bytes != end - begin) {
    throw MalformedFile(subject + "has a size that does not fit its type and shape");
  }
  return tensor;
}

std::uint64_t header_length(std::span<const std::byte> start, std::uint64_t file_size) {
  if (start.size() < length_bytes) throw MalformedFile("it is empty or cut short");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), length_bytes);
  if (length > std::min(largest_header, file_size - length_bytes))
    throw MalformedFile("it is cut short or not in the safetensors format");
  return length;
}

/// `bytes` are the first of a file of `file_size`, and must hold its header.
TensorFile parse_start(std::span<const std::byte> bytes, std::uint64_t file_size) {
  const std::uint64_t length = header_length(bytes, bytes.size());
  const std::string_view header(reinterpret_cast<const char*>(bytes.data()) + length_bytes, length);
  // Every value costs memory. Real headers have about ten a tensor.
  constexpr std::size_t most_values = 1'000'000;
  if (count_values(header) > most_values) throw MalformedFile("its header lists impossibly many values");

  TensorFile file;
  try {
    const Json json = Json::parse(header);
    for (const auto& [name, entry] : json.get_ref<const Json::object_t&>()) {
      if (name == metadata_key) {
        entry.get_to(file.metadata);
      } else {
        file.tensors[name] = parse_tensor(name, entry, bytes.subspan(length_bytes + length),
                                          file_size - length_bytes - length);
      }
    }
  } catch (const Json::exception&) {
    throw MalformedFile("its header is damaged or not that of a safetensors file");
  }
  return file;
}

}  // namespace

TensorFile parse_safetensors(std::span<const std::byte> bytes) { return parse_start(bytes, bytes.size()); }

std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path) {
  std::string start = read_file_start(path, length_bytes);
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) throw InputError("cannot read " + path.string() + ": " + error.message());
  start = read_file_start(path, length_bytes + header_length(text_bytes(start), size));
  return parse_start(text_bytes(start), size).metadata;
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
