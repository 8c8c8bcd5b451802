// A network is plain data: a list of fused layers over numbered activations and one flat buffer.
//
// Every Buffer uses the same flat layout, in layer order. Backward therefore finishes the gradient buffer
// from its end, and a bucket is a contiguous range.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace trainer {

inline constexpr double batch_norm_epsilon = 1e-5;
inline constexpr float batch_norm_momentum = 0.1F;

/// The dimensions of one image's activation.
struct Shape {
  int height = 0;
  int width = 0;
  int channels = 0;

  std::size_t pixels() const { return static_cast<std::size_t>(height) * width; }
  std::size_t size() const { return pixels() * channels; }
};

/// Layer i writes activation i, so `index` names both.
struct Activation {
  int index = 0;
  Shape shape;
  /// Training takes its gradient, unless it is the image or its layer is frozen.
  bool is_trained = true;
};

/// A contiguous run of a flat buffer's elements.
struct Range {
  std::size_t offset = 0;
  std::size_t size = 0;

  std::size_t end() const { return offset + size; }
};

enum class Role { filter, scale, shift, classifier, bias, running_mean, running_variance };

/// Running statistics are not learned: their place in the gradient buffer carries the batch's statistics.
inline bool is_statistic(Role role) { return role == Role::running_mean || role == Role::running_variance; }

inline bool is_in_head(Role role) { return role == Role::classifier || role == Role::bias; }

inline bool is_matrix(Role role) { return role == Role::filter || role == Role::classifier; }

struct Parameter {
  /// Every parameter starts on a multiple of this many elements. The gaps stay zero.
  static constexpr std::size_t alignment = 16;
  /// The exchange and the optimiser cut a parameter into chunks of this many elements, from its start.
  static constexpr std::size_t chunk_size = 16384;

  std::string name;                 ///< torchvision's name
  std::vector<std::int64_t> shape;  ///< torchvision's shape; a filter is stored [output][row][column][input]
  Role role = Role::filter;
  Range range;

  /// These two include the gap after the parameter.
  Range padded() const { return {range.offset, (range.size + alignment - 1) / alignment * alignment}; }
  std::vector<Range> chunks() const;
};

/// Resizes, flips and normalises a Batch. Its output has no gradient.
struct InputLayer {
  Activation output;
};

/// output = relu(batch_norm(convolution(input)) + residual), with padding kernel / 2.
struct ConvLayer {
  std::string name;
  Activation input;
  Activation output;
  /// No later layer reads the residual, so backward overwrites its gradient. A residual needs `relu`.
  std::optional<Activation> residual;
  int kernel = 1;
  int stride = 1;
  /// Each of this many equal parts of the outputs sees only its own part of the inputs.
  int groups = 1;
  bool relu = true;
  /// If this is set, a later layer reads the input too, so backward adds to the input's gradient instead of
  /// overwriting it.
  bool shares_input = false;
  Range filter, scale, shift, mean, variance;

  int padding() const { return kernel / 2; }
  int inputs_per_group() const { return input.shape.channels / groups; }
  bool needs_input_gradient() const { return input.is_trained; }
  /// Returns the floating-point operations of one pass over one image.
  double flops() const { return 2.0 * output.shape.pixels() * filter.size; }
};

/// The window is 3x3, with stride 2 and padding 1. Ties go to the first element in row-major order. No other
/// layer reads the input.
struct MaxPoolLayer {
  Activation input;
  Activation output;
};

/// The window is 2x2, with stride 2. One that overhangs the image averages what it has.
struct AveragePoolLayer {
  Activation input;
  Activation output;
  bool shares_input = false;  ///< As for a ConvLayer
};

/// Applies a global average pool, a classifier stored as [class][feature], and cross-entropy. Its output is
/// the logits.
struct HeadLayer {
  Activation input;
  Activation output;
  Range weight, bias;

  int classes() const { return output.shape.channels; }
};

using Layer = std::variant<InputLayer, ConvLayer, MaxPoolLayer, AveragePoolLayer, HeadLayer>;

const Activation& output_of(const Layer& layer);

struct Network {
  std::vector<Layer> layers;  ///< An InputLayer first, a HeadLayer last
  std::vector<Parameter> parameters;
  /// Layer i owns the flat elements from boundaries[i] up to boundaries[i + 1].
  std::vector<std::size_t> boundaries{0};
  /// The layers before this one are frozen: training runs them as evaluation does, and backward ends here.
  int first_trained_layer = 1;

  /// Leaves the layers from this one on to be trained. It must be the head or begin a stage.
  void freeze_before(int layer);
  void freeze_backbone() { freeze_before(head().output.index); }
  bool has_frozen_backbone() const { return !head().input.is_trained; }
  /// Returns the part of the flat buffers that training changes.
  Range trained() const {
    return {boundaries[first_trained_layer], flat_size() - boundaries[first_trained_layer]};
  }

  std::size_t flat_size() const { return boundaries.back(); }
  const Shape& image() const { return output_of(layers.front()).shape; }
  const HeadLayer& head() const { return std::get<HeadLayer>(layers.back()); }
  std::size_t learned_parameters() const;
  /// Returns a training step's floating-point operations for one image, counting the classifier and the
  /// convolutions as if they were computed directly.
  double training_flops() const;
  /// Returns the classifier's part of those.
  double head_flops() const { return (has_frozen_backbone() ? 2 : 3) * 2.0 * head().weight.size; }
};

struct ConvOptions {
  int channels = 0;
  int kernel = 1;
  int stride = 1;
  bool relu = true;
  std::optional<Activation> residual;
  int groups = 1;
};

class NetworkBuilder {
 public:
  explicit NetworkBuilder(int image_size);

  Activation input() const { return output_of(network_.layers.front()); }
  Activation conv(const std::string& conv_name, const std::string& norm_name, Activation input,
                  const ConvOptions& options);
  Activation max_pool(Activation input);
  Activation average_pool(Activation input);
  /// Adds the last layer and returns the network. The builder must not be used afterwards.
  Network head(const std::string& name, Activation input, int classes);

 private:
  Activation next_activation(Shape shape) const;
  Range add_parameter(std::string name, std::vector<std::int64_t> shape, Role role);
  Activation add_layer(Layer layer);
  void mark_shared(const Activation& activation);

  Network network_;
  std::size_t flat_size_ = 0;
};

}  // namespace trainer
