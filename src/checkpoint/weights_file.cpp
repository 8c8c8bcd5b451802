#include "checkpoint/weights_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "model/resnet.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

constexpr const char* classifier_name = "fc.weight";
constexpr const char* bias_name = "fc.bias";

std::vector<std::int64_t> shape_of(const TensorFile& file, const std::string& name) {
  const auto found = file.tensors.find(name);
  return found == file.tensors.end() ? std::vector<std::int64_t>() : found->second.shape;
}

/// Counts the network's tensors that the file lacks or has in another shape, and the file's other tensors.
std::size_t count_differences(const TensorFile& file, const Network& network) {
  const auto same = std::ranges::count_if(network.parameters, [&](const Parameter& parameter) {
    return shape_of(file, parameter.name) == parameter.shape;
  });
  return network.parameters.size() + file.tensors.size() - 2 * same;
}

}  // namespace

WeightsFile::WeightsFile(const std::filesystem::path& path) : path_(path), mapped_(path) {
  if (is_pytorch_pickle(mapped_.bytes())) {
    throw InputError(
        fmt::format("{} is a PyTorch pickle; convert its state_dict with safetensors.torch.save_file and "
                    "give that instead",
                    path.string()));
  }
  try {
    file_ = parse_safetensors(mapped_.bytes());
    std::erase_if(file_.tensors, [](const auto& named) { return is_bookkeeping(named.first); });
    identify();
    read_metadata();
  } catch (const MalformedFile& problem) {
    throw refusal(problem);
  }
}

std::vector<float> WeightsFile::load(const Network& network) const { return load(network, file_); }

bool WeightsFile::needs_new_head(const Network& network) const {
  const HeadLayer& head = network.head();
  return card_.num_classes != head.classes() &&
         shape_of(file_, classifier_name) ==
             std::vector<std::int64_t>{card_.num_classes, head.input.shape.channels} &&
         shape_of(file_, bias_name) == std::vector<std::int64_t>{card_.num_classes};
}

std::vector<float> WeightsFile::load_with_new_head(const Network& network,
                                                   const std::vector<float>& fresh) const {
  TensorFile file = file_;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.role != Role::classifier && parameter.role != Role::bias) continue;
    const auto values = std::span(fresh).subspan(parameter.range.offset, parameter.range.size);
    file.tensors[parameter.name] = {"F32", parameter.shape, std::as_bytes(values)};
  }
  return load(network, file);
}

void WeightsFile::identify() {
  constexpr std::int64_t most_classes = 1'000'000;
  const std::vector<std::int64_t> head = shape_of(file_, classifier_name);
  const int classes = static_cast<int>(head.empty() ? 1 : std::clamp<std::int64_t>(head[0], 1, most_classes));
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  for (const ResNet& model : known_models()) {
    for (const Stem stem : {Stem::standard, Stem::small}) {
      const ModelCard candidate{.model = model.name, .stem = stem, .num_classes = classes};
      if (const std::size_t differences = count_differences(file_, build_network(candidate));
          differences < fewest) {
        fewest = differences;
        card_ = candidate;
      }
    }
  }
  is_known_model_ = fewest == 0;
}

void WeightsFile::read_metadata() {
  auto& metadata = file_.metadata;
  const auto has = [&](const char* key) { return metadata.contains(key); };
  if (!has("model") || !has("image_size") || !has("classes")) return;
  const auto size = nlohmann::json::parse(metadata["image_size"], nullptr, false);
  const auto classes = nlohmann::json::parse(metadata["classes"], nullptr, false);
  const std::string& augment_name = metadata["augment"];
  const std::optional<Augment> augment =
      augment_name.empty() ? Augment::standard : parse_enum<Augment>(augment_name);
  if (!size.is_number_unsigned() || size < 8 || size > 4096 || !classes.is_array() ||
      !std::all_of(classes.begin(), classes.end(), [](const auto& name) { return name.is_string(); }) ||
      !augment) {
    throw MalformedFile("its metadata has an impossible image_size, classes or augment");
  }
  card_.augment = *augment;
  size.get_to(card_.image_size);
  classes.get_to(card_.classes);
}

std::vector<float> WeightsFile::load(const Network& network, const TensorFile& file) const {
  try {
    std::vector<float> flat = import_tensors(network, file, weights_entry);
    // A deeper ResNet has every tensor of a shallower one.
    for (const auto& [name, tensor] : file.tensors) {
      if (std::ranges::count(network.parameters, name, &Parameter::name) == 0)
        throw MalformedFile(fmt::format("the model has no place for its tensor {:.200}", name));
    }
    return flat;
  } catch (const MalformedFile& problem) {
    if (!is_known_model_ || count_differences(file, network) == 0) throw refusal(problem);
    throw refusal(problem, fmt::format("it is for --model {} --stem {}, with {} classes", card_.model,
                                       name_of(card_.stem), card_.num_classes));
  }
}

InputError WeightsFile::refusal(const MalformedFile& problem, const std::string& fix) const {
  return InputError(fmt::format(
      "cannot use {}: {}; {}", path_.string(), problem.what(),
      fix.empty() ? "give a whole safetensors file with torchvision's names for this --model" : fix));
}

void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps) {
  HostState buffers;
  buffers[Buffer::weights] = std::move(weights);
  TensorExport tensors(build_network(card), card, std::move(buffers), steps);
  remove_partial_files(path);
  write_safetensors(path, tensors.file());
  print_line("Weights: " + path.string());
}

}  // namespace trainer
