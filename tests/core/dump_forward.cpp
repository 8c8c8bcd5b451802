// dump_forward WEIGHTS FOLDER SIZE THREADS auto|direct OUTPUT
// ResNet50's first forward pass as `trainer --augment none` computes it, with the folder as one batch.
// OUTPUT gets each convolution's output, the logits in both modes, and the order of the images.
#include <deque>

#include "backend/cpu/cpu.hpp"
#include "backend/walker.hpp"
#include "data/dataset.hpp"
#include "data/loader.hpp"
#include "model/resnet.hpp"
#include "train/weights.hpp"

int main(int argc, char** argv) {
  using namespace trainer;
  if (argc != 7) return 2;
  const Dataset images = Dataset::open(argv[2]);
  const int size = std::stoi(argv[3]);
  const int count = static_cast<int>(images.size());
  const Network network =
      build_network(find_model("resnet50"), size, static_cast<int>(images.classes().size()));
  const auto algorithm =
      std::string(argv[5]) == "direct" ? cpu::ConvAlgorithm::direct : cpu::ConvAlgorithm::automatic;
  const auto backend = cpu::make_backend({network, count, count}, std::stoi(argv[4]), algorithm);
  backend->write(Buffer::weights, load_weights(argv[1], network).data());

  const auto loader =
      make_loader(images, {.image_size = size, .batch_size = count, .shuffle = true, .seed = 42});
  loader->start({.batches = 1});
  const Batch batch = loader->next();

  TensorFile file{.metadata = {{"format", "pt"}}};
  std::deque<std::vector<float>> kept;
  const auto keep = [&](const std::string& name, const Activation& activation, Mode mode) {
    const Shape& shape = activation.shape;
    kept.push_back(backend->read_activation(activation, mode));
    file.tensors[name] = {
        "F32", {count, shape.height, shape.width, shape.channels}, std::as_bytes(std::span(kept.back()))};
  };
  walk_forward(network, *backend, batch, {Mode::training}, [&](int index) {
    if (const auto* conv = std::get_if<ConvLayer>(&network.layers[index]))
      keep(conv->name, conv->output, Mode::training);
  });
  keep("training", network.head().output, Mode::training);
  walk_forward(network, *backend, batch, {Mode::evaluation});
  keep("evaluation", network.head().output, Mode::evaluation);
  file.tensors["order"] = {"I64", {count}, std::as_bytes(loader->last_images())};
  write_safetensors(argv[6], file);
}
