// The values of the flags that choose among a few named alternatives. The CUDA library includes this as
// C++17.
#pragma once

#include <array>

#include "support/enum_names.hpp"

namespace trainer {

enum class Augment {
  standard,  ///< Random crops and flips in training, and a centre crop in validation.
  none,      ///< The whole image is resized.
  pad_crop,  ///< The whole image is resized, and in training also shifted and flipped at random.
};
constexpr auto names_of(Augment /*tag*/) { return std::array{"standard", "none", "pad-crop"}; }

enum class Decode {
  displayed,  ///< The picture that a viewer shows: upright, and with transparency over a background.
  pillow,     ///< The pixels of Pillow's convert("RGB"), which torchvision reads.
};
constexpr auto names_of(Decode /*tag*/) { return std::array{"displayed", "pillow"}; }

/// The values that stand for black and for white.
using GreyRange = std::array<float, 2>;

enum class LrSchedule { step, cosine, poly };
constexpr auto names_of(LrSchedule /*tag*/) { return std::array{"step", "cosine", "poly"}; }

enum class OptimizerKind { sgd, lars, adamw, muon };
constexpr auto names_of(OptimizerKind /*tag*/) { return std::array{"sgd", "lars", "adamw", "muon"}; }
/// Muon leaves all but the filters to AdamW.
constexpr bool uses_adamw(OptimizerKind kind) {
  return kind == OptimizerKind::adamw || kind == OptimizerKind::muon;
}

/// Names the last part that is frozen. From `stem` on, each has one more stage.
enum class Freeze { none, stem, layer1, layer2, layer3, backbone };
constexpr auto names_of(Freeze /*tag*/) {
  return std::array{"none", "stem", "layer1", "layer2", "layer3", "backbone"};
}

enum class BestBy { top1, class_mean };
constexpr auto names_of(BestBy /*tag*/) { return std::array{"top1", "class-mean"}; }

enum class BackendKind { automatic, cpu, cuda };
constexpr auto names_of(BackendKind /*tag*/) { return std::array{"auto", "cpu", "cuda"}; }

enum class ConvAlgorithm {
  automatic,  ///< `direct` where oneDNN has wider instructions than we do, and `fused` elsewhere.
  direct,     ///< oneDNN's own convolutions.
  fused,      ///< Our Winograd or matrix products, with batch norm in their reads and writes.
};
constexpr auto names_of(ConvAlgorithm /*tag*/) { return std::array{"auto", "direct", "fused"}; }

enum class AllreduceAlgorithm {
  automatic,
  /// Reduce-scatter within each node, then across nodes, and allgather back up. Each of M nodes sends
  /// 2(M-1)/M of the bytes, and every sum is taken by one rank in a fixed order.
  hierarchical,
  /// One MPI_Iallreduce or ncclAllReduce.
  library,
};
constexpr auto names_of(AllreduceAlgorithm /*tag*/) { return std::array{"auto", "hierarchical", "library"}; }

/// Resolves `automatic`. `widest_stage` is the largest number of ranks in one stage of the hierarchical sum.
constexpr AllreduceAlgorithm default_allreduce(bool library_knows_topology, int widest_stage) {
  // A large prime number of nodes makes one stage of them all, whose messages are too many and too small.
  constexpr int widest_useful_stage = 64;
  return library_knows_topology || widest_stage > widest_useful_stage ? AllreduceAlgorithm::library
                                                                      : AllreduceAlgorithm::hierarchical;
}

}  // namespace trainer
