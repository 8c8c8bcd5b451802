// Each distinct convolution of ResNet50 in each pass, as the trainer runs it and as plain oneDNN does.
// FLOP/s counts a direct convolution's arithmetic, so Winograd can exceed the machine's peak.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <map>

#include "backend/cpu/convolution.hpp"
#include "model/resnet.hpp"

namespace {

using namespace trainer;
using namespace trainer::cpu;

enum class Direction { forward, input_gradient, filter_gradient };

Pages filled(long floats) {
  Pages pages(floats * sizeof(float));
  for (long i = 0; i < floats; ++i) pages.floats()[i] = static_cast<float>(i % 17 - 8) / 64;
  return pages;
}

void convolve(benchmark::State& state, const ConvShape& shape, ConvAlgorithm algorithm, Direction direction,
              int layers) {
  Workers workers(omp_get_max_threads());
  const auto convolution = make_convolution(workers, shape, algorithm);
  workers.allocate();
  const Pages input = filled(shape.batch * shape.height * shape.width * shape.inputs);
  const Pages output = filled(shape.output_pixels() * shape.outputs);
  const Pages filter = filled(shape.outputs * shape.patch_size());
  for ([[maybe_unused]] auto iteration : state) {
    if (direction == Direction::forward) {
      convolution->forward(input.floats(), filter.floats(), output.floats(), OnTile([](const Tile&) {}));
    } else if (direction == Direction::input_gradient) {
      convolution->backward_input(output.floats(), filter.floats(), input.floats());
    } else {
      convolution->backward_filter(input.floats(), output.floats(), filter.floats(), false);
    }
  }
  const double flops = 2.0 * shape.output_pixels() * shape.outputs * shape.patch_size();
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["layers"] = layers;
}

void register_layers(int image_size, int batch) {
  std::map<ConvShape, int> shapes;
  for (const Layer& layer : build_network(find_model("resnet50"), image_size, 200).layers) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer))
      ++shapes[ConvShape::of(*conv, batch, Mode::training)];
  }
  for (const auto& [shape, layers] : shapes) {
    for (const auto& [direction, pass] : {std::pair{Direction::forward, "forward"},
                                          {Direction::input_gradient, "input_gradient"},
                                          {Direction::filter_gradient, "filter_gradient"}}) {
      if (direction == Direction::input_gradient && shape.input_gradient == InputGradient::none) continue;
      for (const auto& [algorithm, method] :
           {std::pair{ConvAlgorithm::automatic, "auto"}, {ConvAlgorithm::direct, "direct"}}) {
        const std::string name =
            fmt::format("{}px/{}x{}_{}to{}_k{}s{}{}/{}/{}", image_size, shape.height, shape.width,
                        shape.inputs, shape.outputs, shape.kernel, shape.stride,
                        shape.input_gradient == InputGradient::add ? "_add" : "", pass, method);
        benchmark::RegisterBenchmark(name, convolve, shape, algorithm, direction, layers)
            ->Unit(benchmark::kMillisecond)
            ->UseRealTime();
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  register_layers(224, 32);
  register_layers(64, 128);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
