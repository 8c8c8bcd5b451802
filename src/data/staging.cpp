// A staged copy is a pack. It is renamed into place, so any number of jobs may write it at once. The lock
// only avoids duplicate work.
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <regex>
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
      : path_(path), file_(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600) {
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

/// Returns the copy, locked against removal while it is open, if it is the user's own and has this stamp.
std::shared_ptr<const PackFile> open_if_current(const fs::path& copy, std::uint64_t stamp) {
  try {
    auto pack = std::make_shared<const PackFile>(copy);
    struct stat status{};
    if (fstat(pack->descriptor(), &status) != 0 || status.st_uid != getuid() ||
        pack->reader().stamp() != stamp)
      return nullptr;
    pack->read_index();
    static_cast<void>(fchmod(pack->descriptor(), 0600));  // Releases up to 1.0.0 let all users read it.
    static_cast<void>(flock(pack->descriptor(), LOCK_SH | LOCK_NB));
    return pack;
  } catch (const InputError&) {
    return nullptr;
  }
}

/// Users cannot replace each other's files in /tmp, so each has copies of their own.
std::string prefix_of_copies() { return fmt::format("trainer-{}-", getuid()); }

/// A job that writes a copy holds its lock file, and one that reads it holds the copy itself.
void remove_idle_copies(const fs::path& root) {
  const std::regex lock_name(prefix_of_copies() + R"([0-9a-f]{16}\.pack\.lock)");
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, ignored)) {
    if (!std::regex_match(entry.path().filename().string(), lock_name)) continue;
    const fs::path copy = root / entry.path().stem();
    constexpr int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;
    const FileDescriptor lock(entry.path(), flags), pack(copy, flags);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 ||
        (pack.get() >= 0 && flock(pack.get(), LOCK_EX | LOCK_NB) != 0))
      continue;
    remove_partial_files(copy);
    fs::remove(copy, ignored);
    fs::remove(entry.path(), ignored);
  }
}

}  // namespace

fs::path Dataset::staged_path(const fs::path& root) const {
  return root / fmt::format("{}{:016x}.pack", prefix_of_copies(), checksum(path_.native(), fingerprint()));
}

void Dataset::stage(const fs::path& root, std::uint64_t stamp, const PassOptions& options) {
  const fs::path copy = staged_path(root);
  const auto is_current = [&] { return (staged_ = open_if_current(copy, stamp)) != nullptr; };
  if (is_current()) return;

  std::error_code ignored;  // A folder that cannot be made is reported below, when it is written to.
  fs::create_directories(root, ignored);
  StagingLock lock(copy.string() + ".lock", options.on_progress);
  if (is_current()) return;
  remove_idle_copies(root);
  if (lock.held()) remove_partial_files(copy);
  // In a folder of all users, a link or a file of that name may be another's.
  fs::remove(copy, ignored);
  if (fs::exists(fs::symlink_status(copy, ignored)))
    throw InputError(
        fmt::format("cannot replace {}; point --root-dir at a folder of your own", copy.string()));
  require_writable(copy, "--root-dir");
  const auto on_progress = [&](std::size_t done) {
    lock.touch();
    options.on_progress(done);
  };
  write_pack(DatasetSource(*this, options.reads), copy,
             {.bad_images = BadImages::keep,
              .stamp = stamp,
              .on_progress = on_progress,
              .access = FileAccess::owner_only});
  use_staged(root, stamp);
}

void Dataset::use_staged(const fs::path& root, std::uint64_t stamp) {
  if (!staged_) staged_ = open_if_current(staged_path(root), stamp);
  if (staged_) return;
  throw Error(fmt::format("{} was replaced while it was being staged; run the same command again",
                          staged_path(root).string()));
}

}  // namespace trainer
