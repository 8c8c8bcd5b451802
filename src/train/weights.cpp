#include "train/weights.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "model/resnet.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

constexpr std::string_view counter_suffix = "num_batches_tracked";

/// Transposes each of the `rows` x `columns` matrices that fill `values`.
void transpose_each(std::span<float> values, std::size_t rows, std::size_t columns) {
  if (rows == 1 || columns == 1) return;
  std::vector<float> copy;
  for (float* matrix = values.data(); matrix != values.data() + values.size(); matrix += rows * columns) {
    copy.assign(matrix, matrix + rows * columns);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < columns; ++column)
        matrix[column * rows + row] = copy[row * columns + column];
    }
  }
}

std::size_t taps_of(const Parameter& filter) { return filter.shape[2] * filter.shape[3]; }

std::span<float> part_of(std::vector<float>& flat, const Parameter& parameter) {
  return std::span(flat).subspan(parameter.range.offset, parameter.range.size);
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Network build_network(const ModelCard& card) {
  return build_network(find_model(card.model), card.image_size, card.num_classes,
                       card.stem == "small" ? Stem::small : Stem::standard);
}

TensorExport::TensorExport(const Network& network, const ModelCard& card) : network_(network) {
  file_.metadata = {{"format", "pt"},
                    {"model", card.model},
                    {"stem", card.stem},
                    {"augment", card.augment},
                    {"image_size", std::to_string(card.image_size)},
                    {"num_classes", std::to_string(card.num_classes)},
                    {"classes", class_list_text(card.classes)}};
}

void TensorExport::add_weights(std::vector<float> flat, std::int64_t steps) {
  steps_ = {steps};
  buffers_.push_back(std::move(flat));
  for (const Parameter& parameter : network_.parameters) {
    add(parameter.name, parameter, buffers_.back());
    if (parameter.role == Role::running_mean) {
      const std::string module = parameter.name.substr(0, parameter.name.rfind('.') + 1);
      file_.tensors[module + std::string(counter_suffix)] = {"I64", {}, std::as_bytes(std::span(steps_))};
    }
  }
}

void TensorExport::add_optimizer_state(const std::string& prefix, std::vector<float> flat) {
  buffers_.push_back(std::move(flat));
  for (const Parameter& parameter : network_.parameters) {
    if (!is_statistic(parameter.role)) add(prefix + parameter.name, parameter, buffers_.back());
  }
}

void TensorExport::add(const std::string& name, const Parameter& parameter, std::vector<float>& flat) {
  const std::span<float> values = part_of(flat, parameter);
  if (!all_finite(values)) {
    throw Error(
        fmt::format("training has diverged: {} holds NaN or infinity, so it was not saved; lower "
                    "--base-lr or raise --warmup-epochs",
                    name));
  }
  if (parameter.role == Role::filter) transpose_each(values, taps_of(parameter), parameter.shape[1]);
  file_.tensors[name] = {"F32", parameter.shape, std::as_bytes(values)};
}

std::vector<float> import_tensors(const Network& network, const TensorFile& file, const std::string& prefix) {
  std::vector<float> flat(network.flat_size());
  for (const Parameter& parameter : network.parameters) {
    if (!prefix.empty() && is_statistic(parameter.role)) continue;
    const std::string name = prefix + parameter.name;
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end()) throw MalformedFile(fmt::format("it has no tensor {}", name));
    const TensorView& tensor = found->second;
    if (tensor.dtype != "F32" || tensor.shape != parameter.shape) {
      throw MalformedFile(fmt::format("its {} is {} [{}], but the model needs F32 [{}]", name, tensor.dtype,
                                      fmt::join(tensor.shape, ", "), fmt::join(parameter.shape, ", ")));
    }
    const std::span<float> values = part_of(flat, parameter);
    std::memcpy(values.data(), tensor.bytes.data(), values.size_bytes());
    if (!all_finite(values)) throw MalformedFile(fmt::format("its {} holds NaN or infinity", name));
    if (parameter.role == Role::filter) transpose_each(values, parameter.shape[1], taps_of(parameter));
  }
  return flat;
}

std::string class_list_text(const std::vector<std::string>& classes) {
  return nlohmann::json(classes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<float> load_weights(const std::filesystem::path& path, const Network& network) {
  const MappedFile mapped(path);
  if (is_pytorch_pickle(mapped.bytes())) {
    throw InputError(
        fmt::format("{} is a PyTorch pickle; convert its state_dict with "
                    "safetensors.torch.save_file and give that to --init-weights",
                    path.string()));
  }
  try {
    const TensorFile file = parse_safetensors(mapped.bytes());
    std::vector<float> flat = import_tensors(network, file);
    // A deeper ResNet has every tensor of a shallower one.
    for (const auto& [name, tensor] : file.tensors) {
      const bool known = name.starts_with(momentum_prefix) || name.ends_with(counter_suffix) ||
                         std::ranges::count(network.parameters, name, &Parameter::name) > 0;
      if (!known) throw MalformedFile(fmt::format("the model has no place for its tensor {:.200}", name));
    }
    return flat;
  } catch (const MalformedFile& problem) {
    throw InputError(
        fmt::format("cannot use {}: {}; --init-weights needs a whole safetensors file with "
                    "torchvision's names for this --model and --num-classes",
                    path.string(), problem.what()));
  }
}

}  // namespace trainer
