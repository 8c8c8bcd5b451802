#include "weights/torch_file.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "support/archive_reader.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

using namespace std::string_view_literals;

/// Tensors are made of these. Whatever else a file names is passed over, and nothing is ever called.
// clang-format off
constexpr std::array names_of_tensors{
    "torch._utils._rebuild_tensor_v2"sv, "torch._utils._rebuild_parameter"sv,
    "torch.DoubleStorage"sv, "torch.FloatStorage"sv, "torch.HalfStorage"sv, "torch.BFloat16Storage"sv,
    "torch.LongStorage"sv, "torch.IntStorage"sv, "torch.ShortStorage"sv, "torch.CharStorage"sv,
    "torch.ByteStorage"sv, "torch.BoolStorage"sv, "torch.ComplexFloatStorage"sv, "torch.ComplexDoubleStorage"sv};
// clang-format on

struct StorageType {
  std::string_view name;
  const char* dtype;
  std::size_t element_bytes;
};

constexpr std::array<StorageType, 12> storage_types{{{"torch.DoubleStorage", "F64", 8},
                                                     {"torch.FloatStorage", "F32", 4},
                                                     {"torch.HalfStorage", "F16", 2},
                                                     {"torch.BFloat16Storage", "BF16", 2},
                                                     {"torch.LongStorage", "I64", 8},
                                                     {"torch.IntStorage", "I32", 4},
                                                     {"torch.ShortStorage", "I16", 2},
                                                     {"torch.CharStorage", "I8", 1},
                                                     {"torch.ByteStorage", "U8", 1},
                                                     {"torch.BoolStorage", "BOOL", 1},
                                                     {"torch.ComplexFloatStorage", "C64", 8},
                                                     {"torch.ComplexDoubleStorage", "C128", 16}}};

void require_sound_tensor(bool condition) {
  if (!condition) throw MalformedFile("a tensor does not fit its storage, so it is damaged or cut short");
}

std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A storage's persistent id is the tuple ("storage", type, key, device, elements).
struct StorageId {
  explicit StorageId(const PickleObject& id) : key(id.at(0).at(2).as_text()) {
    const auto* const found = std::ranges::find(storage_types, id.at(0).at(1).text, &StorageType::name);
    require_sound_tensor(id.kind == PickleObject::Kind::persistent_id && found != storage_types.end());
    type = *found;
  }

  std::string_view key;
  StorageType type{};
};

bool is_tensor(const PickleObject& object) {
  return object.kind == PickleObject::Kind::call && object.text.starts_with("torch._utils._rebuild_");
}

std::vector<std::int64_t> extents_in(const PickleObject& tuple) {
  constexpr std::size_t most_dimensions = 8;
  require_sound_tensor(tuple.items.size() <= most_dimensions);
  std::vector<std::int64_t> extents;
  for (const PickleObject* item : tuple.items)
    require_sound_tensor(extents.emplace_back(item->as_integer()) >= 0);
  return extents;
}

/// Says where in a storage a tensor's elements are.
struct StridedView {
  std::int64_t offset = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;

  /// Returns the number of elements, after checking that all lie within a storage of `size`.
  std::int64_t count_within(std::int64_t size) const {
    require_sound_tensor(offset >= 0 && shape.size() == strides.size());
    if (std::ranges::count(shape, 0) > 0) return 0;
    std::int64_t count = 1, last = offset;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t reach = 0;
      require_sound_tensor(!__builtin_mul_overflow(count, shape[axis], &count) &&
                           !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) &&
                           !__builtin_add_overflow(last, reach, &last));
    }
    require_sound_tensor(last < size && count <= std::int64_t{1} << 40);
    return count;
  }

  bool is_contiguous() const {
    std::int64_t expected = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
      if (shape[axis] > 1 && strides[axis] != expected) return false;
    }
    return true;
  }

  /// Returns the place in the storage of the element that is number `index` in row-major order.
  std::int64_t locate(std::int64_t index) const {
    std::int64_t place = offset;
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
      place += index % shape[axis] * strides[axis];
    return place;
  }
};

}  // namespace

bool is_torch_file(std::span<const std::byte> bytes) {
  const std::string_view text = as_chars(bytes);
  // The length that starts a safetensors file may look like the start of a pickle.
  const bool has_json = text.size() > 8 && text[8] == '{';
  const bool is_pickle = text.size() > 1 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5;
  return !has_json && (is_pickle || text.starts_with("PK\3\4"));
}

bool begins_as_torch_file(const std::filesystem::path& path) {
  return is_torch_file(text_bytes(read_file_start(path, 16)));
}

TorchFile::TorchFile(std::span<const std::byte> bytes) : budget_(3 * bytes.size() + (4 << 20)) {
  if (!as_chars(bytes).starts_with("PK")) {
    open_pickles(as_chars(bytes));
    return;
  }
  try {
    open_zip(bytes);
  } catch (const BadArchive& problem) {
    throw MalformedFile(std::string("it ") + problem.what());
  }
}

