#include "data/archives/source_files.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <set>

#include "data/archives/labelled_images.hpp"
#include "data/archives/parquet_library.hpp"
#include "data/storage/class_names.hpp"
#include "support/error.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using OpenTable = decltype(&trainer_open_parquet);

OpenTable load_parquet_library() {
  const fs::path path = install_prefix() / "lib/libtrainer_parquet.so";
  if (!fs::exists(path)) {
    throw InputError("this build of trainer reads no parquet; install it with scripts/install.sh --parquet");
  }
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library == nullptr ? nullptr : dlsym(library, "trainer_open_parquet");
  if (entry == nullptr)
    throw Error(fmt::format("cannot load the parquet reader: {}; load the module of its Arrow", dlerror()));
  return reinterpret_cast<OpenTable>(entry);
}

void require_plausible(std::uint64_t unpacked_bytes, std::uint64_t limit) {
  if (unpacked_bytes > limit)
    throw std::runtime_error("it unpacks to far more than images of its size could");
}

class ParquetSource final : public PackSource {
 public:
  ParquetSource(std::vector<fs::path> files, const SourceRequest& request)
      : files_(std::move(files)),
        versions_(files_),
        source_(request.path),
        label_column_(request.listing.label_column) {
    std::optional<LabelledImages> images;
    std::vector<std::string> names;
    Progress progress("Listing", files_.size());
    for (const fs::path& file : files_) {
      with_table(file, [&](ParquetTable& table, std::uint64_t limit) {
        if (!images) {
          names = table.class_names();
          images.emplace(distinct(names));
          label_column_ = table.label_column();
          print_line(fmt::format("Taking the labels from the column {}", label_column_));
        }
        if (table.class_names() != names)
          throw std::runtime_error("its classes are not those of the other files");
        add_rows(table, file, limit, *images, request);
      });
      progress.show(&file - files_.data() + 1, "files");
    }
    if (images.value().size() == 0)
      throw InputError(fmt::format("{} has no rows; check the source", source_.string()));
    std::vector<std::size_t> rows;
    index_ = images->sorted(rows, source_);
    image_in_row_.resize(rows.size());
    for (std::size_t image = 0; image < rows.size(); ++image) image_in_row_[rows[image]] = image;
  }

  const Index& index() const override { return index_; }
  fs::path location() const override { return source_; }
  std::string describe(std::size_t image) const override {
    return fmt::format("{} in {}", index_.name(image), source_.string());
  }

  void read_files(const std::function<void(StoredFile)>& take) const override {
    versions_.require_unchanged();
    std::size_t row = 0;
    for (const fs::path& file : files_) {
      with_table(file, [&](ParquetTable& table, std::uint64_t limit) {
        std::uint64_t unpacked = 0;
        for (std::int64_t own_row = 0; own_row < table.rows(); ++own_row) {
          const std::string_view bytes = table.next_image();
          require_plausible(unpacked += bytes.size(), limit);
          take({.images = {image_in_row_.at(row++)},
                .bytes = std::string(bytes),
                .problem = bytes.empty() ? "has no bytes in its row" : ""});
        }
      });
    }
    versions_.require_unchanged();
  }

 private:
  template <typename Use>
  void with_table(const fs::path& file, const Use& use) const {
    try {
      const std::uint64_t limit = most_unpacked_bytes(fs::file_size(file));
      use(*std::unique_ptr<ParquetTable>(
              open_table_(file.c_str(), label_column_.c_str(), static_cast<std::int64_t>(limit))),
          limit);
    } catch (const Error&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const AmbiguousColumns& problem) {
      throw InputError(fmt::format("cannot use {}: {:.500}", file.string(), problem.what()));
    } catch (const std::exception& problem) {
      throw InputError(fmt::format("cannot use {}: {:.300}; give whole parquet files of images and labels",
                                   file.string(), problem.what()));
    }
  }

  static void add_rows(ParquetTable& table, const fs::path& file, std::uint64_t limit, LabelledImages& images,
                       const SourceRequest& request) {
    constexpr std::uint64_t bytes_per_row = 128;
    const std::vector<std::string> names = distinct(table.class_names());
    std::uint64_t unpacked = 0;
    for (std::int64_t number = 0; number < table.rows(); ++number) {
      request.check_for_stop();
      const auto [label, path] = table.next_row();
      const std::optional<int> value = class_number(label.value_or(""));
      // A test split has the label -1.
      if (!label || (!names.empty() && (!value || *value >= std::ssize(names))))
        throw std::runtime_error(fmt::format("its row {} has no class", number));
      require_plausible(unpacked += bytes_per_row + path.size() + label->size(), limit);
      images.add(path.empty() ? fmt::format("{}/{}", file.stem().string(), number) : path,
                 names.empty() ? *label : names[*value], images.size());
    }
  }

  /// ImageNet has two classes called crane, which must stay two.
  static std::vector<std::string> distinct(std::vector<std::string> names) {
    std::set<std::string> seen;
    for (std::string& name : names) {
      while (!seen.insert(name).second) name += fmt::format(" ({})", &name - names.data());
    }
    return names;
  }

  OpenTable open_table_ = load_parquet_library();
  std::vector<fs::path> files_;
  FileVersions versions_;
  fs::path source_;
  std::string label_column_;
  Index index_;
  std::vector<std::size_t> image_in_row_;  ///< Rows are counted through all files.
};

}  // namespace

std::unique_ptr<PackSource> open_parquet(const SourceFiles& files, const SourceRequest& request) {
  if (!request.listing.labels.empty())
    throw InputError("parquet files have their own labels; leave out --labels");
  if (!request.split.empty() && !files.match_split) {
    throw InputError(
        fmt::format("{} has no file that is named after the split {}; check it, or leave out --split",
                    request.path.string(), request.split));
  }
  if (files.paths.front().parent_path() != files.paths.back().parent_path()) {
    throw InputError(
        fmt::format("{} and {} may be versions of the same images; name the folder of one of them",
                    files.paths.front().string(), files.paths.back().string()));
  }
  return std::make_unique<ParquetSource>(files.paths, request);
}

}  // namespace trainer
