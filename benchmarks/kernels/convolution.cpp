// Times each distinct convolution of ResNet50 in each direction, with --conv-algorithm fused and direct. Both
// times include reading a Source and writing a Sink. FLOP/s counts a direct convolution's arithmetic, so
// Winograd can exceed the machine's peak.
#include "backend/cpu/conv/convolution.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <map>

#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/fused_output.hpp"
#include "kernels/tensors.hpp"
#include "model/resnet.hpp"

namespace {

using namespace trainer;
using namespace trainer::cpu;

void convolve(benchmark::State& state, const ConvShape& shape, ConvAlgorithm algorithm, Direction direction,
              int layers) {
  ThreadTeam team(omp_get_max_threads());
  const auto convolution = make_convolution(team, shape, algorithm);
  team.allocate();
  const OwnedTensor input(shape.input_pixels(), shape.inputs), output(shape.output_pixels(), shape.outputs);
  const MappedMemory filter = filled_memory(shape.filter().size());
  const MappedMemory filter_gradient = filled_memory(shape.filter().size());
  const OwnedTensor input_gradient(shape.input_pixels(), shape.inputs);
  const Filter packed{filter.floats(), team.scratch(Scratch::packed_filters)};
  const FusedOutput gradient_sink(input_gradient.view);
  for ([[maybe_unused]] auto iteration : state) {
    if (direction == Direction::forward) {
      team.run({convolution->pack_for_forward(packed)});
      convolution->forward(FusedInput(input.view), packed, FusedOutput(output.view), {});
    } else {
      convolution->backward({FusedInput(input.view),
                             FusedInput(output.view),
                             packed,
                             {filter_gradient.floats()},
                             &gradient_sink});
    }
  }
  count_flops(state,
              (direction == Direction::forward ? 2.0 : 4.0) * shape.output_pixels() * shape.filter().size());
  state.counters["layers"] = layers;
}

/// Registers every convolution but the stem, which reads ImagePatches.
bool register_layers(int image_size, int batch) {
  std::map<ConvShape, int> shapes;
  for (const Layer& layer : build_network(find_model("resnet50"), image_size, 200).layers) {
    const auto* const conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->needs_input_gradient()) {
      ++shapes[ConvShape::of(*conv, batch, Mode::training, ElementType::fp32)];
    }
  }
  for (const auto& [shape, layers] : shapes) {
    for (const auto& [direction, pass] :
         {std::pair{Direction::forward, "forward"}, {Direction::backward, "backward"}}) {
      for (const auto& [algorithm, method] :
           {std::pair{ConvAlgorithm::fused, "fused"}, {ConvAlgorithm::direct, "direct"}}) {
        const std::string name =
            fmt::format("{}px/{}x{}_{}to{}_k{}s{}/{}/{}", image_size, shape.height, shape.width, shape.inputs,
                        shape.outputs, shape.kernel, shape.stride, pass, method);
        benchmark::RegisterBenchmark(name, convolve, shape, algorithm, direction, layers)
            ->Unit(benchmark::kMillisecond)
            ->UseRealTime();
      }
    }
  }
  return true;
}

[[maybe_unused]] const bool registered = register_layers(224, 32) && register_layers(64, 128);

}  // namespace
