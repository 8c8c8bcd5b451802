#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "archives.hpp"
#include "data/archives/source_files.hpp"
#include "support/error.hpp"
#include "target.hpp"

namespace trainer {
namespace {

constexpr std::size_t tar_block = 512;

/// Gives each tar header the right checksum, or no mutant of one would get past it.
std::string with_header_checksums(std::string tar) {
  constexpr std::size_t checksum_at = 148, magic_at = 257;
  for (std::size_t at = 0; at + tar_block <= tar.size(); at += tar_block) {
    if (tar.compare(at + magic_at, 5, "ustar") != 0) continue;
    tar.replace(at + checksum_at, 8, 8, ' ');
    const auto* const header = reinterpret_cast<const unsigned char*>(&tar[at]);
    tar.replace(at + checksum_at, 6, fmt::format("{:06o}", std::accumulate(header, header + tar_block, 0)));
  }
  return tar;
}

bool parse_archive(std::string_view input) {
  const std::string bytes = with_header_checksums(std::string(input));
  const int file = memfd_create("archive", 0);
  require(write(file, bytes.data(), bytes.size()) == std::ssize(bytes));
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  const bool accepted = accepts<InputError>([&] {
    const auto source = open_archives({{path}}, {path});
    const Index& index = source->index();
    std::vector<int> reads(index.size());
    source->read_files([&](const StoredFile& stored) {
      for (const std::size_t image : stored.images) ++reads.at(image);
    });
    for (std::size_t image = 0; image < index.size(); ++image) {
      require(reads[image] == 1 && index.label(image) < std::ssize(index.classes()));
      require(!index.name(image).starts_with('/') && !index.name(image).starts_with("../"));
    }
  });
  close(file);
  return accepted;
}

}  // namespace

std::vector<FuzzTarget> archive_targets() {
  const std::vector<Stored> folders{
      {"set/a/1.jpg", "one"}, {"set/b/2.jpg", "two"}, {"set/b/3.jpg", "", "set/a/1.jpg"}};
  const std::vector<Stored> flat{{"val/images/1.jpg", "one"}, {"val/val_annotations.txt", "1.jpg\ta"}};
  const std::vector<Stored> shard{{"1.jpg", "one"}, {"1.cls", "7"}, {"2.png", "two"}, {"2.cls", "12"}};
  const std::vector<Stored> nested{{"a.tar", tar_of({{"1.jpg", "one"}})},
                                   {"b.zip", zip_of({{"2.jpg", "two"}})}};
  return {{"tar", {tar_of(folders), tar_of(flat), tar_of(shard), tar_of(nested)}, parse_archive, 2'000},
          {"zip", {zip_of(flat), zip_of(shard), zip_of(nested)}, parse_archive, 2'000}};
}

}  // namespace trainer
