#include "data/pack_format.hpp"

#include "data/bad_image.hpp"
#include "support/checksum.hpp"

namespace trainer {
namespace {

constexpr std::uint64_t format = 1;
constexpr std::size_t header_size = 16;
constexpr std::size_t entry_size = 16;
constexpr std::size_t footer_size = 32;
/// Room for some 30 million images. It bounds the time and memory that a lying footer can cost.
constexpr std::size_t max_tail_size = std::size_t{1} << 31;

[[noreturn]] void damaged(const std::string& how) { throw FormatError("is damaged: " + how); }

}  // namespace

PackEncoder::PackEncoder() : end_(header_size) {}

std::string PackEncoder::header() {
  ByteWriter writer;
  writer.number(format);
  return std::string(pack_magic) + writer.take();
}

void PackEncoder::add(std::string_view image) {
  end_ += image.size();
  table_.number(end_);
  table_.number(checksum(image));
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

PackView::PackView(std::string_view bytes) : bytes_(bytes) {
  if (!bytes.starts_with(pack_magic)) throw FormatError("is neither a folder nor a pack");
  if (bytes.size() < header_size + footer_size) damaged("it is cut short");
  const std::uint64_t found = ByteReader(bytes.substr(pack_magic.size())).number();
  if (found != format) {
    throw FormatError("is a pack of format " + std::to_string(found) + ", which this version cannot read");
  }

  const std::size_t footer_start = bytes.size() - footer_size;
  ByteReader footer(bytes.substr(footer_start));
  for (std::uint64_t* field : {&table_, &size_, &stamp_, &checksum_}) *field = footer.number();
  const bool table_fits = table_ >= header_size && table_ <= footer_start &&
                          bytes.size() - table_ <= max_tail_size && size_ > 0 &&
                          size_ <= (footer_start - table_) / entry_size;
  if (!table_fits || table_entry(size_ - 1).number() != table_) {
    damaged("it is cut short, or its footer is wrong");
  }
}

Index PackView::read_index() const {
  const std::string_view tail = bytes_.substr(table_);
  if (checksum(tail.substr(0, tail.size() - sizeof checksum_)) != checksum_) {
    damaged("its index fails its checksum");
  }
  try {
    const std::size_t table_size = size_ * entry_size;
    ByteReader reader(tail.substr(table_size, tail.size() - table_size - footer_size));
    Index index = Index::read(reader);
    if (index.size() != size_ || !reader.done()) throw FormatError("its index does not match its table");
    return index;
  } catch (const FormatError& error) {
    damaged(error.what());
  }
}

ByteReader PackView::table_entry(std::size_t image) const {
  return ByteReader(bytes_.substr(table_ + image * entry_size, entry_size));
}

std::string_view PackView::locate(std::size_t image) const {
  const std::uint64_t begin = image == 0 ? header_size : table_entry(image - 1).number();
  const std::uint64_t end = table_entry(image).number();
  if (begin > end || end > table_) throw BadImage("lies outside its pack");
  return bytes_.substr(begin, end - begin);
}

void PackView::verify(std::size_t image, std::string_view bytes) const {
  ByteReader entry = table_entry(image);
  entry.number();
  if (checksum(bytes) != entry.number()) throw BadImage("fails its checksum");
}

}  // namespace trainer
