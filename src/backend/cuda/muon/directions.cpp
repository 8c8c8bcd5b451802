#include "backend/cuda/muon/directions.hpp"

#include <algorithm>
#include <iterator>

namespace trainer::cuda {
namespace {

MatrixBatch batch_of(int rows, int columns) {
  return {rows, columns, static_cast<std::int64_t>(muon::Layout::aligned(std::size_t{1} * rows * columns))};
}

std::size_t own_squares_size(const muon::Layout& layout) {
  std::size_t size = 0;
  for (const muon::Filter& filter : layout.filters)
    size += filter.is_own ? batch_of(filter.side(), filter.side()).stride : 0;
  return size;
}

/// Calls use(first, count, square) for each run of this rank's filters that are `alike`, where `square` is
/// the size of the symmetric matrices before it.
template <typename Alike, typename Use>
void for_each_run(const muon::Layout& layout, Alike alike, Use use) {
  std::vector<muon::Filter> own;
  std::copy_if(layout.filters.begin(), layout.filters.end(), std::back_inserter(own),
               [](const muon::Filter& filter) { return filter.is_own; });
  std::size_t square = 0;
  for (auto first = own.begin(); first != own.end();) {
    const auto end =
        std::find_if(first, own.end(), [&](const muon::Filter& next) { return !alike(*first, next); });
    use(*first, static_cast<int>(end - first), square);
    square += (end - first) * batch_of(first->side(), first->side()).stride;
    first = end;
  }
}

}  // namespace

MuonDirections::MuonDirections(const Device& device, const Plan& plan)
    : device_(device),
      precision_(plan.precision),
      group_(plan.muon_group),
      layout_(plan),
      squares_size_(own_squares_size(layout_)),
      memory_(device_bytes(plan)) {
  // The gaps stay zero, and a step that is skipped multiplies what it finds.
  device.stream().zero(memory_.data(), device_bytes(plan));
  using Filter = muon::Filter;
  using Transpose = BatchedMatmul::Transpose;
  for_each_run(
      layout_, [](const Filter& x, const Filter& y) { return x.rows == y.rows && x.columns == y.columns; },
      [&](const Filter& first, int count, std::size_t square) {
        // cuBLASLt sees a filter's transpose.
        const MatrixBatch whole = batch_of(first.columns, first.rows),
                          small = batch_of(first.side(), first.side());
        const bool tall = first.is_tall();
        filter_batches_.push_back(
            {first, square,
             BatchedMatmul(precision_,
                           {whole, whole, small, count, tall ? Transpose::right : Transpose::left}),
             BatchedMatmul(precision_, {tall ? small : whole, tall ? whole : small, whole, count})});
      });
  for_each_run(
      layout_, [](const Filter& x, const Filter& y) { return x.side() == y.side(); },
      [&](const Filter& first, int count, std::size_t square) {
        const MatrixBatch small = batch_of(first.side(), first.side());
        square_batches_.push_back(
            {square, first.side(), count, BatchedMatmul(precision_, {small, small, small, count})});
      });
}

std::size_t MuonDirections::device_bytes(const Plan& plan) {
  const muon::Layout layout(plan);
  return (layout.size + layout.share_size + muon::symmetric_operands * own_squares_size(layout)) *
         element_bytes(plan.precision);
}

kernels::MuonFilter MuonDirections::place_of(const muon::Filter& filter) const {
  return {filter.is_own ? momentum(filter) : nullptr, direction(filter), filter.direction_scale()};
}

void MuonDirections::compute() const {
  const Stream& stream = device_.stream();
  for (const FilterBatch& batch : filter_batches_) {
    const void* const x = momentum(batch.first);
    batch.gram.run(cublas_.get(), stream, {symmetric(muon::Operand::gram, batch.square), x, x});
  }
  for (const SquareBatch& batch : square_batches_) {
    for (const muon::Product& product : products_) {
      void* const result = symmetric(product.result, batch.square);
      const void* const left = symmetric(product.left, batch.square);
      batch.product.run(
          cublas_.get(), stream,
          {result, left, symmetric(product.right, batch.square), left, product.alpha, product.beta});
      if (product.diagonal == 0) continue;
      kernels::add_to_diagonals(
          device_.queue(),
          {result, precision_, batch.count, batch.side, batch_of(batch.side, batch.side).stride},
          product.diagonal);
    }
  }
  for (const FilterBatch& batch : filter_batches_) {
    const void *const x = momentum(batch.first), *const transform =
                                                     symmetric(muon::Operand::transform, batch.square);
    const bool tall = batch.first.is_tall();
    batch.direction.run(cublas_.get(), stream,
                        {direction(batch.first), tall ? transform : x, tall ? x : transform});
  }
  if (group_ != nullptr) group_->all_gather(memory_.data(), layout_.size * element_bytes(precision_));
}

void* MuonDirections::symmetric(muon::Operand which, std::size_t square) const {
  const std::size_t first = layout_.size + layout_.share_size + static_cast<int>(which) * squares_size_;
  return memory_.data() + (first + square) * element_bytes(precision_);
}

void* MuonDirections::momentum(const muon::Filter& filter) const {
  return memory_.data() + (layout_.size + filter.offset % layout_.share_size) * element_bytes(precision_);
}

void* MuonDirections::direction(const muon::Filter& filter) const {
  return memory_.data() + filter.offset * element_bytes(precision_);
}

}  // namespace trainer::cuda
