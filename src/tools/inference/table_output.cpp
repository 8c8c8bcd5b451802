#include "tools/inference/table_output.hpp"

#include <cerrno>
#include <system_error>

#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

void check_standard_output(bool succeeded) {
  if (!succeeded) throw Error("cannot write to standard output: " + std::generic_category().message(errno));
}

}  // namespace

TableOutput::TableOutput(std::string path) : path_(std::move(path)) {
  if (path_ != "-") return;
  standard_output_.reset(fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w"));
  check_standard_output(standard_output_ && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
}

void TableOutput::write(const std::function<void(const LineSink&)>& write_lines) {
  if (std::FILE* const stream = standard_output_.get()) {
    write_lines([&](std::string_view line) {
      check_standard_output(std::fwrite(line.data(), 1, line.size(), stream) == line.size());
    });
    return check_standard_output(std::fflush(stream) == 0);
  }
  constexpr std::size_t block_bytes = 1 << 20;
  AtomicFile file(path_);
  std::string block;
  write_lines([&](std::string_view line) {
    if (block.append(line).size() < block_bytes) return;
    file.write(block);
    block.clear();
  });
  file.write(block);
  file.commit();
}

}  // namespace trainer
