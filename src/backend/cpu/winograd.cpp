// 3x3 convolutions of stride 1 with a quarter of the multiplications, in all three passes.
// The batch goes through in slabs of blocks, so that the transformed planes stay in the team's caches.
#include <optional>

#include "backend/cpu/convolution.hpp"
#include "backend/cpu/product.hpp"
#include "backend/cpu/winograd_transforms.hpp"

namespace trainer::cpu {
namespace {

using winograd::Blocks;
using winograd::Planes;

constexpr long slab_floats_per_thread = 1 << 17;
/// Each slab reads the whole transformed filter, which fewer blocks would not repay.
constexpr long fewest_blocks_in_slab = 64;
constexpr long transforms_in_piece = 16;
constexpr Extent largest_tile{256, 256};

Blocks blocks_of(const ConvShape& shape, long channels) {
  const long side = std::max(shape.height, shape.width) <= 2 ? 2 : 4;
  return {side, shape.batch, shape.height, shape.width, channels};
}

/// One matrix product in each plane.
class PlaneProducts {
 public:
  /// `shape` has whole planes, which are cut into tiles here.
  PlaneProducts(Workers& workers, long points, ProductShape shape)
      : workers_(workers), points_(points), shape_(tiled(shape)), product_(workers, shape_) {}

  void run(Planes a, Planes b, Planes c, bool add) const {
    const Grid& grid = shape_.grid;
    workers_.run(points_ * grid.count(), [&](long piece, int thread) {
      const long point = piece / grid.count();
      const Tile tile = grid[piece % grid.count()];
      product_.run(thread, tile, shape_.depth.total,
                   a[point] + tile.rows.begin * (shape_.a.transposed ? 1 : shape_.a.stride),
                   b[point] + tile.columns.begin * (shape_.b.transposed ? shape_.b.stride : 1),
                   c[point] + tile.offset(shape_.c_stride), add);
    });
  }

 private:
  ProductShape tiled(ProductShape shape) const {
    shape.grid = make_grid({shape.grid.rows.total, shape.grid.columns.total}, largest_tile,
                           ceil_div(workers_.wanted_pieces(), points_));
    return shape;
  }

  const Workers& workers_;
  long points_;
  ProductShape shape_;
  Product product_;
};

class WinogradConvolution final : public Convolution {
 public:
  WinogradConvolution(Workers& workers, const ConvShape& shape)
      : workers_(workers),
        shape_(shape),
        inputs_(blocks_of(shape, shape.inputs)),
        outputs_(blocks_of(shape, shape.outputs)),
        filter_{inputs_.side, shape.outputs, shape.inputs},
        slabs_(Split::even(inputs_.count(),
                           std::max(fewest_blocks_in_slab, slab_floats_per_thread * workers.threads() /
                                                               (points() * (shape.inputs + shape.outputs))))),
        forward_(workers, points(), product(slabs_.size, shape.outputs, shape.inputs, false, true)) {
    workers.reserve(Scratch::shared, points() * (filter_stride() + stride_of(inputs_) + stride_of(outputs_)));
    if (shape.input_gradient != InputGradient::none) {
      backward_input_.emplace(workers, points(),
                              product(slabs_.size, shape.inputs, shape.outputs, false, false));
    }
    if (shape.trains) {
      ProductShape over_blocks = product(shape.outputs, shape.inputs, slabs_.size, true, false);
      over_blocks.adds = slabs_.count() > 1;
      backward_filter_.emplace(workers, points(), over_blocks);
    }
  }

  Grid output_grid() const override {
    return streaming_grid(workers_, shape_.output_pixels(), shape_.outputs);
  }

  void forward(const float* input, const float* filter, float* output, const TileSink& sink) const override {
    transform_filter(filter, false);
    convolve(forward_, inputs_, input, outputs_, output, false);
    finish_tiles(workers_, output_grid(), sink);
  }

