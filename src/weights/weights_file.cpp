#include "weights/weights_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <regex>

#include "model/resnet.hpp"
#include "support/progress.hpp"
#include "weights/integrity.hpp"
#include "weights/saved_settings.hpp"

namespace trainer {
namespace {

std::vector<std::int64_t> shape_of(const TensorFile& file, const std::string& name) {
  const auto found = file.tensors.find(name);
  return found == file.tensors.end() ? std::vector<std::int64_t>() : found->second.shape;
}

bool has_head(const TensorFile& file) {
  return file.tensors.contains(classifier_name) || file.tensors.contains(classifier_bias_name);
}

MalformedFile cannot_follow(const std::string& setting) {
  return MalformedFile(fmt::format("it comes with {}, which trainer cannot follow", setting));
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

std::string read_weights_file(const std::filesystem::path& path) {
  constexpr std::size_t most_mebibytes = 16 << 10;
  return read_file(path, most_mebibytes);
}

WeightsFile::WeightsFile(const std::filesystem::path& path) : path_(path) {
  try {
    read_contents();
  } catch (const MalformedFile& problem) {
    const bool is_unread_pickle = file_.tensors.empty() && is_torch_file(bytes());
    throw refusal(problem,
                  is_unread_pickle ? "give a whole file from torch.save(model.state_dict(), FILE)" : "");
  }
}

void WeightsFile::read_contents() {
  file_ = read_tensors();
  bool has_checksum = false;
  try {
    has_checksum = verify_any_checksums(file_);
  } catch (const MalformedFile& problem) {
    throw refusal(problem,
                  "copy it again, or if you changed it yourself, drop the checksums from its metadata");
  }
  const bool is_ours = is_card_metadata(file_.metadata);
  nlohmann::json settings = pickled_ ? settings_in(pickled_->root()) : nlohmann::json::object();
  if (!is_ours) settings.update(settings_in(file_));

  prefer_moving_average(file_);
  std::erase_if(file_.tensors, [](const auto& named) { return is_bookkeeping(named.first); });
  file_ = with_torchvision_names(file_);
  if (file_.tensors.empty()) throw MalformedFile("it holds no named tensors");
  if (!has_checksum) require_no_unwritten_part(file_, bytes());
  identify();

  if (is_ours) {
    read_card_metadata(file_.metadata, card_);
    if (std::ssize(card_.classes) <= card_.num_classes) return;
    card_.classes.clear();
    questions_["--classes"] = "more classes than its head has outputs";
    return;
  }
  // What the file itself says comes first.
  nlohmann::json all = settings_beside(path_, card_.num_classes);
  all.update(settings);
  try {
    questions_ = read_foreign_card(all, card_);
  } catch (const MalformedFile& problem) {
    throw refusal(
        problem,
        "take weights of a model that --model lists, or move away a config.json that is another model's");
  }
}

TensorFile WeightsFile::read_tensors() {
  if (begins_as_torch_file(path_)) {
    bytes_ = read_weights_file(path_);
    pickled_.emplace(bytes());
    return pickled_->tensors_in(pickled_->root());
  }
  // torchvision's first published weights are in this format, which PyTorch itself no longer loads safely.
  if (read_file_start(path_, 262).ends_with("ustar")) {
    throw refusal(MalformedFile("it is a tar, as PyTorch wrote before 2017"),
                  "take torchvision's current file, or load it and save it again");
  }
  // A large file of another kind is refused before it is read.
  read_safetensors_metadata(path_);
  bytes_ = read_weights_file(path_);
  return parse_safetensors(bytes());
}

HeadClasses WeightsFile::head_classes() const {
  HeadClasses head{card_.classes, static_cast<std::size_t>(card_.num_classes), path_.string()};
  if (!is_card_metadata(file_.metadata)) head.aliases.resize(head.names.size());
  head.is_of_weights = true;
  return head;
}

void WeightsFile::require_settled(std::initializer_list<const AnyOption*> options) const {
  for (const AnyOption* option : options) {
    if (option->is_given() || !leaves_open(*option)) continue;
    throw refusal(cannot_follow(questions_.at(option->flag())), fmt::format("give {}", option->flag()));
  }
}

void WeightsFile::require_no_open_question() const {
  if (!questions_.empty())
    throw refusal(cannot_follow(questions_.begin()->second), "save its state_dict() without that");
}

void WeightsFile::require_head() const {
  // Any other fault of the file comes first.
  if (!is_known_model_)
    load(build_network(
        {.model = card_.model, .stem = card_.stem, .num_classes = std::max(card_.num_classes, 1)}));
  if (has_head(file_)) return;
  throw refusal(MalformedFile(fmt::format("it has no tensor {}", classifier_name)),
                "train a head for it with --init-weights");
}

std::vector<float> WeightsFile::load(const Network& network) const { return load(network, file_); }

std::vector<float> WeightsFile::load_with_rows(const Network& network, const std::vector<int>& outputs,
                                               std::vector<float> fresh) const {
  TensorFile file = file_;
  // The file's own head is read as part of a network with a head of that size.
  Network own = network;
  std::vector<float> given;
  if (has_head(file_)) {
    own = build_network({.model = card_.model, .stem = card_.stem, .num_classes = card_.num_classes});
    given = load(own);
  }
  for (const Parameter& parameter : network.parameters) {
    if (!is_in_head(parameter.role)) continue;
    const auto values = std::span(fresh).subspan(parameter.range.offset, parameter.range.size);
    file.tensors[parameter.name] = {"F32", parameter.shape, std::as_bytes(values)};
    const auto& theirs = std::ranges::find(own.parameters, parameter.name, &Parameter::name)->range;
    const std::size_t width = values.size() / parameter.shape[0];
    // A head of another width belongs to another model, which load() reports.
    if (theirs.size != width * card_.num_classes) continue;
    for (std::size_t row = 0; row < outputs.size() && !given.empty(); ++row) {
      if (outputs[row] != no_output)
        std::copy_n(&given[theirs.offset + outputs[row] * width], width, &values[row * width]);
    }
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
      if (fewest == 0) break;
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
      fix.empty() ? "give a whole file with the weights of one of the ResNets that --model lists" : fix));
}

std::optional<ModelCard> peek_at_weights(const std::filesystem::path& path) {
  try {
    return WeightsFile(path).card();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void require_weights_name(const std::filesystem::path& path, std::string_view flag) {
  const std::regex other_format(
      R"(\.(onnx|ort|pt|pth|pt2|pte|ptl|bin|ckpt|pkl|pickle|torchscript|ts|jit|h5|hdf5|keras|pb|tflite|engine|trt|plan|mlmodel|)"
      R"(mlpackage|gguf|msgpack|np[yz]|mat|xml|json|csv|tar|zip|t?gz|bz2|xz|zst))",
      std::regex::icase);
  const std::string extension = path.extension().string();
  if (!std::regex_match(extension, other_format)) return;
  throw InputError(
      fmt::format("{} is {}, but the weights are written as safetensors and not as {}; name it {}, and "
                  "convert that in PyTorch if need be",
                  flag, path.string(), extension,
                  std::filesystem::path(path).replace_extension(".safetensors").string()));
}

void write_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                   std::int64_t steps, Metadata more) {
  HostState buffers;
  buffers[Buffer::weights] = std::move(weights);
  TensorExport tensors(build_network(card), card, std::move(buffers), steps);
  tensors.file().metadata.merge(more);
  add_tensors_checksum(tensors.file());
  remove_partial_files(path);
  write_safetensors(path, tensors.file());
}

void save_weights(const std::filesystem::path& path, const ModelCard& card, std::vector<float> weights,
                  std::int64_t steps) {
  write_weights(path, card, std::move(weights), steps);
  print_line("Weights: " + path.string());
}

}  // namespace trainer
