#include "support/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "support/environment.hpp"

namespace trainer {
namespace {

constexpr double bar_interval_seconds = 0.1;
constexpr double first_log_seconds = 5;
constexpr double log_interval_seconds = 30;
constexpr std::string_view wipe_line = "\r\033[K";

/// Losing a line of output must not end a run, so write errors are ignored.
void emit(std::FILE* stream, std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
  static_cast<void>(std::fflush(stream));
}

std::optional<int> terminal_columns(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

/// mpirun and srun -u give a rank a terminal of no size even when its output ends up in a log.
bool is_terminal(int descriptor) {
  if (isatty(descriptor) != 1 || environment("TERM") == "dumb") return false;
  if (environment("OMPI_COMM_WORLD_SIZE")) {
    std::error_code error;
    const auto launcher_output =
        std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", getppid(), descriptor), error);
    return launcher_output.string().starts_with("/dev/pts/");
  }
  return terminal_columns(descriptor) || !environment("SLURM_STEP_ID");
}

void print_diagnostic(std::string_view severity, std::string_view message) {
  emit(stderr,
       fmt::format("{}trainer: {}: {}\n", is_terminal(STDERR_FILENO) ? wipe_line : "", severity, message));
}

}  // namespace

Progress::Progress(std::string title, std::size_t total, std::size_t done)
    : title_(std::move(title)),
      total_(total),
      first_(done),
      terminal_(is_terminal(STDOUT_FILENO)),
      interval_(terminal_ ? 0 : first_log_seconds) {}

Progress::~Progress() {
  if (terminal_) emit(stdout, wipe_line);
}

void Progress::show(std::size_t done, std::string_view details, std::string_view ending) {
  if (!due() || done <= first_) return;
  interval_ = terminal_ ? bar_interval_seconds : log_interval_seconds;
  since_shown_.lap();

  const double left = since_start_.seconds() / (done - first_) * (total_ - done);
  const std::string status = fmt::format("{}/{}  {}{}{} left{}", done, total_, details,
                                         details.empty() ? "" : "  ", format_duration(left), ending);
  if (!terminal_) {
    print_line(fmt::format("{}  {}", title_, status));
    return;
  }
  const int columns = terminal_columns(STDOUT_FILENO).value_or(80) - 1;
  const int width = std::clamp(columns - static_cast<int>(title_.size() + status.size()) - 4, 4, 30);
  const std::string filled(width * done / total_, '#');
  const std::string line = fmt::format("{} [{:.<{}}] {}", title_, filled, width, status);
  emit(stdout, fmt::format("{}{:.{}}", wipe_line, line, columns));
}

std::string format_duration(double seconds) {
  const long whole = std::lround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void print_line(std::string_view line) { emit(stdout, fmt::format("{}\n", line)); }

void print_warning(std::string_view message) { print_diagnostic("warning", message); }
void print_error(std::string_view message) { print_diagnostic("error", message); }

void FirstWarnings::print(const std::string& message) {
  constexpr std::size_t most = 10;
  if (printed_.size() == most || !printed_.insert(message).second) return;
  print_warning(message + (printed_.size() == most ? ", and others in silence" : ""));
}

}  // namespace trainer
