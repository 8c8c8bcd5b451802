#include "data/archives/parquet_library.hpp"

#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace trainer {
namespace {

/// Refuses what a damaged page header would have Arrow allocate.
class BoundedPool final : public arrow::ProxyMemoryPool {
 public:
  explicit BoundedPool(std::int64_t limit) : ProxyMemoryPool(arrow::system_memory_pool()), limit_(limit) {}

  arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** out) override {
    return size > limit_ ? refusal() : ProxyMemoryPool::Allocate(size, alignment, out);
  }
  arrow::Status Reallocate(std::int64_t old_size, std::int64_t size, std::int64_t alignment,
                           std::uint8_t** pointer) override {
    return size > limit_ ? refusal() : ProxyMemoryPool::Reallocate(old_size, size, alignment, pointer);
  }

 private:
  static arrow::Status refusal() {
    return arrow::Status::Invalid("a page claims far more than the file could hold");
  }

  std::int64_t limit_;
};

/// Reads one column through all row groups, a value at a time.
class ColumnCursor {
 public:
  ColumnCursor(parquet::ParquetFileReader& file, int column) : file_(file), column_(column) {}

  parquet::Type::type type() const { return file_.metadata()->schema()->Column(column_)->physical_type(); }

  /// `Type` must be the column's. Returns nothing for a null.
  template <typename Type>
  std::optional<typename Type::c_type> next() {
    while (!reader_ || !reader_->HasNext()) {
      if (next_group_ == file_.metadata()->num_row_groups())
        throw std::runtime_error("it has fewer rows than it claims");
      group_ = file_.RowGroup(next_group_++);
      reader_ = group_->Column(column_);
    }
    typename Type::c_type value{};
    std::int16_t definition = 0;
    std::int64_t values = 0;
    static_cast<parquet::TypedColumnReader<Type>&>(*reader_).ReadBatch(1, &definition, nullptr, &value,
                                                                       &values);
    return values == 1 ? std::optional(value) : std::nullopt;
  }

  std::string_view next_bytes() {
    const std::optional<parquet::ByteArray> bytes = next<parquet::ByteArrayType>();
    return bytes ? std::string_view(reinterpret_cast<const char*>(bytes->ptr), bytes->len)
                 : std::string_view();
  }

  std::optional<std::string> next_text() {
    const auto text_of = [](auto number) {
      return number ? std::optional(std::to_string(*number)) : std::nullopt;
    };
    if (type() == parquet::Type::INT64) return text_of(next<parquet::Int64Type>());
    if (type() == parquet::Type::INT32) return text_of(next<parquet::Int32Type>());
    if (type() == parquet::Type::BOOLEAN) return text_of(next<parquet::BooleanType>());
    // pandas turns whole numbers into these once a column has had a gap.
    if (type() == parquet::Type::DOUBLE) return text_of(next<parquet::DoubleType>());
    if (type() == parquet::Type::FLOAT) return text_of(next<parquet::FloatType>());
    const std::string_view text = next_bytes();
    return text.empty() ? std::nullopt : std::optional<std::string>(text);
  }

 private:
  parquet::ParquetFileReader& file_;
  int column_;
  int next_group_ = 0;
  std::shared_ptr<parquet::RowGroupReader> group_;
  std::shared_ptr<parquet::ColumnReader> reader_;
};

class ArrowTable final : public ParquetTable {
 public:
  ArrowTable(const char* path, const std::string& label_column, std::int64_t memory_limit)
      : pool_(memory_limit) {
    parquet::ReaderProperties properties(&pool_);
    // Otherwise a whole row group's images would be read at once.
    properties.enable_buffered_stream();
    properties.set_buffer_size(1 << 20);
    properties.set_page_checksum_verification(true);
    file_ = parquet::ParquetFileReader::OpenFile(path, /*memory_map=*/false, properties);
    open_images();
    open_labels(label_column);
  }

  std::int64_t rows() const override { return file_->metadata()->num_rows(); }
  std::string label_column() const override { return label_column_; }
  std::vector<std::string> class_names() const override { return class_names_; }
  ParquetRow next_row() override {
    return {labels_->next_text(), paths_ ? paths_->next_text().value_or("") : ""};
  }
  std::string_view next_image() override { return images_->next_bytes(); }

