#include "support/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <zlib.h>

#include <bit>
#include <cerrno>
#include <clocale>
#include <vector>

#include "support/files.hpp"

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

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

ArchiveHandle new_handle() {
  ArchiveHandle handle(archive_read_new(), archive_read_free);
  if (!handle) throw std::bad_alloc();
  return handle;
}

/// A tar ends in two blocks of zeros, and more up to the end of a record. That has 20 blocks, or else is
/// taken to have a power of two. libarchive accepts no zeros at all, and any number.
void require_proper_end(std::uint64_t end_of_entries, std::uint64_t size) {
  constexpr std::uint64_t mark = 1024, usual_record = 10240;
  const std::uint64_t zeros = size - end_of_entries;
  if (zeros == 0) throw BadArchive("is cut short");
  if (end_of_entries == 0) throw BadArchive("holds nothing but zeros");
  if (zeros >= mark + usual_record &&
      (size % usual_record == 0 || size % std::bit_ceil(zeros - mark + 1) != 0))
    throw BadArchive(fmt::format("ends in {} bytes of zeros, as an unfinished download does", zeros));
}

constexpr std::string_view gzip_magic = "\x1f\x8b";

}  // namespace

/// Feeds an archive with the current entry of another. It undoes gzip, whose checksum libarchive does not
/// compare.
class EntryStream {
 public:
  explicit EntryStream(archive* outer) : outer_(outer) {
    constexpr int gzip_only = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_only) != Z_OK) throw std::bad_alloc();
  }
  ~EntryStream() { inflateEnd(&stream_); }
  EntryStream(const EntryStream&) = delete;
  EntryStream& operator=(const EntryStream&) = delete;

  /// This is libarchive's callback.
  static la_ssize_t read(archive* inner, void* self, const void** block) {
    return static_cast<EntryStream*>(self)->next_block(inner, block);
  }

 private:
  la_ssize_t next_block(archive* inner, const void** block) {
    const auto fail = [&](const char* problem) {
      archive_set_error(inner, EILSEQ, "gzip: %s", problem == nullptr ? "bad data" : problem);
      return ARCHIVE_FATAL;
    };
    *block = output_.data();
    stream_.next_out = output_.data();
    stream_.avail_out = block_bytes;
    while (stream_.avail_out == block_bytes) {
      if (stream_.avail_in == 0) {
        const la_ssize_t count = archive_read_data(outer_, input_.data(), block_bytes);
        if (count < 0) archive_copy_error(inner, outer_);
        if (count <= 0) return count == 0 && is_within_member_ ? fail("unexpected end of file") : count;
        if (!is_gzip_)
          is_gzip_ = std::string_view(reinterpret_cast<char*>(input_.data()), count).starts_with(gzip_magic);
        if (!*is_gzip_) {
          *block = input_.data();
          return count;
        }
        stream_.next_in = input_.data();
        stream_.avail_in = count;
      }
      if (!is_within_member_ &&
          *stream_.next_in == 0) {  // Zeros may pad a member, and another may follow it.
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      is_within_member_ = status != Z_STREAM_END;
      if ((is_within_member_ ? status : inflateReset(&stream_)) != Z_OK) return fail(stream_.msg);
    }
    return static_cast<la_ssize_t>(block_bytes - stream_.avail_out);
  }

  archive* outer_;
  z_stream stream_{};
  std::optional<bool> is_gzip_;
  bool is_within_member_ = false;
  std::vector<Bytef> input_ = std::vector<Bytef>(block_bytes), output_ = std::vector<Bytef>(block_bytes);
};

struct ArchiveReader::State {
  void check(la_ssize_t status) const {
    if (status < 0) throw BadArchive(describe_failure(handle.get()));
  }

  void open_entry_of(archive* outer) {
    check(archive_read_open(handle.get(), &entry.emplace(outer), nullptr, EntryStream::read, nullptr));
  }

  /// A file in gzip is read as the only entry of this.
  ArchiveHandle raw_file{nullptr, archive_read_free};
  std::optional<EntryStream> entry;
  std::vector<char> block = std::vector<char>(block_bytes);
  /// libarchive converts names to the thread's locale, and the C locale has no room for most of them.
  std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> utf8{
      newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr), freelocale};
  ArchiveHandle handle = new_handle();
};

ArchiveReader::ArchiveReader() : state_(std::make_unique<State>()) {
  archive* const handle = state_->handle.get();
  for (const auto support :
       {archive_read_support_format_tar, archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
        archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
    // A warning means that a site's libarchive leaves this compression to the program of that name.
    if (const int status = support(handle); status != ARCHIVE_WARN) state_->check(status);
  }
  // This reads on to the file's end, where the checksums of its compression are.
  state_->check(archive_read_set_format_option(handle, "tar", "read_concatenated_archives", "1"));
}

ArchiveReader::ArchiveReader(ArchiveReader&& other) noexcept = default;
ArchiveReader::~ArchiveReader() = default;

ArchiveReader ArchiveReader::of_file(const std::filesystem::path& path) {
  ArchiveReader reader;
  State& state = *reader.state_;
  if (read_file_start(path, gzip_magic.size()) == gzip_magic) {
    state.raw_file = new_handle();
    archive* const file = state.raw_file.get();
    archive_entry* entry = nullptr;
    if (archive_read_support_format_raw(file) != ARCHIVE_OK ||
        archive_read_open_filename(file, path.c_str(), block_bytes) != ARCHIVE_OK ||
        archive_read_next_header(file, &entry) != ARCHIVE_OK)
      throw BadArchive(describe_failure(file));
    state.open_entry_of(file);
    return reader;
  }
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
  state.check(archive_read_support_format_zip_streamable(state.handle.get()));
  state.open_entry_of(outer.state_->handle.get());
  return reader;
}

std::optional<ArchiveEntry> ArchiveReader::next() {
  archive* const handle = state_->handle.get();
  archive_entry* entry = nullptr;
  const locale_t previous = uselocale(state_->utf8.get());
  const int status = archive_read_next_header(handle, &entry);
  uselocale(previous);

  const bool is_tar = (archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  const std::uint64_t begin = archive_read_header_position(handle), end = archive_filter_bytes(handle, 0);
  if (status == ARCHIVE_EOF) {
    if (is_tar) require_proper_end(begin, end);
    return std::nullopt;
  }
  // A name in a legacy encoding draws a warning, and keeps its bytes.
  if (status != ARCHIVE_WARN) state_->check(status);
  // Before a header there may be a long name, or the end of one tar among several.
  const std::uint64_t longest_gap = (16 << 10) + 2 * text_or_empty(archive_entry_pathname(entry)).size() +
                                    (archive_entry_xattr_count(entry) > 0 ? 1 << 20 : 0);
  if (is_tar && end - begin > longest_gap)
    throw BadArchive("has a stretch of zeros, as an unfinished download does");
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

std::uint64_t ArchiveReader::position() const {
  return archive_filter_bytes((state_->raw_file ? state_->raw_file : state_->handle).get(), -1);
}

}  // namespace trainer
