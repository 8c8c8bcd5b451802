#include "data/storage/pack_format.hpp"

#include <algorithm>
#include <utility>

#include "data/images/bad_image.hpp"
#include "data/images/image_header.hpp"
#include "support/checksum.hpp"

namespace trainer {
namespace {

constexpr std::size_t header_size = 16;
constexpr std::size_t footer_size = 32;
/// This allows about 30 million images, and bounds the time and memory that a corrupt footer can cost.
constexpr std::size_t max_tail_size = std::size_t{1} << 31;

std::size_t entry_size(PackFormat format) { return format == PackFormat::in_order ? 16 : 24; }

[[noreturn]] void throw_damaged(const std::string& how) { throw FormatError("is damaged: " + how); }

}  // namespace

PackEncoder::PackEncoder(PackFormat format) : format_(format), end_(header_size) {}

std::string PackEncoder::header() const {
  ByteWriter writer;
  writer.number(static_cast<std::uint64_t>(format_));
  return std::string(pack_magic) + writer.take();
}

PackEntry PackEncoder::place(std::string_view image) {
  end_ += image.size();
  return {end_ - image.size(), end_, checksum(image)};
}

void PackEncoder::add(const PackEntry& entry) {
  table_.number(entry.end);
  table_.number(entry.checksum);
  if (format_ == PackFormat::any_order) table_.number(entry.begin);
}

std::string PackEncoder::finish(const Index& index, std::uint64_t stamp) {
  index.write(table_);
  for (const std::uint64_t field : {end_, std::uint64_t{index.size()}, stamp}) table_.number(field);
  std::string tail = table_.take();
  table_.number(checksum(tail));
  tail += table_.take();
  if (tail.size() > max_tail_size) throw FormatError("would need an index of more than 2 GiB");
  return tail;
}

PackReader::PackReader(std::uint64_t file_size, ReadAt read_at)
    : file_size_(file_size), read_at_(std::move(read_at)) {
  const std::string header = read_at_(0, std::min<std::uint64_t>(header_size, file_size));
  if (!header.starts_with(pack_magic)) throw FormatError("is neither a folder nor a pack");
  if (file_size < header_size + footer_size) throw_damaged("it is cut short");
  const std::uint64_t found = ByteReader(std::string_view(header).substr(pack_magic.size())).number();
  if (found != 1 && found != 2) {
    throw FormatError("is a pack of format " + std::to_string(found) + ", which this version cannot read");
  }
  format_ = static_cast<PackFormat>(found);

  const std::uint64_t footer_offset = file_size - footer_size;
  const std::string footer = read_at_(footer_offset, footer_size);
  ByteReader fields(footer);
  for (std::uint64_t* field : {&table_offset_, &size_, &stamp_, &checksum_}) *field = fields.number();
  const bool table_fits = table_offset_ >= header_size && table_offset_ <= footer_offset &&
                          file_size - table_offset_ <= max_tail_size && size_ > 0 &&
                          size_ <= (footer_offset - table_offset_) / entry_size(format_);
  if (table_fits) table_ = read_at_(table_offset_, size_ * entry_size(format_));
  if (!table_fits || (format_ == PackFormat::in_order && table_entry(size_ - 1).end != table_offset_)) {
    throw_damaged("it is cut short, or its footer is wrong");
  }
}

Index PackReader::read_index() const {
  const std::string bytes = read_at_(table_offset_, file_size_ - table_offset_);
  const std::string_view tail = bytes;
  if (checksum(tail.substr(0, tail.size() - sizeof checksum_)) != checksum_) {
    throw_damaged("its index fails its checksum");
  }
  try {
    ByteReader reader(tail.substr(table_.size(), tail.size() - table_.size() - footer_size));
    Index index = Index::read(reader);
    if (index.size() != size_ || !reader.done()) throw FormatError("its index does not match its table");
    return index;
  } catch (const FormatError& error) {
    throw_damaged(error.what());
  }
}

std::string PackReader::read_image(std::size_t image) const {
  const auto [begin, end, expected] = table_entry(image);
  if (begin > end || end > table_offset_ || end - begin > max_image_bytes) {
    throw BadImage("lies outside its pack");
  }
  std::string bytes = read_at_(begin, end - begin);
  if (checksum(bytes) != expected) throw BadImage("fails its checksum");
  return bytes;
}

PackEntry PackReader::table_entry(std::size_t image) const {
  const auto fields_of = [&](std::size_t row) {
    return ByteReader(std::string_view(table_).substr(row * entry_size(format_)));
  };
  ByteReader fields = fields_of(image);
  PackEntry entry{.end = fields.number(), .checksum = fields.number()};
  if (format_ == PackFormat::any_order) {
    entry.begin = fields.number();
  } else {
    entry.begin = image == 0 ? header_size : fields_of(image - 1).number();
  }
  return entry;
}

}  // namespace trainer
