// A build without libarchive refuses every archive, so no reader ever exists.
#include "support/archive_reader.hpp"

namespace trainer {
namespace {

[[noreturn]] void throw_not_built() {
  throw InputError(
      "this build reads no zip or tar, and so no file of PyTorch's; build with -DTRAINER_ARCHIVES=ON");
}

}  // namespace

struct ArchiveReader::State {};

ArchiveReader::ArchiveReader(ArchiveReader&& other) noexcept = default;
ArchiveReader::~ArchiveReader() = default;

ArchiveReader ArchiveReader::of_file(const std::filesystem::path& /*path*/) { throw_not_built(); }
ArchiveReader ArchiveReader::of_bytes(std::span<const std::byte> /*bytes*/) { throw_not_built(); }
ArchiveReader ArchiveReader::of_entry(ArchiveReader& /*outer*/) { throw_not_built(); }
std::optional<ArchiveEntry> ArchiveReader::next() { throw_not_built(); }
std::optional<std::string> ArchiveReader::read(std::uint64_t /*most*/) { throw_not_built(); }
std::uint64_t ArchiveReader::position() const { throw_not_built(); }

}  // namespace trainer
