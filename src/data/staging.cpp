// A staged copy is a pack. It is renamed into place, so any number of jobs may write it at once. The lock
// only avoids duplicate work.
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "data/dataset.hpp"
#include "data/pack.hpp"
#include "data/storage/image_files.hpp"
#include "support/checksum.hpp"
#include "support/clock.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// The holder touches the lock file as it works. Waiters give up when that stops, so a suspended job cannot
/// block the others.
class StagingLock {
 public:
  StagingLock(const fs::path& path, const ProgressCallback& while_waiting)
      : path_(path), file_(path, O_RDWR | O_CREAT) {
    constexpr double timeout_seconds = 45;
    Stopwatch since_change;
    fs::file_time_type last_touch;
    while (since_change.seconds() < timeout_seconds) {
      held_ = flock(file_.get(), LOCK_EX | LOCK_NB) == 0;
      if (held_ || errno != EWOULDBLOCK) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      while_waiting(0);
      std::error_code ignored;
      const fs::file_time_type modified = fs::last_write_time(path_, ignored);
      if (std::exchange(last_touch, modified) != modified) since_change.lap();
    }
  }

  bool held() const { return held_; }

  void touch() {
    if (since_touch_.seconds() < 1) return;
    since_touch_.lap();
    static_cast<void>(futimens(file_.get(), nullptr));
  }

 private:
  fs::path path_;
  FileDescriptor file_;
  bool held_ = false;
  Stopwatch since_touch_;
};

/// Returns the file's size and modification time as bytes, or zeros if it is missing.
std::string version_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) status = {};
  ByteWriter writer;
  for (const std::int64_t field : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}) {
    writer.number(field);
  }
  return writer.take();
}

bool is_current(const fs::path& copy, std::uint64_t stamp) {
  try {
    const PackFile pack(copy);
    pack.read_index();
    return pack.reader().stamp() == stamp;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

fs::path Dataset::staged_path(const fs::path& root) const {
  // Users cannot replace each other's files in /tmp, so each has a copy.
  return root / fmt::format("trainer-{}-{:016x}.pack", getuid(), checksum(path_.native(), fingerprint()));
}

std::uint64_t Dataset::stamp(const StagingOptions& options) const {
  if (pack_) return pack_->reader().content_checksum();
  ReadAhead versions(options.reads);
  versions.start(size(), [this](std::size_t image) { return version_of(path_ / name(image)); });
  std::uint64_t sum = 0;
  for (std::size_t image = 0; image < size(); ++image) {
    sum = checksum(versions.take(image), sum);
    options.on_progress(0);
  }
  return sum;
}

void Dataset::stage(const fs::path& root, std::uint64_t stamp, const StagingOptions& options) const {
  const fs::path copy = staged_path(root);
  if (is_current(copy, stamp)) return;

  std::error_code ignored;  // A folder that cannot be made is reported below, when it is written to.
  fs::create_directories(root, ignored);
  StagingLock lock(copy.string() + ".lock", options.on_progress);
  if (is_current(copy, stamp)) return;
  if (lock.held()) remove_partial_files(copy);
  require_writable(copy, "--root-dir");
  const auto on_progress = [&](std::size_t done) {
    lock.touch();
    options.on_progress(done);
  };
  write_pack(DatasetSource(*this, options.reads), copy,
             {.bad_images = BadImages::keep, .stamp = stamp, .on_progress = on_progress});
}

void Dataset::use_staged(const fs::path& root) {
  auto copy = std::make_shared<PackFile>(staged_path(root));
  if (copy->reader().size() != size()) {
    throw InputError(
        fmt::format("{} is not a copy of {}; delete it", staged_path(root).string(), path_.string()));
  }
  staged_ = std::move(copy);
}

}  // namespace trainer
