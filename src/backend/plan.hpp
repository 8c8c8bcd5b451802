#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backend/compute.hpp"
#include "model/network.hpp"
#include "model/precision.hpp"
#include "model/training_state.hpp"

namespace trainer {

/// The ranks whose batches synchronised batch norm treats as one. They all have the same Plan.
class NormGroup {
 public:
  virtual ~NormGroup() = default;

  virtual int size() const = 0;
  /// Sums `values`, which are in the device's memory, over the ranks in place. Every rank gets the same bits.
  /// The sum takes effect in order with the device's other work.
  virtual void sum(double* values, std::size_t count) = 0;
};

/// The ranks that divide Muon's filters among them. They all have the same Plan and the same gradients.
class MuonGroup {
 public:
  virtual ~MuonGroup() = default;

  /// Returns this rank's place in the group. Only the first owners() ranks get filters.
  virtual int index() const = 0;
  virtual int owners() const = 0;
  /// `shares` is in the device's memory, and has an equal part of whole cache lines for each owner. Every
  /// rank gets every owner's part, in order with the device's other work.
  virtual void all_gather(void* shares, std::size_t bytes) = 0;
};

/// The ranks of a node, which keep one training state in the host's memory, and each update a part of it.
/// They all have the same Plan.
class NodeGroup {
 public:
  virtual ~NodeGroup() = default;

  /// Returns this rank's gradients, or the node's state. It is null for a buffer that the plan lacks.
  virtual float* data(Buffer buffer) const = 0;
  /// Returns whether this rank updates one of Parameter::chunks(). Only of those does its gradient buffer get
  /// the sums.
  virtual bool owns(Range chunk) const = 0;
  // All ranks of the job must make these two calls.
  virtual void barrier() = 0;
  /// Returns the sum over a node's ranks, with the same bits on each.
  virtual double sum(double own) = 0;
};

/// Everything that fixes a back end's kernels and memory.
struct Plan {
  Network network;
  int training_batch = 0;    ///< Images in a training batch; 0 if it never trains
  int evaluation_batch = 0;  ///< Images in a full evaluation batch; 0 if it never evaluates
  Precision precision = Precision::fp32;
  /// Allows a step to take several batches. Without it, Pass::accumulate is never set.
  bool accumulates = false;
  /// Training spreads this share of the target evenly over all classes. Evaluation ignores it.
  float label_smoothing = 0;
  /// If this is set, it must outlive the back end. Each ConvLayer then calls sum() once in each direction of
  /// a training pass, with 2 * channels values. The gradients of scale and shift stay this rank's own sums.
  NormGroup* norm_group = nullptr;
  TrainingState state{weights_entry, momentum_entry};
  /// If this is set, it is the same network for evaluation's own image size.
  std::optional<Network> evaluation_network;
  /// Muon updates the filters, and AdamW the rest. Every UpdateRule must then be AdamW's.
  bool uses_muon = false;
  /// If this is set, it must outlive the back end. Without it this rank computes all of Muon's directions.
  MuonGroup* muon_group = nullptr;
  /// Only if this is set may an UpdateRule be LARS's while there is a `node_group`.
  bool uses_lars = false;
  /// If this is set, it must outlive the back end, which must be the CPU's. All ranks must then write the
  /// same state together, and swap it together. The caller keeps updates apart from other ranks' passes.
  NodeGroup* node_group = nullptr;

  /// A pass must walk this network's layers.
  const Network& network_in(Mode mode) const {
    return mode == Mode::evaluation && evaluation_network ? *evaluation_network : network;
  }
  int batch_in(Mode mode) const { return mode == Mode::training ? training_batch : evaluation_batch; }

  /// Returns the flat buffers that the back end allocates.
  std::vector<Buffer> buffers() const {
    std::vector<Buffer> all{Buffer::gradients};
    for (const StateEntry& entry : state) {
      all.push_back(entry.buffer);
      if (entry.buffer == Buffer::outer_momentum) all.push_back(Buffer::last_average);
    }
    return all;
  }
};

}  // namespace trainer
