// Any convolution as tiled matrix products. With P the matrix of patches and W the filter's:
//   output = P W^T      filter gradient = (output gradient)^T P      input gradient: see InputPass.
// P is never whole in memory. A thread gathers the tile that it is about to use, and for 1x1 with
// stride 1, P is the input itself.
#include <optional>

#include "backend/cpu/convolution.hpp"
#include "backend/cpu/patches.hpp"
#include "backend/cpu/product.hpp"

namespace trainer::cpu {
namespace {

// A tile's three operands should about fit a core's second-level cache.
constexpr Extent largest_tensor_tile{384, 512};
constexpr Extent largest_filter_tile{512, 256};
constexpr long largest_depth = 192;

bool is_pointwise(const ConvShape& shape) { return shape.kernel == 1 && shape.stride == 1; }

/// Tiles of P, at most `largest` in size.
class Patches {
 public:
  Patches(Workers& workers, const ConvShape& shape, Extent largest)
      : workers_(workers),
        shape_(shape),
        stride_(is_pointwise(shape) ? shape.inputs : round_up(largest.columns, line_floats)) {
    if (!is_pointwise(shape)) workers.reserve(Scratch::tile, largest.rows * stride_);
  }

  Storage storage() const { return {stride_}; }

  const float* get(const float* input, const Tile& tile, int thread) const {
    if (is_pointwise(shape_)) return input + tile.offset(stride_);
    float* const gathered = workers_.scratch(Scratch::tile, thread);
    gather_patches(shape_, input, tile, gathered, stride_);
    return gathered;
  }

 private:
  const Workers& workers_;
  ConvShape shape_;
  long stride_;
};

class ForwardPass {
 public:
  ForwardPass(Workers& workers, const ConvShape& shape)
      : workers_(workers),
        grid_(
            make_grid({shape.output_pixels(), shape.outputs}, largest_tensor_tile, workers.wanted_pieces())),
        depth_(is_pointwise(shape) ? Split::whole(shape.inputs)
                                   : Split::even(shape.patch_size(), largest_depth, line_floats)),
        patches_(workers, shape, {grid_.rows.size, depth_.size}),
        product_(workers, {.grid = grid_,
                           .depth = depth_,
                           .a = patches_.storage(),
                           .b = {depth_.total, true},
                           .c_stride = shape.outputs,
                           .adds = depth_.count() > 1}) {}

  const Grid& grid() const { return grid_; }

  void run(const float* input, const float* filter, float* output, const TileSink& sink) const {
    workers_.run(grid_.count(), [&](long piece, int thread) {
      const Tile tile = grid_[piece];
      for (long d = 0; d < depth_.count(); ++d) {
        const Span depth = depth_[d];
        product_.run(thread, tile, depth.size, patches_.get(input, {tile.rows, depth}, thread),
                     filter + tile.columns.begin * depth_.total + depth.begin,
                     output + tile.offset(grid_.columns.total), d > 0);
      }
      sink.finish(tile);
    });
  }

 private:
  const Workers& workers_;
  Grid grid_;
  Split depth_;
  Patches patches_;
  Product product_;
};

/// The input's pixels fall into stride x stride phases. Each phase is a grid as large as the output, and
/// only some of the filter's taps reach it. Summing those taps for a tile of one phase writes each input
/// pixel once, so threads never collide, and multiplies none of the zeros that a stride would insert.
class InputPass {
 public:
  InputPass(Workers& workers, const ConvShape& shape)
      : workers_(workers),
        shape_(shape),
        adds_(shape.input_gradient == InputGradient::add),
        grid_(make_grid({shape.output_pixels(), shape.inputs}, largest_tensor_tile, workers.wanted_pieces())),
        product_(workers, {.grid = grid_,
                           .depth = Split::whole(shape.outputs),
                           .a = {shape.outputs},
                           .b = {shape.patch_size()},
                           .c_stride = is_pointwise(shape) ? shape.inputs : grid_.columns.size,
                           .overwrites = !is_pointwise(shape) || !adds_,
                           .adds = is_pointwise(shape) ? adds_ : shape.kernel > 1}) {
    if (is_pointwise(shape)) return;
    workers.reserve(Scratch::tile, sum_floats() + (shape.kernel > 1 ? grid_.rows.size * shape.outputs : 0));
  }

  void run(const float* output_gradient, const float* filter, float* input_gradient) const {
    workers_.run(grid_.count(), [&](long piece, int thread) {
      const Tile tile = grid_[piece];
      if (is_pointwise(shape_)) {
        product_.run(thread, tile, shape_.outputs, output_gradient + tile.rows.begin * shape_.outputs,
                     filter + tile.columns.begin, input_gradient + tile.offset(shape_.inputs), adds_);
        return;
      }
      float* const sum = workers_.scratch(Scratch::tile, thread);
      for (long p = 0; p < shape_.stride * shape_.stride; ++p) {
        const Offset phase{p / shape_.stride, p % shape_.stride};
        if (sum_taps(thread, tile, phase, output_gradient, filter, sum) == 0) {
          if (adds_) continue;
          std::fill_n(sum, sum_floats(), 0.0F);
        }
        scatter_to_phase(shape_, sum, grid_.columns.size, tile, phase, input_gradient, adds_);
      }
    });
  }

