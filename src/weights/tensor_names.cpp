#include "weights/torch_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>

namespace trainer {
namespace {

using Tensors = std::map<std::string, TensorView>;

/// std::regex recurses on each character, and no real name comes near this.
constexpr std::size_t longest_name = 200;
constexpr const char *stem_name = "conv1.weight", *deep_stem_name = "conv1.0.weight";

template <typename Rename>
void rename_all(Tensors& tensors, const Rename& rename) {
  Tensors renamed;
  for (auto& [name, tensor] : tensors) {
    const std::string new_name = name.size() > longest_name ? name.substr(0, longest_name) : rename(name);
    if (new_name.empty()) continue;
    if (!renamed.emplace(new_name, std::move(tensor)).second)
      throw MalformedFile(fmt::format("two of its tensors stand for {}", new_name));
  }
  tensors = std::move(renamed);
}

/// Translates the names of transformers' ResNetForImageClassification, as in microsoft/resnet-50.
void translate_transformers(Tensors& tensors) {
  const auto is_stem = [](const auto& named) { return named.first.ends_with("embedder.convolution.weight"); };
  if (std::ranges::none_of(tensors, is_stem)) return;
  const std::regex stem(R"((?:resnet\.)?embedder\.embedder\.(convolution|normalization)\.)");
  const std::regex block(
      R"((?:resnet\.)?encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d))\.(convolution|normalization)\.)");
  const std::regex head(R"(classifier\.1\.)");
  rename_all(tensors, [&](const std::string& name) {
    std::smatch match;
    std::string module;
    if (std::regex_search(name, match, stem)) {
      module = match[1] == "convolution" ? "conv1" : "bn1";
    } else if (std::regex_search(name, match, block)) {
      const bool convolves = match[4] == "convolution";
      module = fmt::format("layer{}.{}.", std::stoi(match[1]) + 1, match[2].str());
      module += match[3].matched ? fmt::format("{}{}", convolves ? "conv" : "bn", std::stoi(match[3]) + 1)
                                 : fmt::format("downsample.{}", convolves ? 0 : 1);
    } else if (std::regex_search(name, match, head)) {
      module = "fc";
    } else {
      return name;
    }
    return fmt::format("{}{}.{}", match.prefix().str(), module, match.suffix().str());
  });
}

/// A common way to drop the head is Sequential(*children), which leaves the modules only their numbers.
void name_numbered_children(Tensors& tensors) {
  constexpr std::string_view first_block = "4.0.conv1.weight";
  constexpr std::array children{"conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4"};
  std::vector<std::string> prefixes;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(first_block)) continue;
    const std::string prefix = name.substr(0, name.size() - first_block.size());
    if (tensors.contains(prefix + "0.weight") || tensors.contains(prefix + "0.0.weight"))
      prefixes.push_back(prefix);
  }
  if (prefixes.empty()) return;
  std::ranges::sort(prefixes);
  rename_all(tensors, [&](const std::string& name) {
    const auto after = std::ranges::upper_bound(prefixes, name);
    if (after == prefixes.begin() || !name.starts_with(after[-1])) return name;
    const std::string rest = name.substr(after[-1].size());
    const bool is_child = rest.size() > 1 && rest[0] >= '0' && rest[0] <= '7' && rest[1] == '.';
    return is_child ? after[-1] + children[rest[0] - '0'] + rest.substr(1) : name;
  });
}

/// Returns what stands before the names of the network's tensors, such as "state_dict.module.".
std::string find_prefix(const Tensors& tensors) {
  const std::regex in_a_block(R"((^|\.)layer\d\.\d+\.)");
  const std::regex is_a_copy(R"((^|[._])(ema|momentum|averaged?)[._])", std::regex::icase);
  std::vector<std::string> networks, copies;
  for (const auto& [name, tensor] : tensors) {
    const std::string_view stem = name.ends_with(deep_stem_name) ? deep_stem_name : stem_name;
    if (!name.ends_with(stem) || std::regex_search(name, in_a_block)) continue;
    const std::string prefix = name.substr(0, name.size() - stem.size());
    (std::regex_search(prefix, is_a_copy) ? copies : networks).push_back(prefix);
  }
  if (networks.empty()) networks = copies;
  if (networks.size() > 1) {
    throw MalformedFile(fmt::format("it holds several networks, one with {1}{0} and one with {2}{0}",
                                    stem_name, networks[0], networks[1]));
  }
  return networks.empty() ? "" : networks[0];
}

/// Fine-tuning scripts often make the head a Sequential, such as a Dropout and then the Linear.
void flatten_head(Tensors& tensors) {
  if (tensors.contains(classifier_name)) return;
  const auto in_head = [](const std::string& name) { return name.starts_with("fc."); };
  const bool is_linear = std::ranges::count_if(tensors, in_head, &Tensors::value_type::first) <= 2;
  rename_all(tensors, [&](const std::string& name) {
    if (!in_head(name)) return name;
    return is_linear ? "fc" + name.substr(name.rfind('.')) : "";
  });
}

/// Self-supervised and metric learning put heads of their own beside the ResNet's layers. An `fc` among them
/// may well take their output, so it goes too. Other strangers stay, since they may act within the backbone.
void drop_other_heads(Tensors& tensors) {
  const std::regex other_head(
      R"(^(?!layer\d)[^.]*(head|proj|proto|predict|classif|linear|logit|mlp|neck|embed|queue|fc[^.]))",
      std::regex::icase);
  const auto in_other_head = [&](const auto& named) { return std::regex_search(named.first, other_head); };
  const bool has_stem = tensors.contains(stem_name) || tensors.contains(deep_stem_name);
  if (!has_stem || std::erase_if(tensors, in_other_head) == 0) return;
  std::erase_if(tensors, [](const auto& named) { return named.first.starts_with("fc."); });
}

}  // namespace

TensorFile with_torchvision_names(TensorFile file) {
  translate_transformers(file.tensors);
  // These wrappers may be around any module, and not only around the network.
  const std::regex wrapper(R"((_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.)");
  rename_all(file.tensors, [&](const std::string& name) { return std::regex_replace(name, wrapper, ""); });
  name_numbered_children(file.tensors);
  const std::string prefix = find_prefix(file.tensors);
  rename_all(file.tensors, [&](const std::string& name) {
    return name.starts_with(prefix) ? name.substr(prefix.size()) : "";
  });
  drop_other_heads(file.tensors);
  flatten_head(file.tensors);
  return file;
}

}  // namespace trainer
