#include "backend/cpu/program.hpp"

#include "backend/cpu/dense.hpp"
#include "backend/cpu/image_patches.hpp"

namespace trainer::cpu {
namespace {

/// About a core's share of the last-level cache.
constexpr long cached_bytes_per_thread = 4 << 20;

bool reads_patches(const ConvLayer& layer, ConvAlgorithm algorithm) {
  return layer.input.index == 0 && algorithm == ConvAlgorithm::automatic;
}

}  // namespace

Program::Program(Workers& workers, const Plan& plan, Mode mode, ConvAlgorithm algorithm)
    : workers_(workers),
      mode_(mode),
      algorithm_(algorithm),
      type_(plan.precision == Precision::bf16 ? Type::bf16 : Type::fp32),
      batch_(mode == Mode::training ? plan.training_batch : plan.evaluation_batch),
      wiring_(wire(plan.network)),
      layout_(plan_layout(plan.network, batch_, mode, type_)),
      head_(workers, plan.network.head(), batch_, mode, plan.label_smoothing),
      head_index_(plan.network.head().output.index) {
  for (const Layer& layer : plan.network.layers) {
    const Activation& x = output_of(layer);
    pumps_.emplace_back(workers, batch_ * x.shape.pixels(), x.shape.channels);
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) plan_layer(*conv, plan.norm_group);
    if (const auto* pool = std::get_if<MaxPoolLayer>(&layer))
      pools_.try_emplace(x.index, workers, *pool, batch_);
  }
}

void Program::plan_layer(const ConvLayer& layer, NormGroup* group) {
  ConvShape shape = ConvShape::of(layer, batch_, mode_, type_);
  if (reads_patches(layer, algorithm_)) shape = ImagePatches::pointwise(shape);
  std::unique_ptr<Convolution>& convolution = convolutions_[shape];
  if (!convolution) convolution = make_convolution(workers_, shape, algorithm_);
  units_.emplace(layer.output.index, ConvUnit{layer, *convolution, BatchNorm(layer, batch_, group)});
}

void Program::bind(std::byte* arena, Flat flat) {
  arena_ = arena;
  flat_ = flat;
}

Tensor Program::tensor(const Activation& x, std::size_t offset) const {
  const long channels = padded(x.shape.channels);
  const long bytes = batch_ * x.shape.pixels() * channels * bytes_of(type_);
  return {arena_ + offset, channels, type_, bytes > workers_.threads() * cached_bytes_per_thread};
}

Term Program::term_of(const Activation& x) const {
  if (wiring_[x.index].output != Wiring::Output::recomputed) return {output(x)};
  return units_.at(x.index).norm.normalized(raw(x));
}

Blend::Formula Program::formula_of(const ConvUnit& unit) const {
  const ConvLayer& layer = unit.layer;
  return {unit.norm.normalized(raw(layer.output)), layer.residual ? term_of(*layer.residual) : Term{},
          layer.relu};
}

Blend Program::source_of(const Activation& x) const {
  if (wiring_[x.index].output != Wiring::Output::recomputed) return Blend(output(x));
  return Blend(formula_of(units_.at(x.index)));
}

template <typename Work>
void Program::with_input(const ConvLayer& layer, bool forward, const Work& work) const {
  const Activation& x = layer.input;
  if (reads_patches(layer, algorithm_)) {
    work(ImagePatches(images(), ConvShape::of(layer, batch_, mode_, type_)));
  } else if (x.index == 0) {
    work(DenseSource(images(), x.shape.channels));
  } else if (forward && wiring_[layer.output.index - 1].output == Wiring::Output::stored_by_next) {
    Blend::Formula formula = formula_of(units_.at(x.index));
    formula.kept = output(x);
    work(Blend(formula));
  } else {
    work(source_of(x));
  }
}

