#include "support/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <clocale>
#include <vector>

namespace trainer {
namespace {

/// A read of this size covers a few small entries, and wastes little where large ones are skipped.
constexpr std::size_t block_bytes = 64 << 10;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

std::string describe_failure(archive* handle) {
  return fmt::format("is damaged or cut short, or is no zip or tar ({})",
                     text_or_empty(archive_error_string(handle)));
}

ArchiveEntry describe_entry(archive_entry* entry) {
  ArchiveEntry described{.path = text_or_empty(archive_entry_pathname(entry))};
  if (archive_entry_size_is_set(entry) != 0) described.size = archive_entry_size(entry);
  if (const char* const target = archive_entry_hardlink(entry)) {
    described.kind = ArchiveEntry::Kind::hard_link;
    described.target = target;
  } else if (archive_entry_filetype(entry) == AE_IFLNK) {
    described.kind = ArchiveEntry::Kind::symbolic_link;
    described.target = text_or_empty(archive_entry_symlink(entry));
  } else if (archive_entry_filetype(entry) != AE_IFREG) {
    described.kind =
        archive_entry_filetype(entry) == AE_IFDIR ? ArchiveEntry::Kind::folder : ArchiveEntry::Kind::special;
  }
  return described;
}

}  // namespace

struct ArchiveReader::State {
  void check(la_ssize_t status) const {
    if (status < 0) throw BadArchive(describe_failure(handle.get()));
  }

  static la_ssize_t read_outer(archive* inner, void* self, const void** block) {
    State& state = *static_cast<State*>(self);
    *block = state.from_outer.data();
    const la_ssize_t count = archive_read_data(state.outer, state.from_outer.data(), block_bytes);
    if (count < 0) archive_copy_error(inner, state.outer);
    return count;
  }

  archive* outer = nullptr;
  std::vector<char> from_outer;
  std::vector<char> block = std::vector<char>(block_bytes);
  /// libarchive converts names to the thread's locale, and the C locale has no room for most of them.
  std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> utf8{
      newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr), freelocale};
  std::unique_ptr<archive, int (*)(archive*)> handle{archive_read_new(), archive_read_free};
};

ArchiveReader::ArchiveReader() : state_(std::make_unique<State>()) {
  archive* const handle = state_->handle.get();
  if (handle == nullptr) throw std::bad_alloc();
  for (const auto support :
       {archive_read_support_format_tar, archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
        archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
    // A warning means that a site's libarchive leaves this compression to the program of that name.
    if (const int status = support(handle); status != ARCHIVE_WARN) state_->check(status);
  }
}

ArchiveReader::ArchiveReader(ArchiveReader&& other) noexcept = default;
ArchiveReader::~ArchiveReader() = default;

ArchiveReader ArchiveReader::of_file(const std::filesystem::path& path) {
  ArchiveReader reader;
  const State& state = *reader.state_;
  // This insists on the directory at a zip's end, so a download that stopped early cannot pass.
  state.check(archive_read_support_format_zip_seekable(state.handle.get()));
  state.check(archive_read_open_filename(state.handle.get(), path.c_str(), block_bytes));
  return reader;
}

ArchiveReader ArchiveReader::of_bytes(std::span<const std::byte> bytes) {
  ArchiveReader reader;
  const State& state = *reader.state_;
  state.check(archive_read_support_format_zip_seekable(state.handle.get()));
  state.check(archive_read_open_memory(state.handle.get(), bytes.data(), bytes.size()));
  return reader;
}

ArchiveReader ArchiveReader::of_entry(ArchiveReader& outer) {
  ArchiveReader reader;
  State& state = *reader.state_;
  state.outer = outer.state_->handle.get();
  state.from_outer.resize(block_bytes);
  state.check(archive_read_support_format_zip_streamable(state.handle.get()));
  state.check(archive_read_open(state.handle.get(), &state, nullptr, State::read_outer, nullptr));
  return reader;
}

std::optional<ArchiveEntry> ArchiveReader::next() {
  archive* const handle = state_->handle.get();
  archive_entry* entry = nullptr;
  const locale_t previous = uselocale(state_->utf8.get());
  const int status = archive_read_next_header(handle, &entry);
  uselocale(previous);

  if (status == ARCHIVE_EOF) {
    // libarchive accepts a tar that stops between two entries, without the zeros that mark its end.
    const bool is_tar = (archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
    if (is_tar && archive_filter_bytes(handle, 0) == archive_read_header_position(handle))
      throw BadArchive("is cut short");
    return std::nullopt;
  }
  // A name in a legacy encoding draws a warning, and keeps its bytes.
  if (status != ARCHIVE_WARN) state_->check(status);
  if (archive_entry_is_encrypted(entry) != 0) throw BadArchive("is encrypted");
  if (archive_entry_pathname(entry) == nullptr) throw BadArchive(describe_failure(handle));
  return describe_entry(entry);
}

std::optional<std::string> ArchiveReader::read(std::uint64_t most) {
  std::string bytes;
  while (true) {
    const la_ssize_t count = archive_read_data(state_->handle.get(), state_->block.data(), block_bytes);
    state_->check(count);
    if (count == 0) return bytes;
    if (bytes.size() + count > most) return std::nullopt;
    bytes.append(state_->block.data(), count);
  }
}

std::uint64_t ArchiveReader::position() const { return archive_filter_bytes(state_->handle.get(), -1); }

}  // namespace trainer
