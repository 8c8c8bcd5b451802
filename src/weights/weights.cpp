#include "weights/weights.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace trainer {
namespace {

constexpr const char* counter_suffix = "num_batches_tracked";

bool holds(const StateEntry& entry, const Parameter& parameter) {
  return entry.has_statistics || !is_statistic(parameter.role);
}

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

float from_fp16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = (bits & 1023) + (exponent > 0 ? 1024 : 0);
  // A NaN becomes infinite too, and both are refused.
  const float size =
      exponent == 31 ? INFINITY : std::ldexp(static_cast<float>(fraction), std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

/// Returns false for a type that it cannot convert.
bool read_floats(const TensorView& tensor, std::span<float> values) {
  if (tensor.dtype == "F32") {
    std::memcpy(values.data(), tensor.bytes.data(), values.size_bytes());
    return true;
  }
  if (tensor.dtype == "F64") {
    std::vector<double> doubles(values.size());
    std::memcpy(doubles.data(), tensor.bytes.data(), tensor.bytes.size());
    std::ranges::copy(doubles, values.begin());
    return true;
  }
  if (tensor.dtype != "F16" && tensor.dtype != "BF16") return false;
  std::vector<std::uint16_t> halves(values.size());
  std::memcpy(halves.data(), tensor.bytes.data(), tensor.bytes.size());
  std::ranges::transform(halves, values.begin(), tensor.dtype == "F16" ? from_fp16 : from_bf16);
  return true;
}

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

/// Shows how the file names its tensors, if possible by one that the network lacks.
std::string show_a_name(const TensorFile& file, const Network& network) {
  if (file.tensors.empty()) return "";
  const auto foreign = std::ranges::find_if(file.tensors, [&](const auto& tensor) {
    return std::ranges::count(network.parameters, tensor.first, &Parameter::name) == 0;
  });
  return fmt::format(", but others such as {:.200}",
                     foreign == file.tensors.end() ? file.tensors.rbegin()->first : foreign->first);
}

}  // namespace

TensorExport::TensorExport(const Network& network, const ModelCard& card, HostState buffers,
                           std::int64_t steps)
    : buffers_(std::move(buffers)), steps_(steps) {
  file_.metadata = card_metadata(card);
  for (const StateEntry& entry : state_entries) {
    if (!buffers_.contains(entry.buffer)) continue;
    for (const Parameter& parameter : network.parameters) {
      if (holds(entry, parameter)) add(entry.prefix + parameter.name, parameter, buffers_.at(entry.buffer));
    }
  }
  for (const Parameter& parameter : network.parameters) {
    if (parameter.role != Role::running_mean) continue;
    const std::string module = parameter.name.substr(0, parameter.name.rfind('.') + 1);
    file_.tensors[module + counter_suffix] = {"I64", {}, std::as_bytes(std::span(&steps_, 1))};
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

bool has_tensors(const TensorFile& file, const StateEntry& entry) {
  return std::ranges::any_of(file.tensors,
                             [&](const auto& tensor) { return tensor.first.starts_with(entry.prefix); });
}

std::vector<float> import_tensors(const Network& network, const TensorFile& file, const StateEntry& entry) {
  std::vector<float> flat(network.flat_size());
  for (const Parameter& parameter : network.parameters) {
    if (!holds(entry, parameter)) continue;
    const std::string name = entry.prefix + parameter.name;
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end())
      throw MalformedFile(fmt::format("it has no tensor {}{}", name, show_a_name(file, network)));
    const TensorView& tensor = found->second;
    if (tensor.shape != parameter.shape) {
      throw MalformedFile(fmt::format("its {} is [{}], but the model needs [{}]", name,
                                      fmt::join(tensor.shape, ", "), fmt::join(parameter.shape, ", ")));
    }
    const std::span<float> values = part_of(flat, parameter);
    if (!read_floats(tensor, values))
      throw MalformedFile(fmt::format("its {} is {:.20}, not F64, F32, F16 or BF16", name, tensor.dtype));
    if (!all_finite(values)) throw MalformedFile(fmt::format("its {} holds NaN or infinity", name));
    if (parameter.role == Role::filter) transpose_each(values, parameter.shape[1], taps_of(parameter));
  }
  return flat;
}

bool is_bookkeeping(const std::string& tensor_name) {
  const auto belongs_to = [&](const StateEntry& entry) {
    return entry.buffer != Buffer::weights && tensor_name.starts_with(entry.prefix);
  };
  return tensor_name.ends_with(counter_suffix) || std::ranges::any_of(state_entries, belongs_to);
}

}  // namespace trainer