template <typename Work>
void Program::write_gradient(const Activation& x, Store::Adds adds, const Work& work) {
  Store::Recipe recipe{gradient(x), adds};
  const auto found = units_.find(x.index);
  if (found == units_.end()) return work(Store(recipe));

  ConvUnit& unit = found->second;
  Partials sums(workers_, recipe.target.channels);
  if (unit.layer.relu) recipe.gate = term_of(x);
  recipe.sums = &sums;
  recipe.partner = unit.norm.centered(raw(x));
  work(Store(recipe));
  unit.norm.collect(sums);
}

void Program::forward(const ConvLayer& layer, bool accumulate) {
  const Activation& y = layer.output;
  ConvUnit& unit = units_.at(y.index);
  const bool trains = mode_ == Mode::training;
  Partials sums(workers_, padded(y.shape.channels));
  with_input(layer, true, [&](const Source& input) {
    unit.convolution.forward(input, flat_.weights + layer.filter.offset,
                             Store({.target = raw(y), .sums = trains ? &sums : nullptr}));
  });
  if (trains) {
    unit.norm.collect(sums);
    unit.norm.use_batch_statistics(flat_, accumulate);
  } else {
    unit.norm.use_running_statistics(flat_);
  }
  if (wiring_[y.index].output == Wiring::Output::stored) {
    pumps_[y.index].run(Blend(formula_of(unit)), Store({output(y)}));
  }
}

void Program::forward(const MaxPoolLayer& layer) {
  pools_.at(layer.output.index)
      .forward(source_of(layer.input), Store({output(layer.output)}),
               at<std::uint8_t>(places(layer.output).saved));
}

Score Program::forward(const HeadLayer& layer, std::span<const int> labels) {
  return head_.forward(source_of(layer.input), labels, flat_, at<float>(places(layer.output).saved));
}

void Program::backward(const HeadLayer& layer, bool accumulate) {
  write_gradient(layer.input, Store::Adds::no, [&](const Sink& sink) {
    head_.backward(at<float>(places(layer.output).saved), flat_, accumulate, sink);
  });
}

void Program::backward(const MaxPoolLayer& layer) {
  write_gradient(layer.input, Store::Adds::no, [&](const Sink& sink) {
    pools_.at(layer.output.index)
        .backward(Blend(gradient(layer.output)), at<std::uint8_t>(places(layer.output).saved), sink);
  });
}

void Program::backward(const ConvLayer& layer, bool accumulate) {
  const Activation& y = layer.output;
  ConvUnit& unit = units_.at(y.index);
  if (!wiring_[y.index].last_reader) {
    write_gradient(y, Store::Adds::no,
                   [&](const Sink& sink) { pumps_[y.index].run(Blend(gradient(y)), sink); });
  }
  unit.norm.backward(flat_, accumulate);

  const Blend raw_gradient = unit.norm.raw_gradient(gradient(y), raw(y));
  with_input(layer, false, [&](const Source& input) {
    unit.convolution.backward_filter(input, raw_gradient, flat_.gradients + layer.filter.offset, accumulate);
  });
  if (!layer.needs_input_gradient()) return;
  Store::Adds adds = layer.shares_input ? Store::Adds::yes : Store::Adds::no;
  if (wiring_[layer.input.index].last_reader != y.index) adds = Store::Adds::to_summed;
  write_gradient(layer.input, adds, [&](const Sink& sink) {
    unit.convolution.backward_input(raw_gradient, flat_.weights + layer.filter.offset, sink);
  });
}

std::vector<float> Program::read_output(const Activation& x) const {
  if (x.index == 0) return read(x, DenseSource(images(), x.shape.channels));
  if (x.index == head_index_)
    return read(x, DenseSource(Head::logits(at<float>(places(x).saved)), x.shape.channels));
  if (wiring_[x.index].output == Wiring::Output::stored_by_next)
    return read(x, Blend(formula_of(units_.at(x.index))));
  return read(x, source_of(x));
}

std::vector<float> Program::read_gradient(const Activation& x) const { return read(x, Blend(gradient(x))); }

std::vector<float> Program::read(const Activation& x, const Source& source) const {
  std::vector<float> values(batch_ * x.shape.size());
  pumps_[x.index].run(source, DenseSink(values.data(), x.shape.channels));
  return values;
}

}  // namespace trainer::cpu
