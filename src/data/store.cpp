#include "data/store.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "data/bad_image.hpp"
#include "data/descriptor.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr off_t max_file_size = 512 << 20;

/// A failing file system must not pass for bad images, which a run may be skipping.
[[noreturn]] void fail_to_read(const fs::path& path) {
  const int error = errno;
  const std::string reason = std::generic_category().message(error);
  if (error == ENOENT || error == EACCES || error == ELOOP) throw BadImage("cannot be read: " + reason);
  throw Error(fmt::format("cannot read {}: {}; check the file system", path.string(), reason));
}

template <class Read>
auto naming_the_pack(const fs::path& path, Read read) {
  try {
    return read();
  } catch (const FormatError& error) {
    throw InputError(fmt::format("{} {}; `trainer pack` makes a new one from a folder of images",
                                 path.string(), error.what()));
  }
}

/// Only a hint, so failure is harmless.
void advise(std::string_view bytes, int advice) {
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(bytes.data()) % getpagesize();
  static_cast<void>(madvise(const_cast<char*>(bytes.data()) - into_page, bytes.size() + into_page, advice));
}

}  // namespace

void read_image_file(const fs::path& path, std::string& bytes) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // A named pipe would hang the job otherwise.
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to_read(path);
  if (!S_ISREG(status.st_mode)) throw BadImage("is not a file");
  if (status.st_size > max_file_size) {
    throw BadImage(fmt::format("is past the limit of {} MiB a file", max_file_size >> 20));
  }
  bytes.resize(status.st_size);
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.get(), &bytes[done], bytes.size() - done);
    if (count < 0 && errno != EINTR) fail_to_read(path);
    if (count == 0) bytes.resize(done);
    if (count > 0) done += count;
  }
}

Pack::Pack(fs::path path)
    : path_(std::move(path)),
      file_(path_),
      view_(naming_the_pack(path_, [&] { return PackView(file_.text()); })) {}

Index Pack::read_index() const {
  return naming_the_pack(path_, [&] { return view_.read_index(); });
}

std::string_view Pack::read(std::size_t image) const {
  const std::string_view bytes = view_.locate(image);
  // One request for just this image, where page faults would each fetch megabytes of its neighbours.
  advise(bytes, MADV_WILLNEED);
  view_.verify(image, bytes);
  return bytes;
}

}  // namespace trainer
