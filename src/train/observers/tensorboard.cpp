// An event file is a sequence of TFRecords that each hold one protocol buffer, tensorflow.Event.
// We need five fields of it, which does not repay a dependency on protobuf.
#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <utility>

#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "train/observers/observer.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

// A field starts with its number and its wire type.
std::string field(int number, long value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string field(int number, std::string_view value) {
  return varint(number << 3 | 2) + varint(value.size()) + std::string(value);
}

std::string with_masked_crc32c(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xa282ead8U);
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard takes all event files of a folder for one run. Those of the Horovod script and of releases up
/// to 1.0.0 do not name theirs, and count as those of a run that `resumes`.
bool has_other_run(const fs::path& folder, const fs::path& own, const std::string& run, bool resumes) {
  bool has_other = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (entry.path() == own || name.starts_with('.') || name.find("tfevents") == std::string::npos) continue;
    if (name.ends_with(run)) return false;
    has_other = has_other || !resumes || entry.path().extension().string().starts_with(".run-");
  }
  return has_other;
}

class TensorBoardLog final : public EpochObserver {
 public:
  TensorBoardLog(fs::path path, int first_epoch) : path_(std::move(path)) {
    append_event(0, field(3, "brain.Event:2"));         // file_version
    append_event(first_epoch, field(7, field(1, 1L)));  // session_log { status: START }
  }

  void end_epoch(const EpochSummary& epoch, double /*seconds_left*/) override {
    const auto append_scalar = [&](std::string_view tag, std::optional<double> value) {
      // summary { value { tag, simple_value } }
      if (value)
        append_event(epoch.epoch - 1,
                     field(5, field(1, field(1, tag) + field(2, static_cast<float>(*value)))));
    };
    append_scalar("train/loss", epoch.train_loss);
    append_scalar("train/accuracy", epoch.train_top1);
    append_scalar("train/learning_rate", epoch.learning_rate);
    append_scalar("train/images_per_second", epoch.train_images / epoch.seconds);
    append_scalar("val/loss", epoch.val_loss);
    append_scalar("val/accuracy", epoch.val_top1);
    // Appending keeps the file's identity, which a running TensorBoard follows.
    std::ofstream file(path_, std::ios::binary | std::ios::app);
    if (!(file << std::exchange(pending_, {}) << std::flush))
      print_warning(
          fmt::format("cannot write {}; TensorBoard will lack epoch {}", path_.string(), epoch.epoch));
  }

 private:
  void append_event(long step, const std::string& fields) {
    const std::string event = field(1, now()) + field(2, step) + fields;
    pending_ += with_masked_crc32c(bytes_of<std::uint64_t>(event.size())) + with_masked_crc32c(event);
  }

  std::filesystem::path path_;
  std::string pending_;
};

}  // namespace

std::unique_ptr<EpochObserver> make_tensorboard_log(const fs::path& folder, std::uint64_t run,
                                                    int first_epoch) {
  const std::string run_name = fmt::format("run-{:016x}", run);
  const std::string name =
      fmt::format("events.out.tfevents.{:.6f}.{}.{}.{}", now(), host_name(), getpid(), run_name);
  // The file comes first, so that of two runs that start together at least one sees the other.
  fs::path path = folder / name;
  write_file(path, "");
  if (fs::exists(folder / run_name) || has_other_run(folder, path, run_name, first_epoch > 0)) {
    fs::create_directory(folder / run_name);
    fs::rename(path, folder / run_name / name);
    path = folder / run_name / name;
  }
  return std::make_unique<TensorBoardLog>(path, first_epoch);
}

}  // namespace trainer
