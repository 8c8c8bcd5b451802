#include <algorithm>
#include <utility>

#include "backend/conformance/conformance.hpp"
#include "model/resnet.hpp"

namespace trainer::conformance {
namespace {

struct LayerSpec {
  int channels = 0;
  int kernel = 1;
  int stride = 1;
  bool relu = true;
};
constexpr LayerSpec max_pool{};

Activation add_layer(NetworkBuilder& builder, Activation input, const LayerSpec& spec,
                     std::optional<Activation> residual = {}) {
  if (spec.channels == 0) return builder.max_pool(input);
  const std::string name = "from" + std::to_string(input.index) + "_k" + std::to_string(spec.kernel) + "s" +
                           std::to_string(spec.stride) + "c" + std::to_string(spec.channels);
  return builder.conv(name, name + ".norm", input,
                      {spec.channels, spec.kernel, spec.stride, spec.relu, residual});
}

Network chain(int image_size, const std::vector<LayerSpec>& specs, int classes) {
  NetworkBuilder builder(image_size);
  Activation x = builder.input();
  for (const LayerSpec& spec : specs) x = add_layer(builder, x, spec);
  return builder.head("fc", x, classes);
}

/// Builds a block with a strided shortcut, and then one whose input is its own shortcut. The layers that add
/// to a shared gradient are a strided 1x1 and a 3x3.
Network residual_blocks(int image_size, int narrow, int wide) {
  NetworkBuilder builder(image_size);
  const Activation stem = add_layer(builder, builder.input(), {narrow, 3});
  const Activation shortcut = add_layer(builder, stem, {wide, 1, 2, false});
  const Activation first = add_layer(builder, add_layer(builder, stem, {narrow, 3, 2}), {wide, 1}, shortcut);
  const Activation second = add_layer(builder, add_layer(builder, first, {narrow, 3}), {wide, 3}, first);
  return builder.head("fc", second, 7);
}

/// Builds two bottlenecks, of which the first widens its shortcut. With enough pixels the CPU back end trains
/// the three widening layers without storing their results.
Network bottlenecks(int image_size) {
  constexpr int narrow = 16, wide = 4 * narrow;
  NetworkBuilder builder(image_size);
  const Activation stem = add_layer(builder, builder.input(), {narrow, 1});
  const Activation shortcut = add_layer(builder, stem, {wide, 1, 1, false});
  const Activation first = add_layer(builder, add_layer(builder, stem, {narrow, 1}), {wide, 1}, shortcut);
  return builder.head("fc", add_layer(builder, add_layer(builder, first, {narrow, 1}), {wide, 1}, first), 7);
}

Case make_case(std::string name, Network network, int training_batch, int evaluation_batch,
               bool accumulates = false, WeightPattern weights = WeightPattern::random) {
  return {std::move(name),
          {std::move(network), training_batch, evaluation_batch, Precision::fp32, accumulates},
          weights};
}

Case with_averaging(Case plain) {
  plain.averages_buffers = true;
  return plain;
}

Case with_norm_group(Case plain) {
  plain.has_norm_group = true;
  return plain;
}

Case with_label_smoothing(Case plain) {
  plain.plan.label_smoothing = 0.4F;
  return plain;
}

Case with_nesterov(Case plain) {
  plain.rule.nesterov = true;
  return plain;
}

Case without_vector_decay(Case plain) {
  plain.rule.decays_vectors = false;
  return plain;
}

Case with_lars(Case plain) {
  plain.rule.lars_trust = 0.5F;
  return plain;
}

Case with_adamw(Case plain) {
  plain.plan.state.push_back(second_moment_entry);
  plain.rule.adam_step = 7;
  return plain;
}

Case with_muon(Case plain) {
  plain.plan.uses_muon = true;
  return with_adamw(std::move(plain));
}

Case with_head_rate(Case plain) {
  plain.rule.head_rate_factor = 0.3F;
  return plain;
}

Case with_clipping(Case plain, float max_norm) {
  plain.rule.max_gradient_norm = max_norm;
  return plain;
}

Case with_moving_average(Case plain) {
  plain.plan.state.push_back(moving_average_entry);
  plain.rule.average_share = 0.2F;
  return plain;
}

Case with_mixing(Case plain) {
  plain.erases_and_mixes = true;
  return plain;
}

Case with_frozen_backbone(Case plain) {
  plain.plan.network.freeze_backbone();
  return plain;
}

Case with_frozen_stages(int stages, Case plain) {
  freeze_stages(plain.plan.network, stages);
  return plain;
}

Case evaluated_as(Network network, Case plain) {
  plain.plan.evaluation_network = std::move(network);
  return plain;
}

Network tiny_resnet(int image_size) { return build_network(find_model("tiny"), image_size, 10); }

/// Builds two convolutions of `groups` groups, the second of them strided.
Network grouped(int image_size, int channels, int groups) {
  NetworkBuilder builder(image_size);
  Activation x = add_layer(builder, builder.input(), {channels, 1});
  x = builder.conv("grouped", "grouped.norm", x, {channels, 3, 1, true, {}, groups});
  return builder.head("fc", builder.conv("strided", "strided.norm", x, {channels, 3, 2, true, {}, groups}),
                      5);
}

std::vector<Case> all_cases() {
  const ResNet resnext_d{"", Block::bottleneck, {1, 1, 1}, 16, 1, 4, Variant::d};
  const Network small = chain(5, {{8, 3}, {24, 3, 2}}, 11);
  const Network blocks = residual_blocks(5, 8, 16);
  return {
      make_case("input", chain(19, {{8, 1}}, 3), 6, 7),
      make_case("stem_even", chain(32, {{64, 7, 2}, max_pool}, 10), 2, 3),
      with_averaging(make_case("stem_odd", chain(21, {{16, 7, 2}, max_pool, {8, 1}}, 10), 3, 2, true)),
      make_case("pool_of_negatives", chain(10, {{8, 3, 1, false}, max_pool, max_pool, {8, 1}}, 4), 3, 1),
      make_case("every_kernel", chain(13, {{8, 3}, {24, 7}, {8, 1, 2}, {40, 3, 1, false}, {16, 7, 2}}, 6), 2,
                4),
      make_case("odd_channels", chain(11, {{5, 7, 2}, max_pool, {17, 3}, {1, 1}, {35, 3, 2}}, 9), 5, 3, true),
      make_case("one_image", chain(9, {{16, 3}, {32, 3, 2}, {8, 1}}, 2), 1, 1),
      make_case("map_1", chain(1, {{64, 1}, {64, 3}, {128, 1}, {64, 3, 2}}, 5), 12, 5),
      with_averaging(make_case("map_2", chain(2, {{64, 3}, {128, 3}, {256, 1}, {64, 1, 2}}, 5), 9, 4, true)),
      make_case("map_4", chain(4, {{64, 3}, {80, 3}, {128, 1}, {64, 3, 2}}, 5), 4, 5),
      with_averaging(make_case("map_7", chain(7, {{64, 3}, {64, 3}, {128, 1}, {64, 3, 2}}, 5), 3, 2, true)),
      make_case("map_14", chain(14, {{64, 1}, {64, 3}, {64, 1}, {64, 3, 2}}, 5), 2, 1),
      make_case("odd_wide_channels", chain(6, {{67, 1}, {70, 3}, {65, 1}}, 5), 2, 3),
      make_case("many_channels", chain(2, {{8, 1}, {2056, 1}}, 12), 6, 2),
      make_case("many_pixels", chain(24, {{256, 1}}, 3), 2, 1),
      make_case("many_classes", chain(3, {{16, 3}}, 1001), 5, 9, true),
      with_averaging(make_case("residuals", residual_blocks(9, 8, 24), 3, 2, true)),
      make_case("residuals_wide", residual_blocks(8, 64, 64), 2, 3),
      make_case("residuals_odd_channels", residual_blocks(6, 3, 19), 4, 5),
      make_case("bottlenecks", bottlenecks(19), 3, 1, true),
      make_case("large_mean", chain(24, {{16, 3}, {16, 1}}, 4), 4, 2, false, WeightPattern::large_mean),
      make_case("tied_logits", chain(2, {{8, 1}}, 8), 0, 24, false, WeightPattern::tied_logits),
      make_case("training_only", chain(5, {{8, 3}, {8, 3}}, 4), 3, 0),
      make_case("resnet", tiny_resnet(24), 4, 3, true),
      make_case("basic_blocks", build_network(find_model("tiny-basic"), 20, 10), 3, 2, true),
      make_case("small_stem", build_network(find_model("tiny"), 6, 10, Stem::small), 3, 2),
      make_case("small_stem_basic_blocks", build_network(find_model("tiny-basic"), 7, 10, Stem::small), 2, 3),
      make_case("wide_basic_blocks", build_network({"", Block::basic, {1, 1}, 64}, 4, 5, Stem::small), 2, 1),
      make_case("resnext_d", build_network(resnext_d, 19, 5), 3, 2, true),
      make_case("basic_blocks_d", build_network({"", Block::basic, {1, 1}, 16, 1, 1, Variant::d}, 16, 5), 2,
                3),
      make_case("groups_of_4", grouped(7, 80, 20), 3, 2, true),
      make_case("groups_of_8", grouped(2, 32, 4), 5, 1),
      make_case("groups_on_many_pixels", grouped(18, 16, 4), 3, 1),
      make_case("groups_of_32", grouped(4, 96, 3), 2, 3, true),
      with_frozen_stages(0, make_case("frozen_stem", build_network(find_model("tiny-basic"), 12, 5), 3, 1)),
      with_frozen_stages(
          0, make_case("frozen_small_stem", build_network(find_model("tiny"), 5, 5, Stem::small), 3, 1)),
      with_frozen_stages(1, make_case("frozen_stage", tiny_resnet(16), 3, 2, true)),
      with_frozen_stages(1, with_muon(make_case("frozen_stage_d", build_network(resnext_d, 20, 5), 3, 1))),
      with_label_smoothing(make_case("label_smoothing", small, 5, 4, true)),
      with_label_smoothing(make_case("label_smoothing_many_classes", chain(2, {{8, 1}}, 203), 3, 2)),
      with_nesterov(make_case("nesterov", small, 3, 0)),
      without_vector_decay(make_case("no_vector_decay", small, 3, 0)),
      with_lars(make_case("lars", chain(2, {{72, 1}, {136, 3}}, 67), 4, 1, true)),
      with_lars(make_case("lars_zero_scales", blocks, 3, 1, false, WeightPattern::zero_scales)),
      with_lars(make_case("lars_zero_classifier", small, 3, 0, false, WeightPattern::zero_classifier)),
      with_lars(with_nesterov(without_vector_decay(make_case("every_sgd_option", small, 3, 0)))),
      with_adamw(without_vector_decay(make_case("adamw", small, 3, 1, true))),
      // Its filters are tall and wide, of several tiles, and of one shape.
      with_muon(make_case(
          "muon", chain(2, {{40, 3}, {136, 1}, {152, 1}, {136, 1}, {24, 3}, {24, 1}, {24, 1}}, 5), 4, 1)),
      with_muon(with_head_rate(with_nesterov(with_moving_average(
          with_clipping(make_case("muon_with_every_option", small, 3, 1, true), 0.05F))))),
      with_muon(make_case("muon_zero_scales", blocks, 3, 0, false, WeightPattern::zero_scales)),
      with_head_rate(with_lars(make_case("head_rate", small, 3, 0))),
      with_clipping(make_case("clipping", blocks, 3, 0, true), 0.05F),
      with_clipping(make_case("idle_clipping", small, 3, 0), 1e4F),
      with_clipping(with_lars(make_case("clipped_lars", small, 3, 0)), 0.05F),
      with_moving_average(make_case("moving_average", small, 3, 2)),
      with_label_smoothing(with_mixing(make_case("mixing", chain(11, {{8, 1}}, 5), 4, 1, true))),
      with_frozen_backbone(make_case("frozen", tiny_resnet(16), 3, 2, true)),
      with_frozen_backbone(with_moving_average(
          with_clipping(with_adamw(make_case("frozen_with_every_option", small, 3, 2)), 0.05F))),
      evaluated_as(tiny_resnet(20), make_case("larger_evaluation", tiny_resnet(12), 4, 2)),
      evaluated_as(chain(5, {{8, 3}}, 4), make_case("smaller_evaluation", chain(9, {{8, 3}}, 4), 2, 3)),
      with_norm_group(make_case("group", chain(9, {{8, 3}, max_pool, {72, 3, 2, false}}, 5), 2, 3, true)),
      with_norm_group(make_case("group_residuals", blocks, 2, 0)),
      with_norm_group(make_case("group_large_mean", chain(12, {{8, 3}, {8, 1}}, 4), 3, 0, false,
                                WeightPattern::large_mean)),
  };
}

}  // namespace

std::vector<Case> cases(int channel_multiple) {
  const auto has_unsupported_channels = [&](const Layer& layer) {
    return std::holds_alternative<ConvLayer>(layer) &&
           output_of(layer).shape.channels % channel_multiple != 0;
  };
  std::vector<Case> chosen;
  for (Case& candidate : all_cases()) {
    const std::vector<Layer>& layers = candidate.plan.network.layers;
    if (std::none_of(layers.begin(), layers.end(), has_unsupported_channels))
      chosen.push_back(std::move(candidate));
  }
  return chosen;
}

}  // namespace trainer::conformance
