#include "record/record_json.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/files.hpp"
#include "support/json.hpp"

namespace trainer {
namespace {

constexpr std::size_t max_epochs = 100'000;

/// Checks what the types cannot: that accuracies are fractions, and that rates can be divided by.
void require_sound_values(const Record& record) {
  const auto require = [](const char* field, std::optional<double> value, double least, double most) {
    if (value && (*value < least || *value > most))
      throw InputError(fmt::format("{} is not a number from {:g} to {:g}", field, least, most));
  };
  const auto require_rate = [&](const char* field, std::optional<double> value) {
    require(field, value, 1e-12, 1e15);
  };
  if (!record.status) throw InputError("it has no status");
  if (record.epochs.size() > max_epochs) throw InputError("epochs is too long for a record");
  for (const EpochSummary& epoch : record.epochs) {
    require("train_top1", epoch.train_top1, 0, 1);
    require("val_top1", epoch.val_top1, 0, 1);
  }
  if (record.evaluation) {
    for (const ClassScore& one : record.evaluation->classes)
      require_rate("evaluation.classes.images", one.images);
  }
  if (record.target) require("target.top1", record.target->top1, 0, 1);
  if (record.throughput)
    require("throughput.images_per_second", record.throughput->images_per_second, 1e-9, 1e12);
  if (record.io) require_rate("io.images_per_second", record.io->images_per_second);
  if (record.energy) {
    require_rate("energy.mean_watts", record.energy->mean_watts);
    require_rate("energy.joules_per_image", record.energy->joules_per_image);
  }
  for (const AllreduceTiming& timing : record.allreduce) {
    require_rate("allreduce.bytes", timing.bytes);
    require_rate("allreduce.seconds", timing.seconds);
  }
  for (const AllreduceTiming& timing : record.message_sizes)
    require_rate("message_sizes.seconds", timing.seconds);
  for (const ScreenedNode& node : record.nodes) {
    if (node.host.empty()) throw InputError("a node lacks its host");
    require_rate("nodes.link_bytes_per_second", node.link_bytes_per_second);
  }
  if (record.screen) {
    require_rate("screen.link_bytes_per_second", record.screen->link_bytes_per_second);
    for (const HardwareSpeed& kind : record.screen->hardware)
      require_rate("screen.hardware.images_per_second_per_rank", kind.images_per_second_per_rank);
  }
  const JobLayout& layout = record.layout;
  if (layout.ranks > 0 &&
      std::max<long>({layout.nodes, std::ssize(layout.placement), std::ssize(record.ranks)}) > layout.ranks)
    throw InputError("layout.ranks is less than the nodes or the ranks listed");
}

/// Works out what releases up to 1.0.0 did not record.
void upgrade(Record& record) {
  for (EpochSummary& epoch : record.epochs) {
    if (!epoch.node_seconds)
      epoch.node_seconds = (epoch.seconds + epoch.val_seconds.value_or(0)) * record.layout.nodes;
  }
  if (record.model.summed_bytes_per_step) return;
  const bool is_16_bit = record.text("fp16_allreduce") == "true" || record.text("bf16_allreduce") == "true";
  const double period = record.number("average_every");
  const int averaged_buffers =
      2 + (record.text("optimizer") == "adamw" ? 1 : 0) + (record.number("ema") > 0 ? 1 : 0);
  record.model.summed_bytes_per_step = record.model.gradient_bytes * (period >= 1 ? averaged_buffers / period
                                                                      : is_16_bit ? 0.5
                                                                                  : 1);
}

}  // namespace

void require_few_records(std::size_t files, const std::filesystem::path& path) {
  constexpr std::size_t most_files = 250'000;
  if (files > most_files)
    throw InputError(fmt::format("the search is past the limit of {} JSON files at {}; name a smaller folder",
                                 most_files, path.string()));
}

std::vector<std::filesystem::path> json_files(const std::filesystem::path& path) try {
  if (std::filesystem::is_regular_file(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::directory_entry& entry : std::filesystem::recursive_directory_iterator(
           path, std::filesystem::directory_options::skip_permission_denied)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
    require_few_records(files.size(), path);
  }
  std::ranges::sort(files);
  return files;
} catch (const std::filesystem::filesystem_error& error) {
  throw InputError(
      fmt::format("cannot read {}: {}; name a folder of run records", path.string(), error.code().message()));
}

void write_record(const std::filesystem::path& path, const Record& record) {
  write_file(path, to_json_text(record, 1) + "\n");
}

Record parse_record(std::string_view bytes, bool keeps_text) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.size() > max_record_mib << 20)
    throw InputError(fmt::format("over {} MiB, too large for a record", max_record_mib));
  Record record{.schema = 0, .status = std::nullopt};
  const std::string misfit =
      json::read(bytes, json::slot_of(record), keeps_text ? json::Texts::exact : json::Texts::printable);
  if (record.schema == 0) throw NotARecord("not a trainer record: no known schema");
  if (const int newest = Record().schema; record.schema > newest)
    throw InputError(
        fmt::format("format {} is newer than this program's {}; use a newer one", record.schema, newest));
  if (!misfit.empty()) throw InputError(misfit);
  require_sound_values(record);
  upgrade(record);
  return record;
}

std::optional<Record> try_read_record(const std::filesystem::path& path) {
  try {
    return parse_record(read_file(path, max_record_mib), /*keeps_text=*/true);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace trainer
