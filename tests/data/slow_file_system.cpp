// Preloaded, it makes the files under $SLOW_FOLDER behave as on a parallel file system: each open() and
// pread() takes $SLOW_MILLISECONDS. At exit it prints how many were under way at once, and how many stat()
// calls it saw.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::array<std::atomic<bool>, 65536> is_slow_descriptor;
std::atomic<int> under_way, most_under_way, stats;

bool is_slow(const char* path) {
  const char* const folder = std::getenv("SLOW_FOLDER");
  return folder != nullptr && std::string_view(path).starts_with(folder);
}

void delay() {
  const int now = ++under_way;
  for (int most = most_under_way; now > most && !most_under_way.compare_exchange_weak(most, now);) {
  }
  const char* const milliseconds = std::getenv("SLOW_MILLISECONDS");
  if (milliseconds != nullptr) usleep(1000 * std::strtoul(milliseconds, nullptr, 10));
  --under_way;
}

[[gnu::destructor]] void report() {
  if (most_under_way == 0) return;
  std::fprintf(stderr, "slow file system: %d at once, %d stats\n", most_under_way.load(), stats.load());
}

}  // namespace

extern "C" int open(const char* path, int flags, ...) {
  std::va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  if (is_slow(path)) delay();
  const int descriptor = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  if (descriptor >= 0) is_slow_descriptor.at(descriptor) = is_slow(path);
  return descriptor;
}

extern "C" ssize_t pread(int descriptor, void* bytes, std::size_t size, off_t offset) {
  if (descriptor >= 0 && is_slow_descriptor.at(descriptor)) delay();
  return syscall(SYS_pread64, descriptor, bytes, size, offset);
}

extern "C" int stat(const char* path, struct stat* status) noexcept {
  if (is_slow(path)) ++stats;
  return fstatat(AT_FDCWD, path, status, 0);
}
