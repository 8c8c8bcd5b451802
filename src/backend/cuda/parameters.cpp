#include "backend/cuda/parameters.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

namespace trainer::cuda {
namespace {

using kernels::ParameterChunk;

/// The loss scale starts where PyTorch's does.
constexpr float initial_loss_scale = 65536;

ParameterChunk::Kind kind_of(Role role) {
  if (is_statistic(role)) return ParameterChunk::Kind::statistic;
  return is_matrix(role) ? ParameterChunk::Kind::matrix : ParameterChunk::Kind::vector;
}

/// The chunks are in order, and together they cover the flat buffer.
std::vector<ParameterChunk> split_into_chunks(const Network& network) {
  const auto to_unsigned = [](std::size_t value) { return static_cast<unsigned>(value); };
  std::vector<ParameterChunk> chunks;
  for (std::size_t i = 0; i < network.parameters.size(); ++i) {
    const Parameter& parameter = network.parameters[i];
    const bool is_last = i + 1 == network.parameters.size();
    const std::size_t end = is_last ? network.flat_size() : network.parameters[i + 1].range.offset;
    const std::size_t count =
        (end - parameter.range.offset + ParameterChunk::max_elements - 1) / ParameterChunk::max_elements;
    const kernels::ChunkRange parameter_chunks{to_unsigned(chunks.size()),
                                               to_unsigned(chunks.size() + count)};
    for (std::size_t first = parameter.range.offset; first < end; first += ParameterChunk::max_elements) {
      chunks.push_back({to_unsigned(first),
                        to_unsigned(std::min(first + ParameterChunk::max_elements, end)),
                        kind_of(parameter.role),
                        parameter_chunks,
                        {},
                        {},
                        is_in_head(parameter.role)});
    }
  }
  return chunks;
}

/// Returns the index of the chunk that holds the element, or the number of chunks if none does.
unsigned chunk_at(const std::vector<ParameterChunk>& chunks, std::size_t offset) {
  const auto chunk = std::partition_point(chunks.begin(), chunks.end(),
                                          [=](const ParameterChunk& other) { return other.end <= offset; });
  return static_cast<unsigned>(chunk - chunks.begin());
}

/// Tells the chunks of a layer's matrix where its packed copies are. The padding is zeroed once, here.
void link_packed_matrix(const Activation& output, int inputs, Range range, const TensorArena& arena,
                        const Stream& stream, std::vector<ParameterChunk>& chunks) {
  const Tensor& weights = arena.tensor(Mode::training, output, TensorKind::filter);
  stream.zero(weights.data, weights.bytes());
  const kernels::PackedMatrix packed{
      weights.data, arena.address<void>(Mode::training, output, TensorKind::filter_gradient), range,
      static_cast<unsigned>(inputs), static_cast<unsigned>(weights.shape.channels)};
  const kernels::ChunkRange own = chunks.at(chunk_at(chunks, range.offset)).parameter;
  for (unsigned chunk = own.first; chunk < own.end; ++chunk) chunks[chunk].packed = packed;
}

/// Returns how many chunks come before `offset`, which must be the start of a parameter.
unsigned chunks_before(const std::vector<ParameterChunk>& chunks, std::size_t offset) {
  const unsigned next = chunk_at(chunks, offset);
  if (next < chunks.size() && chunks[chunks[next].parameter.first].first != offset) {
    throw std::logic_error("an update's range splits a parameter");
  }
  return next;
}

}  // namespace

CudaParameters::CudaParameters(const Device& device, const Plan& plan, const TensorArena& arena,
                               Launcher& launcher, CudaProfiler& profiler)
    : device_(device),
      launcher_(launcher),
      profiler_(profiler),
      flat_size_(plan.network.flat_size()),
      trained_(plan.network.trained()),
      precision_(plan.precision),
      scales_loss_(plan.precision == Precision::fp16),
      chunks_(split_into_chunks(plan.network)),
      device_chunks_(chunks_.size()),
      norms_(chunks_.size()) {
  for (const Buffer buffer : plan.buffers()) {
    DeviceArray<float>& array = buffers_.at(static_cast<std::size_t>(buffer));
    array = DeviceArray<float>(flat_size_);
    device.stream().zero(array.data(), flat_size_ * sizeof(float));
  }
  for (const Layer& layer : plan.network.layers) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) {
      link_packed_matrix(conv->output, conv->inputs_per_group(), conv->filter, arena, device.stream(),
                         chunks_);
    }
  }
  const HeadLayer& head = plan.network.head();
  link_packed_matrix(head.output, head.input.shape.channels, head.weight, arena, device.stream(), chunks_);
  if (plan.uses_muon && !plan.network.has_frozen_backbone()) {
    for (const muon::Filter& filter : muon_.emplace(device, plan).filters()) {
      const kernels::ChunkRange own = chunks_.at(chunk_at(chunks_, filter.range.offset)).parameter;
      for (unsigned chunk = own.first; chunk < own.end; ++chunk)
        chunks_[chunk].muon = muon_->place_of(filter);
    }
  }
  device.stream().copy(device_chunks_.data(), chunks_.data(), chunks_.size());
  write_loss_scale_state({{scales_loss_ ? initial_loss_scale : 1, 0, 0}});
}

