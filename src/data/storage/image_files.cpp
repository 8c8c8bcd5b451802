#include "data/storage/image_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "data/images/bad_image.hpp"
#include "data/images/image_header.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Without O_NONBLOCK a named pipe would hang the job.
constexpr int read_flags = O_RDONLY | O_NONBLOCK;

[[noreturn]] void throw_file_system_error(const fs::path& path, int error) {
  throw Error(fmt::format("cannot read {}: {}; check the file system", path.string(),
                          std::generic_category().message(error)));
}

/// A file system failure must not be reported as a bad image, because the run may be skipping those.
[[noreturn]] void fail_to_read_image(const fs::path& path, int error) {
  if (error != ENOENT && error != EACCES && error != ELOOP) throw_file_system_error(path, error);
  throw BadImage("cannot be read: " + std::generic_category().message(error));
}

/// Returns fewer bytes only where the file ends.
std::string read_range(const FileDescriptor& file, const fs::path& path, std::uint64_t offset,
                       std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(file.get(), &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) throw_file_system_error(path, errno);
    if (count == 0) bytes.resize(done);
    if (count > 0) done += count;
  }
  return bytes;
}

template <class Read>
auto with_pack_path_in_errors(const fs::path& path, Read read) {
  try {
    return read();
  } catch (const FormatError& error) {
    throw InputError(fmt::format("{} {}; `trainer pack` makes a new one from a folder of images",
                                 path.string(), error.what()));
  }
}

}  // namespace

std::string read_image_file(const fs::path& path) {
  const FileDescriptor file(path, read_flags);
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to_read_image(path, errno);
  if (!S_ISREG(status.st_mode)) throw BadImage("is not a file");
  if (static_cast<std::uint64_t>(status.st_size) > max_image_bytes) {
    throw BadImage(fmt::format("is past the limit of {} MiB a file", max_image_bytes >> 20));
  }
  return read_range(file, path, 0, status.st_size);
}

PackFile::PackFile(fs::path path)
    : path_(std::move(path)), file_(path_, read_flags), reader_(open_reader()) {}

PackReader PackFile::open_reader() const {
  struct stat status{};
  const bool is_open = file_.get() >= 0 && fstat(file_.get(), &status) == 0;
  if (!is_open || !S_ISREG(status.st_mode)) {
    const std::string problem = is_open ? "it is not a file" : std::generic_category().message(errno);
    throw InputError(fmt::format("cannot read {}: {}; check the path", path_.string(), problem));
  }
  return with_pack_path_in_errors(path_, [&] {
    return PackReader(status.st_size,
                      [this](std::uint64_t offset, std::size_t size) { return read_at(offset, size); });
  });
}

Index PackFile::read_index() const {
  return with_pack_path_in_errors(path_, [&] { return reader_.read_index(); });
}

std::string PackFile::read_at(std::uint64_t offset, std::size_t size) const {
  std::string bytes = read_range(file_, path_, offset, size);
  if (bytes.size() == size) return bytes;
  throw Error(fmt::format("{} was cut short while it was in use; restore it and run the same command again",
                          path_.string()));
}

}  // namespace trainer
