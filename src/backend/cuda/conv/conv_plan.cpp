#include "backend/cuda/conv/conv_plan.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace trainer::cuda {

struct ConvGraph {
  Descriptor input, filter, output, convolution, operation, graph;
  std::vector<Descriptor> heuristics;
};

namespace {

constexpr std::int64_t input_id = 'x';
constexpr std::int64_t filter_id = 'w';
constexpr std::int64_t output_id = 'y';

/// cuDNN has other names for the same things in each direction.
struct OperationNames {
  const char* direction;
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t input, filter, output, convolution, alpha, beta;
};

const OperationNames& names_for(Direction direction) {
  static constexpr std::array<OperationNames, 3> names{{
      {"output", CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
      {"input gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
      {"filter gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
  }};
  return names.at(static_cast<std::size_t>(direction));
}

/// cuDNN lists the dimensions as NCHW whatever the layout is. Only the strides give the layout.
Descriptor describe_tensor(const Tensor& tensor, std::int64_t id) {
  const cudnnDataType_t type = tensor.precision == Precision::fp16   ? CUDNN_DATA_HALF
                               : tensor.precision == Precision::bf16 ? CUDNN_DATA_BFLOAT16
                                                                     : CUDNN_DATA_FLOAT;
  const Shape& shape = tensor.shape;
  const std::int64_t row = std::int64_t{shape.width} * shape.channels;
  Descriptor descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  descriptor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {type})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {tensor.images, shape.channels, shape.height, shape.width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {shape.height * row, 1, row, shape.channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finalize();
  return descriptor;
}

std::shared_ptr<ConvGraph> make_graph(cudnnHandle_t handle, const Convolution& conv) {
  if (conv.input.shape.channels % conv.filter.shape.channels != 0) {
    throw std::logic_error("the filter does not fit the input in the " + conv.description());
  }
  const OperationNames& names = names_for(conv.direction);
  auto parts = std::make_shared<ConvGraph>(
      ConvGraph{describe_tensor(conv.input, input_id), describe_tensor(conv.filter, filter_id),
                describe_tensor(conv.output, output_id), Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
                Descriptor(names.type), Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)});
  const std::int64_t padding = conv.filter.shape.width / 2;
  parts->convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {padding, padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {padding, padding})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {conv.stride, conv.stride})
      .finalize();
  parts->operation.set(names.input, parts->input)
      .set(names.filter, parts->filter)
      .set(names.output, parts->output)
      .set(names.convolution, parts->convolution)
      .set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F})
      .set(names.beta, CUDNN_TYPE_FLOAT, {conv.adds ? 1.0F : 0.0F})
      .finalize();
  parts->graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, parts->operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .finalize();
  return parts;
}

bool is_acceptable(cudnnBackendNumericalNote_t note, Precision precision, Determinism determinism) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:  // On fp32 data, tensor cores mean TF32.
      return precision != Precision::fp32;
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:  // The fastest plans for the stem do this.
      return element_bytes(precision) == 2;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      // On a V100, nearly every fast plan for an fp32 filter gradient is nondeterministic.
      return determinism == Determinism::optional;
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:  // With small tiles it rounds no worse than the CPU back end's.
      return precision == Precision::fp32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return false;
    default:
      return true;
  }
}

std::string dimensions_text(const Tensor& tensor) {
  return std::to_string(tensor.images) + "x" + std::to_string(tensor.shape.height) + "x" +
         std::to_string(tensor.shape.width) + "x" + std::to_string(tensor.shape.channels);
}

}  // namespace

std::string Convolution::description() const {
  return std::string(adds ? "added " : "") + name_of(input.precision) + " " + names_for(direction).direction +
         " of " + dimensions_text(input) + " convolved with " + dimensions_text(filter) + " at stride " +
         std::to_string(stride);
}

cudnnStatus_t ConvPlan::run(cudnnHandle_t handle, const Convolution& convolution, void* workspace) const {
  Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, filter_id, output_id})
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           {convolution.input.data, convolution.filter.data, convolution.output.data})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {workspace})
      .finalize();
  return cudnnBackendExecute(handle, plan.get(), addresses.get());
}

PlanSearch::PlanSearch(cudnnHandle_t handle, const Convolution& convolution, Determinism determinism)
    : handle_(handle),
      precision_(convolution.input.precision),
      determinism_(determinism),
      workspace_limit_(convolution.workspace_limit()),
      graph_(make_graph(handle, convolution)),
      modes_{CUDNN_HEUR_MODE_FALLBACK, CUDNN_HEUR_MODE_A} {}

std::optional<ConvPlan> PlanSearch::next() {
  while (!configurations_.empty() || !modes_.empty()) {
    if (configurations_.empty()) {
      ask_heuristics(modes_.back());
      modes_.pop_back();
      continue;
    }
    std::optional<ConvPlan> plan = build(std::move(configurations_.back()));
    configurations_.pop_back();
    ++next_rank_;
    if (plan) return plan;
  }
  return std::nullopt;
}

void PlanSearch::ask_heuristics(cudnnBackendHeurMode_t mode) {
  Descriptor& heuristics = graph_->heuristics.emplace_back(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_->graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode});
  if (heuristics.try_to_finalize() != CUDNN_STATUS_SUCCESS) return;
  configurations_ = heuristics.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                           heuristics.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  std::reverse(configurations_.begin(), configurations_.end());
}

std::optional<ConvPlan> PlanSearch::build(Descriptor configuration) const {
  const std::vector<Descriptor> engine =
      configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  bool uses_tensor_cores = false;
  bool may_round_partial_sums = false;
  for (const auto note : engine.at(0).values<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    if (!is_acceptable(note, precision_, determinism_)) return std::nullopt;
    uses_tensor_cores |= note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    // Atomic additions go to the result itself, in its own type.
    may_round_partial_sums |=
        element_bytes(precision_) == 2 && (note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
                                           note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  }

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle_});
  if (plan.try_to_finalize() != CUDNN_STATUS_SUCCESS) return std::nullopt;
  const std::size_t workspace =
      plan.values<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0);
  if (workspace > workspace_limit_) return std::nullopt;
  return ConvPlan{graph_,    std::move(configuration), std::move(plan),
                  workspace, uses_tensor_cores,        may_round_partial_sums,
                  next_rank_};
}

}  // namespace trainer::cuda