  void backward_input(const float* output_gradient, const float* filter,
                      float* input_gradient) const override {
    transform_filter(filter, true);
    convolve(backward_input_.value(), outputs_, output_gradient, inputs_, input_gradient,
             shape_.input_gradient == InputGradient::add);
  }

  void backward_filter(const float* input, const float* output_gradient, float* filter_gradient,
                       bool add) const override {
    const std::pair<Planes, Planes> planes = slab_planes(inputs_, outputs_);
    for (long slab = 0; slab < slabs_.count(); ++slab) {
      for_blocks(slab, [&](long block, long row) {
        winograd::transform_input(inputs_, input, block, planes.first.from(row * shape_.inputs));
        winograd::transform_output_gradient(outputs_, output_gradient, block,
                                            planes.second.from(row * shape_.outputs));
      });
      backward_filter_.value().run(planes.second, planes.first, filter_planes(), slab > 0);
    }
    workers_.run_each(shape_.outputs, transforms_in_piece, [&](long output) {
      winograd::restore_filter_gradient(filter_, filter_planes(), output, filter_gradient, add);
    });
  }

 private:
  static ProductShape product(long rows, long columns, long depth, bool a_transposed, bool b_transposed) {
    return {.grid = {Split::whole(rows), Split::whole(columns)},
            .depth = Split::whole(depth),
            .a = {a_transposed ? rows : depth, a_transposed},
            .b = {b_transposed ? depth : columns, b_transposed},
            .c_stride = columns};
  }

  long points() const { return inputs_.points(); }

  // A transform touches every plane at once. An odd number of lines between them spreads that over all of
  // the cache's sets.
  static long spread(long floats) { return round_up(floats, 2 * line_floats) + 5 * line_floats; }
  long filter_stride() const { return spread(shape_.outputs * shape_.inputs); }
  long stride_of(const Blocks& blocks) const { return spread(slabs_.size * blocks.channels); }

  Planes filter_planes() const { return {workers_.scratch(Scratch::shared), filter_stride()}; }
  std::pair<Planes, Planes> slab_planes(const Blocks& first, const Blocks& second) const {
    const Planes planes{filter_planes()[points()], stride_of(first)};
    return {planes, {planes[points()], stride_of(second)}};
  }

  /// Calls work(block, row in the slab). The last slab runs past the batch, to be as large as the others.
  template <typename Work>
  void for_blocks(long slab, const Work& work) const {
    workers_.run_each(slabs_.size, transforms_in_piece,
                      [&](long row) { work(slabs_[slab].begin + row, row); });
  }

  void transform_filter(const float* filter, bool mirrored) const {
    workers_.run_each(shape_.outputs, transforms_in_piece, [&](long output) {
      winograd::transform_filter(filter_, filter, output, mirrored, filter_planes());
    });
  }

  void convolve(const PlaneProducts& products, const Blocks& from_blocks, const float* from,
                const Blocks& to_blocks, float* to, bool add) const {
    const std::pair<Planes, Planes> planes = slab_planes(from_blocks, to_blocks);
    for (long slab = 0; slab < slabs_.count(); ++slab) {
      for_blocks(slab, [&](long block, long row) {
        winograd::transform_input(from_blocks, from, block, planes.first.from(row * from_blocks.channels));
      });
      products.run(planes.first, filter_planes(), planes.second, false);
      for_blocks(slab, [&](long block, long row) {
        winograd::restore_output(to_blocks, planes.second.from(row * to_blocks.channels), block, to, add);
      });
    }
  }

  const Workers& workers_;
  ConvShape shape_;
  Blocks inputs_;
  Blocks outputs_;
  winograd::Filter filter_;
  Split slabs_;
  PlaneProducts forward_;
  std::optional<PlaneProducts> backward_input_;
  std::optional<PlaneProducts> backward_filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_winograd_convolution(Workers& workers, const ConvShape& shape) {
  return std::make_unique<WinogradConvolution>(workers, shape);
}

}  // namespace trainer::cpu
