#include "train/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "comm/collective.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

/// A spreadsheet runs a cell that starts like a formula. With "./" before it, the path is the same and is
/// text.
std::string csv_path(std::string_view path) {
  std::string cell = path.find_first_of("=+-@ \t\r") == 0 ? "./" : "";
  for (const char c : path) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",;\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace

void Predictions::note_batch() {
  const HeadLayer& head = session_.replica().plan().network().head();
  const std::vector<float> logits =
      session_.replica().backend().compute().read_activation(head.output, Mode::evaluation);
  auto row = logits.begin();
  for (const std::size_t image : session_.replica().validation_loader().last_images()) {
    entries_.push_back({image, std::max_element(row, row + head.classes()) - row});
    row += head.classes();
  }
}

void Predictions::write(const std::filesystem::path& path) const {
  Communicator& ranks = session_.resources().job.ranks;
  std::string own(entries_.size() * sizeof(Entry), '\0');
  std::ranges::copy(std::as_bytes(std::span(entries_)), std::as_writable_bytes(std::span(own)).begin());
  const std::vector<std::string> parts = ranks.gather(own);
  on_root(ranks, [&] {
    std::vector<Entry> all;
    for (const std::string& part : parts) {
      for (std::size_t at = 0; at < part.size(); at += sizeof(Entry))
        std::memcpy(&all.emplace_back(), &part[at], sizeof(Entry));
    }
    std::ranges::sort(all, {}, &Entry::image);
    const Dataset& images = session_.resources().data.validation.value();
    std::string csv = "file,label,prediction\n";
    for (const auto& [image, best] : all)
      csv += fmt::format("{},{},{}\n", csv_path(images.name(image)), images.label(image), best);
    write_file(path, csv);
  });
}

}  // namespace trainer