 private:
  long sum_floats() const { return round_up(grid_.rows.size * grid_.columns.size, line_floats); }

  /// Returns how many taps reach the phase.
  int sum_taps(int thread, const Tile& tile, Offset phase, const float* output_gradient, const float* filter,
               float* sum) const {
    int taps = 0;
    for (long tap = 0; tap < shape_.kernel * shape_.kernel; ++tap) {
      const long y = phase.y + shape_.padding() - tap / shape_.kernel;
      const long x = phase.x + shape_.padding() - tap % shape_.kernel;
      if (y % shape_.stride != 0 || x % shape_.stride != 0) continue;
      const float* rows = output_gradient + tile.rows.begin * shape_.outputs;
      if (const Offset shift{y / shape_.stride, x / shape_.stride}; shift != Offset{}) {
        gather_shifted(shape_, output_gradient, tile.rows, shift, sum + sum_floats());
        rows = sum + sum_floats();
      }
      product_.run(thread, tile, shape_.outputs, rows, filter + tap * shape_.inputs + tile.columns.begin, sum,
                   taps++ > 0);
    }
    return taps;
  }

  const Workers& workers_;
  ConvShape shape_;
  bool adds_;
  Grid grid_;
  Product product_;
};

/// A small filter has too few tiles for the threads, so the batch is cut into slices too, each with a
/// partial gradient. Together those hold a few tiles a thread, however large the filter is.
class FilterPass {
 public:
  FilterPass(Workers& workers, const ConvShape& shape)
      : workers_(workers),
        pixels_(Split::even(shape.output_pixels(), largest_depth)),
        grid_(make_grid({shape.outputs, shape.patch_size()}, largest_filter_tile,
                        ceil_div(workers.wanted_pieces(), ceil_div(pixels_.count(), 4)))),
        slices_(Split::even(pixels_.count(),
                            ceil_div(pixels_.count(), ceil_div(workers.wanted_pieces(), grid_.count())))),
        patches_(workers, shape, {pixels_.size, grid_.columns.size}),
        product_(workers, {.grid = grid_,
                           .depth = pixels_,
                           .a = {shape.outputs, true},
                           .b = patches_.storage(),
                           .c_stride = shape.patch_size(),
                           .adds = true}) {
    if (sliced()) workers.reserve(Scratch::shared, slices_.count() * filter_size());
  }

  void run(const float* input, const float* output_gradient, float* filter_gradient, bool add) const {
    float* const sums = sliced() ? workers_.scratch(Scratch::shared) : filter_gradient;
    workers_.run(slices_.count() * grid_.count(), [&](long piece, int thread) {
      const long slice = piece / grid_.count();
      const Tile tile = grid_[piece % grid_.count()];
      float* const sum = sums + slice * filter_size() + tile.offset(grid_.columns.total);
      const Span chunks = slices_[slice];
      for (long chunk = chunks.begin; chunk < chunks.end(); ++chunk) {
        const Span pixels = pixels_[chunk];
        product_.run(thread, tile, pixels.size,
                     output_gradient + pixels.begin * grid_.rows.total + tile.rows.begin,
                     patches_.get(input, {pixels, tile.columns}, thread), sum,
                     chunk > chunks.begin || (add && !sliced()));
      }
    });
    if (sliced()) workers_.sum(sums, slices_.count(), filter_size(), filter_gradient, add);
  }

 private:
  bool sliced() const { return slices_.count() > 1; }
  long filter_size() const { return grid_.rows.total * grid_.columns.total; }

  const Workers& workers_;
  Split pixels_;
  Grid grid_;
  Split slices_;  // of pixels_'s pieces
  Patches patches_;
  Product product_;
};

class LoweredConvolution final : public Convolution {
 public:
  LoweredConvolution(Workers& workers, const ConvShape& shape) : forward_(workers, shape) {
    if (shape.input_gradient != InputGradient::none) input_.emplace(workers, shape);
    if (shape.trains) filter_.emplace(workers, shape);
  }

  Grid output_grid() const override { return forward_.grid(); }

  void forward(const float* input, const float* filter, float* output, const TileSink& sink) const override {
    forward_.run(input, filter, output, sink);
  }

  void backward_input(const float* output_gradient, const float* filter,
                      float* input_gradient) const override {
    input_.value().run(output_gradient, filter, input_gradient);
  }

  void backward_filter(const float* input, const float* output_gradient, float* filter_gradient,
                       bool add) const override {
    filter_.value().run(input, output_gradient, filter_gradient, add);
  }

 private:
  ForwardPass forward_;
  std::optional<InputPass> input_;
  std::optional<FilterPass> filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_lowered_convolution(Workers& workers, const ConvShape& shape) {
  return std::make_unique<LoweredConvolution>(workers, shape);
}

}  // namespace trainer::cpu
