#include "weights/weights_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "model/resnet.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

std::vector<std::int64_t> shape_of(const TensorFile& file, const std::string& name) {
  const auto found = file.tensors.find(name);
  return found == file.tensors.end() ? std::vector<std::int64_t>() : found->second.shape;
}

bool has_head(const TensorFile& file) {
  return file.tensors.contains(classifier_name) || file.tensors.contains(classifier_bias_name);
}

void prefer_moving_average(TensorFile& file) {
  for (auto& [name, tensor] : file.tensors) {
    if (const auto average = file.tensors.find(moving_average_entry.prefix + name);
        average != file.tensors.end())
      tensor = average->second;
  }
}

/// Counts the network's tensors that the file lacks or has in another shape, and the file's other tensors. A
/// missing head does not count.
std::size_t count_differences(const TensorFile& file, const Network& network) {
  const auto same = std::ranges::count_if(network.parameters, [&](const Parameter& parameter) {
    return shape_of(file, parameter.name) == parameter.shape;
  });
  const auto excused =
      has_head(file) ? 0 : std::ranges::count_if(network.parameters, is_in_head, &Parameter::role);
  return network.parameters.size() + file.tensors.size() - 2 * same - excused;
}

}  // namespace

WeightsFile::WeightsFile(const std::filesystem::path& path) : path_(path), mapped_(path) {
  try {
    file_ = read_tensors();
    prefer_moving_average(file_);
    std::erase_if(file_.tensors, [](const auto& named) { return is_bookkeeping(named.first); });
    file_ = with_torchvision_names(std::move(file_));
    if (file_.tensors.empty()) throw MalformedFile("it holds no named tensors");
    identify();
    read_card_metadata(file_.metadata, card_);
  } catch (const MalformedFile& problem) {
    throw refusal(problem, pickled_ || !is_torch_file(mapped_.bytes())
                               ? ""
                               : "give a whole file from torch.save(model.state_dict(), FILE)");
  }
}

TensorFile WeightsFile::read_tensors() {
  if (is_torch_file(mapped_.bytes())) {
    pickled_.emplace(mapped_.bytes());
    return pickled_->tensors_in(pickled_->root());
  }
  // torchvision's first published weights are in this format, which PyTorch itself no longer loads safely.
  if (mapped_.text().substr(0, 262).ends_with("ustar")) {
    throw refusal(MalformedFile("it is a tar, as PyTorch wrote before 2017"),
                  "take torchvision's current file, or load it and save it again");
  }
  return parse_safetensors(mapped_.bytes());
}

void WeightsFile::require_head() const {
  if (has_head(file_)) return;
  // Any other fault of the file comes first.
  if (!is_known_model_) load(build_network({.model = card_.model, .stem = card_.stem, .num_classes = 1}));
  throw refusal(MalformedFile(fmt::format("it has no tensor {}", classifier_name)),
                "train a head for it with --init-weights");
}

std::vector<float> WeightsFile::load(const Network& network) const { return load(network, file_); }

bool WeightsFile::needs_new_head(const Network& network) const {
  const HeadLayer& head = network.head();
  if (!has_head(file_)) return true;
  return card_.num_classes != head.classes() &&
         shape_of(file_, classifier_name) ==
             std::vector<std::int64_t>{card_.num_classes, head.input.shape.channels} &&
         shape_of(file_, classifier_bias_name) == std::vector<std::int64_t>{card_.num_classes};
}

std::vector<float> WeightsFile::load_with_new_head(const Network& network,
                                                   const std::vector<float>& fresh) const {
  TensorFile file = file_;
  for (const Parameter& parameter : network.parameters) {
    if (!is_in_head(parameter.role)) continue;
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
  if (!has_head(file_)) card_.num_classes = 0;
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
      fix.empty() ? "give a whole file with the weights of one of torchvision's ResNets that --model lists"
                  : fix));
}

std::optional<ModelCard> peek_at_weights(const std::filesystem::path& path) {
  try {
    return WeightsFile(path).card();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void write_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                   std::int64_t steps, Metadata more) {
  HostState buffers;
  buffers[Buffer::weights] = std::move(weights);
  TensorExport tensors(build_network(card), card, std::move(buffers), steps);
  tensors.file().metadata.merge(more);
  remove_partial_files(path);
  write_safetensors(path, tensors.file());
}

void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps) {
  write_weights(path, card, std::move(weights), steps);
  print_line("Weights: " + path.string());
}

}  // namespace trainer
