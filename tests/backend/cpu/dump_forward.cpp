// dump_forward MODEL CLASSES WEIGHTS FOLDER SIZE THREADS auto|direct logits|all OUTPUT
// Dumps the first forward pass as `trainer --augment none` computes it, with the folder as one batch.
// OUTPUT gets the order of the images and the logits in evaluation. `all` adds the logits and each
// convolution's output in training.
#include <deque>

#include "backend/cpu/cpu.hpp"
#include "backend/walker.hpp"
#include "data/dataset.hpp"
#include "data/loader.hpp"
#include "model/resnet.hpp"
#include "weights/weights_file.hpp"

int main(int argc, char** argv) {
  using namespace trainer;
  if (argc != 10) return 2;
  const Dataset images = Dataset::open(argv[4]);
  const int size = std::stoi(argv[5]);
  const int count = static_cast<int>(images.size());
  const Network network = build_network(find_model(argv[1]), size, std::stoi(argv[2]));
  const auto algorithm = std::string(argv[7]) == "direct" ? ConvAlgorithm::direct : ConvAlgorithm::automatic;
  const bool trains = std::string(argv[8]) == "all";
  const auto backend = cpu::make_backend({network, trains ? count : 0, count}, std::stoi(argv[6]), algorithm);
  backend->parameters().write(Buffer::weights, WeightsFile(argv[3]).load(network).data());

  const auto loader =
      make_loader(images, {.image_size = size, .batch_size = count, .shuffle = true, .seed = 42});
  loader->start({.batches = 1});
  const Batch batch = loader->next();

  TensorFile file{.metadata = {{"format", "pt"}}};
  std::deque<std::vector<float>> kept;
  const auto keep = [&](const std::string& name, const Activation& activation, Mode mode) {
    const Shape& shape = activation.shape;
    kept.push_back(backend->compute().read_activation(activation, mode));
    file.tensors[name] = {
        "F32", {count, shape.height, shape.width, shape.channels}, std::as_bytes(std::span(kept.back()))};
  };
  if (trains) {
    walk_forward(network, backend->compute(), batch, {Mode::training}, [&](int index) {
      if (const auto* conv = std::get_if<ConvLayer>(&network.layers[index]))
        keep(conv->name, conv->output, Mode::training);
    });
    keep("training", network.head().output, Mode::training);
  }
  walk_forward(network, backend->compute(), batch, {Mode::evaluation});
  keep("evaluation", network.head().output, Mode::evaluation);
  file.tensors["order"] = {"I64", {count}, std::as_bytes(loader->last_images())};
  write_safetensors(argv[9], file);
}
