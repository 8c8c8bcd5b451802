#include "comm/exchange.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "comm/adasum.hpp"

namespace trainer::comm {
namespace {

/// Appends a tensor, with the zeros that pad it, to a wire that has `count` elements so far.
void append_pieces(Range tensor, std::size_t first_piece, std::size_t& count, std::vector<Piece>& pieces) {
  const std::size_t size =
      (tensor.size + Parameter::alignment - 1) / Parameter::alignment * Parameter::alignment;
  const int begin = static_cast<int>(pieces.size() - first_piece);
  const int end = begin + static_cast<int>((size + Piece::largest - 1) / Piece::largest);
  for (std::size_t done = 0; done < size; done += Piece::largest) {
    pieces.push_back({tensor.offset + done, count + done, std::min(Piece::largest, size - done), begin, end});
  }
  count += size;
}

}  // namespace

Exchange::Manifest::Manifest(const Topology& topology, const Network& network, const ExchangeOptions& options) {
  const auto make_room = [&](std::size_t count, Number type) {
    if (!options.is_plain()) wire_bytes = std::max(wire_bytes, count * size_of(type));
    inbox_bytes = std::max(inbox_bytes, Allreduce::inbox_size(topology, count) * size_of(type));
  };
  const auto parcel_of = [&](Range range, bool of_statistics) {
    Parcel parcel{pieces.size()};
    for (const Parameter& parameter : network.parameters) {
      const bool inside = parameter.range.offset >= range.offset && parameter.range.offset < range.end();
      if (inside && is_statistic(parameter.role) == of_statistics) {
        append_pieces(parameter.range, parcel.first_piece, parcel.count, pieces);
      }
    }
    parcel.pieces = static_cast<int>(pieces.size() - parcel.first_piece);
    most_pieces = std::max<std::size_t>(most_pieces, parcel.pieces);
    return parcel;
  };

  std::size_t largest = 0;
  for (const Bucket& bucket : plan_buckets(network, options.bucket_bytes)) {
    buckets.push_back(options.is_plain() ? Parcel{.count = bucket.range.size}
                                         : parcel_of(bucket.range, false));
    largest = std::max(largest, buckets.back().count);
  }
  make_room(largest, options.wire);
  if (!options.is_plain()) statistics = parcel_of({0, network.flat_size()}, true);
  make_room(statistics.count, Number::fp32);
}

Exchange::Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options)
    : fabric_(fabric),
      topology_(std::move(topology)),
      options_(options),
      buckets_(plan_buckets(network, options.bucket_bytes)),
      manifest_(topology_, network, options),
      allreduce_(fabric, topology_, options.algorithm) {
  for (Scratch& scratch : scratch_) {
    scratch = {fabric.allocate(manifest_.wire_bytes), fabric.allocate(manifest_.inbox_bytes),
               fabric.allocate(manifest_.most_pieces * sizeof(std::uint32_t)),
               fabric.allocate(2 * manifest_.most_pieces * sizeof(Dots))};
  }
  if (manifest_.pieces.empty()) return;
  pieces_ = fabric.allocate(manifest_.pieces.size() * sizeof(Piece));
  fabric.copy(pieces_.get(), manifest_.pieces.data(), manifest_.pieces.size() * sizeof(Piece));
}

std::size_t Exchange::bytes_needed(const Topology& topology, const Network& network,
                                   const ExchangeOptions& options) {
  const Manifest manifest(topology, network, options);
  return Fabric::lanes * (manifest.wire_bytes + manifest.inbox_bytes) +
         manifest.pieces.size() * sizeof(Piece);
}

std::size_t Exchange::wire_bytes(std::size_t bucket) const {
  return manifest_.buckets.at(bucket).count * size_of(options_.wire) +
         (bucket == 0 ? manifest_.statistics.count * sizeof(float) : 0);
}

void Exchange::start(std::size_t bucket, float* flat) {
  if (bucket == 0 && manifest_.statistics.count > 0) {
    if (statistics_pending_)
      throw std::logic_error("the first bucket of the last exchange is still under way");
    fabric_.start({"statistics", -1, manifest_.statistics.count * sizeof(float)},
                  [&](Task& task) { reduce_statistics(task, flat); });
    statistics_pending_ = true;
  }
  const Parcel& parcel = manifest_.buckets.at(bucket);
  const TaskLabel label{options_.adasum ? "adasum" : "allreduce", static_cast<int>(bucket),
                        parcel.count * size_of(options_.wire)};
  fabric_.start(label, [&](Task& task) {
    if (!options_.is_plain()) return reduce_learned(task, parcel, flat);
    allreduce_.sum(task, {flat + buckets_[bucket].range.offset, parcel.count},
                   scratch_[task.lane()].inbox.get());
  });
}

bool Exchange::is_ready() {
  if (statistics_pending_ && fabric_.is_ready()) {
    fabric_.wait();
    statistics_pending_ = false;
  }
  return !statistics_pending_ && fabric_.is_ready();
}

void Exchange::wait() {
  if (std::exchange(statistics_pending_, false)) fabric_.wait();
  fabric_.wait();
}

Packing Exchange::packing(const Task& task, const Parcel& parcel, float* flat, Number type) const {
  const Scratch& scratch = scratch_[task.lane()];
  return {.pieces = {static_cast<const Piece*>(pieces_.get()) + parcel.first_piece, parcel.pieces},
          .flat = flat,
          .wire = {scratch.wire.get(), parcel.count, type},
          .factor = 1 / options_.predivide,
          .peaks = static_cast<std::uint32_t*>(scratch.peaks.get()),
          .headroom_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(topology_.size() - 1)))};
}

void Exchange::reduce_statistics(Task& task, float* flat) const {
  Packing all = packing(task, manifest_.statistics, flat, Number::fp32);
  task.compute(Pack{all});
  allreduce_.sum(task, all.wire, scratch_[task.lane()].inbox.get());
  all.factor = options_.adasum ? 1.0F / topology_.size() : 1;
  task.compute(Unpack{all});
}

void Exchange::reduce_learned(Task& task, const Parcel& parcel, float* flat) const {
  const Scratch& scratch = scratch_[task.lane()];
  Packing bucket = packing(task, parcel, flat, options_.wire);
  if (options_.wire == Number::fp16) {
    task.compute(FindPeaks{bucket});
    task.maximum(bucket.peaks, parcel.pieces);
  }
  task.compute(Pack{bucket});
  if (options_.adasum) {
    adasum(task, topology_, bucket.pieces, bucket.wire,
           {scratch.inbox.get(), static_cast<Dots*>(scratch.dots.get())});
  } else {
    allreduce_.sum(task, bucket.wire, scratch.inbox.get());
  }
  bucket.factor = 1;
  task.compute(Unpack{bucket});
}

}  // namespace trainer::comm