 private:
  /// Returns nothing unless the column has one value a row, which is bytes or may be a number.
  std::optional<ColumnCursor> open_column(const std::string& name, bool may_be_number = false) const {
    const parquet::SchemaDescriptor& schema = *file_->metadata()->schema();
    const int column = schema.ColumnIndex(name);
    if (column < 0 || schema.Column(column)->max_repetition_level() > 0) return std::nullopt;
    const parquet::Type::type type = schema.Column(column)->physical_type();
    const bool is_number = type != parquet::Type::INT96 && type != parquet::Type::FIXED_LEN_BYTE_ARRAY;
    if (type != parquet::Type::BYTE_ARRAY && !(may_be_number && is_number)) return std::nullopt;
    return ColumnCursor(*file_, column);
  }

  /// Returns the `datasets` library's description of each column, in their order.
  nlohmann::ordered_json features() const {
    const auto metadata = file_->metadata()->key_value_metadata();
    if (!metadata || !metadata->Contains("huggingface")) return nlohmann::ordered_json::object();
    auto description = nlohmann::ordered_json::parse(metadata->Get("huggingface").ValueOrDie());
    return std::move(description["info"]["features"]);
  }

  /// Returns the columns with usual names, or if there are none, those whose feature has this type.
  template <typename CanOpen>
  std::vector<std::string> candidates(std::vector<std::string> names, const char* type,
                                      const CanOpen& can_open) const {
    std::erase_if(names, std::not_fn(can_open));
    if (!names.empty()) return names;
    const nlohmann::ordered_json described = features();
    for (const auto& [name, feature] : described.items()) {
      if (feature.contains("_type") && feature.at("_type") == type && can_open(name)) names.push_back(name);
    }
    return names;
  }

  static std::string listed(const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
    return text;
  }

  void open_images() {
    const auto open = [&](const std::string& name) {
      const std::optional<ColumnCursor> bytes = open_column(name + ".bytes");
      return bytes ? bytes : open_column(name);
    };
    const std::vector<std::string> names =
        candidates({"image", "img", "jpg", "png"}, "Image",
                   [&](const std::string& name) { return open(name).has_value(); });
    if (names.empty()) throw std::runtime_error("it has no column of images, such as one called image");
    if (names.size() > 1 && names[0] != "image")
      throw AmbiguousColumns("the images could be in any of the columns " + listed(names) +
                             "; call one of them image");
    if (const std::optional<ColumnCursor> images = open(names[0])) images_.emplace(*images);
    if (const std::optional<ColumnCursor> paths = open_column(names[0] + ".path")) paths_.emplace(*paths);
  }

  void open_labels(const std::string& chosen) {
    const auto can_open = [&](const std::string& name) {
      return open_column(name, /*may_be_number=*/true).has_value();
    };
    std::vector<std::string> names{chosen};
    if (chosen.empty()) names = candidates({"label", "labels", "cls", "class"}, "ClassLabel", can_open);
    if (names.size() > 1) {
      throw AmbiguousColumns("the class could be in any of the columns " + listed(names) +
                             "; choose one with --label-column");
    }
    const std::optional<ColumnCursor> labels =
        open_column(names.empty() ? "label" : names[0], /*may_be_number=*/true);
    if (!labels) {
      const parquet::schema::GroupNode& columns = *file_->metadata()->schema()->group_node();
      std::vector<std::string> others;
      for (int column = 0; column < columns.field_count(); ++column) {
        if (can_open(columns.field(column)->name())) others.push_back(columns.field(column)->name());
      }
      throw AmbiguousColumns(
          "it has no column " + (chosen.empty() ? "label" : chosen) +
          " with one class a row; give --label-column one of those it has: " + listed(others));
    }
    labels_.emplace(*labels);
    label_column_ = names[0];
    const nlohmann::ordered_json described = features();
    if (described.contains(label_column_) && described.at(label_column_).contains("names"))
      described.at(label_column_).at("names").get_to(class_names_);
  }

  BoundedPool pool_;
  std::unique_ptr<parquet::ParquetFileReader> file_;
  std::optional<ColumnCursor> images_, paths_, labels_;
  std::string label_column_;
  std::vector<std::string> class_names_;
};

}  // namespace

ParquetTable* trainer_open_parquet(const char* path, const char* label_column, std::int64_t memory_limit) {
  return new ArrowTable(path, label_column, memory_limit);
}

}  // namespace trainer