std::size_t CudaParameters::device_bytes(const Plan& plan) {
  return plan.network.flat_size() * plan.buffers().size() * sizeof(float) +
         split_into_chunks(plan.network).size() * (sizeof(ParameterChunk) + sizeof(kernels::ChunkNorms)) +
         MuonDirections::device_bytes(plan);
}

float* CudaParameters::data(Buffer buffer) {
  launcher_.flush();
  if (buffer == Buffer::gradients) unpack_gradients();
  return address_of(buffer);
}

void CudaParameters::write(Buffer buffer, const float* values) {
  device_.stream().copy(data(buffer), values, flat_size_);
  if (buffer == Buffer::weights) pack_weights();
  device_.stream().synchronize();
}

void CudaParameters::read(Buffer buffer, float* values) {
  device_.stream().copy(values, data(buffer), flat_size_);
  device_.stream().synchronize();
}

void CudaParameters::rescale(Buffer buffer, float factor) {
  if (factor != 1) kernels::multiply(device_.queue(), data(buffer) + trained_.offset, trained_.size, factor);
  if (buffer == Buffer::weights) pack_weights();
}

void CudaParameters::swap_weights_and_average() {
  std::swap(buffers_.at(static_cast<std::size_t>(Buffer::weights)),
            buffers_.at(static_cast<std::size_t>(Buffer::moving_average)));
  launcher_.set_launching(launcher_.launching());
  pack_weights();
}

void CudaParameters::begin_backward(bool accumulate) {
  if (accumulate) unpack_gradients();
  packed_gradients_ = {{}, accumulate};
}

void CudaParameters::add_packed_gradient(Range matrix) {
  const kernels::ChunkRange own = chunks_.at(chunk_at(chunks_, matrix.offset)).parameter;
  kernels::ChunkRange& all = packed_gradients_.chunks;
  all = {own.first, std::max(all.end, own.end)};
}

LossScale CudaParameters::loss_scale() {
  if (!scales_loss_) return {};
  kernels::LossScaleState state;
  device_.stream().copy(&state, loss_scale_state_.data(), 1);
  device_.stream().synchronize();
  return state.loss;
}

void CudaParameters::set_loss_scale(const LossScale& loss) {
  // A checkpoint from another precision has no scale to give.
  if (scales_loss_ && loss.scale > 0) write_loss_scale_state({loss});
}

void CudaParameters::update(Range range, const UpdateRule& rule) {
  launcher_.flush();
  profiler_.begin_kernel("update");
  if (range.size == 0) return;
  if (scales_loss_) {
    kernels::detect_overflow(device_.queue(), flat_buffers(), chunks_of(range));
  } else if (!needs_all_gradients(rule)) {
    step(range, rule);
  }
}

void CudaParameters::finish_update(const UpdateRule& rule) {
  if (!needs_all_gradients(rule)) return;
  launcher_.flush();
  step(trained_, rule);
  if (scales_loss_) kernels::adjust_loss_scale(device_.queue(), loss_scale_state_.data());
}

void CudaParameters::step(Range range, const UpdateRule& rule) {
  kernels::compute_norms(device_.queue(), flat_buffers(), chunks_of(range), rule);
  if (muon_) {
    kernels::update_muon_momenta(device_.queue(), flat_buffers(), chunks_of(range), rule);
    muon_->compute();
  }
  kernels::optimizer_step(device_.queue(), flat_buffers(), chunks_of(range), rule);
}

kernels::FlatBuffers CudaParameters::flat_buffers() const {
  return {address_of(Buffer::weights),
          address_of(Buffer::gradients),
          address_of(Buffer::momentum),
          address_of(Buffer::second_moment),
          address_of(Buffer::moving_average),
          device_chunks_.data(),
          norms_.data(),
          loss_scale_state_.data(),
          precision_,
          packed_gradients_};
}

kernels::ChunkRange CudaParameters::chunks_of(Range range) const {
  return {chunks_before(chunks_, range.offset), chunks_before(chunks_, range.end())};
}

void CudaParameters::pack_weights() {
  kernels::pack_weights(device_.queue(), flat_buffers(), chunks_of({0, flat_size_}));
}

void CudaParameters::unpack_gradients() {
  if (packed_gradients_.chunks.first == packed_gradients_.chunks.end) return;
  profiler_.begin_kernel("unpack filter gradients");
  kernels::unpack_gradients(device_.queue(), flat_buffers());
  packed_gradients_.chunks = {};
}

void CudaParameters::write_loss_scale_state(const kernels::LossScaleState& state) {
  device_.stream().copy(loss_scale_state_.data(), &state, 1);
  device_.stream().synchronize();
}

}  // namespace trainer::cuda
