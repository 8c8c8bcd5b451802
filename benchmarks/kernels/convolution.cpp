// Each distinct convolution of ResNet50 in each pass, as by default and with --conv-algorithm direct. Both
// times include reading a Source and writing a Sink. FLOP/s counts a direct convolution's arithmetic, so
// Winograd can exceed the machine's peak.
#include "backend/cpu/convolution.hpp"

#include <fmt/format.h>

#include <map>

#include "backend/cpu/blend.hpp"
#include "backend/cpu/store.hpp"
#include "kernels/tensors.hpp"
#include "model/resnet.hpp"

namespace {

using namespace trainer;
using namespace trainer::cpu;

enum class Result { output, input_gradient, filter_gradient };

void convolve(benchmark::State& state, const ConvShape& shape, ConvAlgorithm algorithm, Result result,
              int layers) {
  Workers workers(omp_get_max_threads());
  const auto convolution = make_convolution(workers, shape, algorithm);
  workers.allocate();
  const OwnedTensor input(shape.input_pixels(), shape.inputs), output(shape.output_pixels(), shape.outputs);
  const Pages filter = filled(shape.filter().size());
  for ([[maybe_unused]] auto iteration : state) {
    if (result == Result::output) {
      convolution->forward(Blend(input.view), filter.floats(), Store({output.view}));
    } else if (result == Result::input_gradient) {
      convolution->backward_input(Blend(output.view), filter.floats(), Store({input.view}));
    } else {
      convolution->backward_filter(Blend(input.view), Blend(output.view), filter.floats(), false);
    }
  }
  count_flops(state, 2.0 * shape.output_pixels() * shape.filter().size());
  state.counters["layers"] = layers;
}

/// All but the stem, which reads ImagePatches.
bool register_layers(int image_size, int batch) {
  std::map<ConvShape, int> shapes;
  for (const Layer& layer : build_network(find_model("resnet50"), image_size, 200).layers) {
    const auto* const conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->needs_input_gradient())
      ++shapes[ConvShape::of(*conv, batch, Mode::training, Type::fp32)];
  }
  for (const auto& [shape, layers] : shapes) {
    for (const auto& [result, pass] : {std::pair{Result::output, "forward"},
                                       {Result::input_gradient, "input_gradient"},
                                       {Result::filter_gradient, "filter_gradient"}}) {
      for (const auto& [algorithm, method] :
           {std::pair{ConvAlgorithm::automatic, "auto"}, {ConvAlgorithm::direct, "direct"}}) {
        const std::string name =
            fmt::format("{}px/{}x{}_{}to{}_k{}s{}/{}/{}", image_size, shape.height, shape.width, shape.inputs,
                        shape.outputs, shape.kernel, shape.stride, pass, method);
        benchmark::RegisterBenchmark(name, convolve, shape, algorithm, result, layers)
            ->Unit(benchmark::kMillisecond)
            ->UseRealTime();
      }
    }
  }
  return true;
}

[[maybe_unused]] const bool registered = register_layers(224, 32) && register_layers(64, 128);

}  // namespace
