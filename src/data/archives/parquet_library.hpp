// The seam to libtrainer_parquet.so. Arrow is large, so only `trainer pack` loads it, and only for parquet.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

struct ParquetRow {
  std::optional<std::string> label;  ///< A number is given in decimal.
  std::string path;                  ///< This is the name that the image once had, if the file keeps it.
};

/// The file is sound, but does not say which of its columns to take. The message has the fix in it.
class AmbiguousColumns : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A table of images and labels, as Hugging Face's `datasets` library writes it. Labels and images are read
/// apart, each from the first row to the last, and a page at a time. All members throw std::exception.
class ParquetTable {
 public:
  virtual ~ParquetTable() = default;

  virtual std::int64_t rows() const = 0;
  virtual std::string label_column() const = 0;
  /// Returns the names that the labels' numbers stand for, if the file has them.
  virtual std::vector<std::string> class_names() const = 0;

  virtual ParquetRow next_row() = 0;
  /// Returns the next image's file, which stays valid until the next call. It is empty if the row has none.
  virtual std::string_view next_image() = 0;
};

/// The caller owns the table, which fails rather than allocate more than `memory_limit` bytes at once.
/// `label_column` is empty unless the user chose one.
extern "C" ParquetTable* trainer_open_parquet(const char* path, const char* label_column,
                                              std::int64_t memory_limit);

}  // namespace trainer