void TorchFile::open_zip(std::span<const std::byte> bytes) {
  ArchiveReader zip = ArchiveReader::of_bytes(bytes);
  std::optional<std::string_view> pickle;
  while (const std::optional<ArchiveEntry> entry = zip.next()) {
    // All entries are in one folder, which has the name that the file was first given.
    const std::string name = entry->path.substr(entry->path.find('/') + 1);
    std::optional<std::string> content = zip.read(budget_);
    spend(content ? content->size() + name.size() : UINT64_MAX);
    content->shrink_to_fit();
    const std::string_view kept = copies_.emplace_back(std::move(*content));
    if (name == "data.pkl") pickle = kept;
    if (name == "byteorder" && kept != "little") throw MalformedFile("it is from a big-endian machine");
    if (name.starts_with("data/")) storages_[name.substr(5)] = kept;
  }
  if (!pickle) throw MalformedFile("it is a zip, but not one that torch.save wrote");
  pickle_.emplace(*pickle, names_of_tensors);
}

void TorchFile::open_pickles(std::string_view bytes) {
  // A magic number, a version and a description of the machine come first.
  for (int i = 0; i < 3; ++i) const Pickle skipped(bytes, names_of_tensors);
  pickle_.emplace(bytes, names_of_tensors);
  std::map<std::string_view, std::size_t> element_bytes;
  for (const PickleObject& object : pickle_->objects()) {
    if (object.kind != PickleObject::Kind::persistent_id || object.at(0).at(0).text != "storage") continue;
    const StorageId id(object);
    spend(id.key.size());
    element_bytes[id.key] = id.type.element_bytes;
  }

  const Pickle keys(bytes, names_of_tensors);
  for (const PickleObject* key : keys.root().items) {
    spend(key->as_text().size());
    std::uint64_t elements = 0;
    require_sound_tensor(element_bytes.contains(key->text) && bytes.size() >= sizeof elements);
    std::memcpy(&elements, bytes.data(), sizeof elements);
    bytes.remove_prefix(sizeof elements);
    require_sound_tensor(elements <= bytes.size() / element_bytes[key->text]);
    const std::string_view storage = bytes.substr(0, elements * element_bytes[key->text]);
    storages_[std::string(key->text)] = storage;
    bytes.remove_prefix(storage.size());
  }
}

TensorView TorchFile::tensor(const PickleObject& object) {
  const PickleObject& call = object.text == "torch._utils._rebuild_parameter" ? object.at(0).at(0) : object;
  require_sound_tensor(is_tensor(call));
  const PickleObject& arguments = call.at(0);
  const StorageId id(arguments.at(0));
  const StridedView view{arguments.at(1).as_integer(), extents_in(arguments.at(2)),
                         extents_in(arguments.at(3))};
  const auto storage = storages_.find(id.key);
  require_sound_tensor(storage != storages_.end());

  const std::size_t size = id.type.element_bytes;
  const std::int64_t count = view.count_within(static_cast<std::int64_t>(storage->second.size() / size));
  std::string_view bytes;
  if (count > 0 && view.is_contiguous()) {
    bytes = storage->second.substr(view.offset * size, count * size);
  } else {
    // Filters that were trained as channels_last come this way.
    spend(count * size);
    std::string& copy = copies_.emplace_back(count * size, '\0');
    for (std::int64_t i = 0; i < count; ++i)
      storage->second.copy(&copy[i * size], size, view.locate(i) * size);
    bytes = copy;
  }
  return {id.type.dtype, view.shape, std::as_bytes(std::span(bytes))};
}

TensorFile TorchFile::tensors_in(const PickleObject& dict) {
  TensorFile file;
  collect(dict, "", 0, file);
  return file;
}

void TorchFile::collect(const PickleObject& dict, const std::string& prefix, int depth, TensorFile& file) {
  constexpr int deepest = 4;
  constexpr std::size_t bytes_per_name = 256;
  if (dict.kind != PickleObject::Kind::dict || depth > deepest) return;
  for (std::size_t i = 0; i < dict.items.size(); i += 2) {
    const PickleObject& key = dict.at(i);
    const PickleObject& value = dict.at(i + 1);
    spend(1);
    if (key.kind != PickleObject::Kind::text || (!is_tensor(value) && value.kind != PickleObject::Kind::dict))
      continue;
    spend((is_tensor(value) ? bytes_per_name : 0) + prefix.size() + key.text.size());
    const std::string name = prefix + std::string(key.text);
    if (is_tensor(value)) file.tensors[name] = tensor(value);
    collect(value, name + ".", depth + 1, file);
  }
}

void TorchFile::spend(std::uint64_t bytes) {
  if (bytes > budget_) throw MalformedFile("it unpacks to far more than its own size");
  budget_ -= bytes;
}

}  // namespace trainer
