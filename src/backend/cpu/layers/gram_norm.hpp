// Batch norm after a 1x1 convolution, without the convolution's result.
//
// A bottleneck's last convolution has four times as many outputs as inputs. Its result is linear in its
// input, so all that batch norm needs of it follows from the smaller input, and the largest tensors of the
// network are stored once instead of twice. With the filter W, the deviations d = x - origin of the input's
// rows, and their moments s = sum of d and S = sum of d^T d (see GramPass), the result is y = d W^T + center.
//
//   Forward    The sums of y - center and of its square are W s and the diagonal of W S W^T.
//   Backward   With the output's gradient g and P = g^T d, the sums of g (y - center) are the diagonal of
//              P W^T. They give dy = a g + b (y - center) + c, with factors for each channel, and so:
//                dW = a P + b W S + c s + (sum of dy) origin
//                dx = g (a W) + d (W^T b W) + c W
#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/gram_pass.hpp"
#include "backend/cpu/layers/batch_norm.hpp"

namespace trainer::cpu {

/// One layer's share of that method. The methods are listed in the order in which a step calls them.
class GramNorm {
 public:
  /// Returns whether the method repays its extra arithmetic.
  static bool suits(const ConvShape& shape);
  /// Returns the size of the memory that must be kept from forward to the end of backward.
  static long floats(const FilterShape& filter);

  GramNorm(ThreadTeam& team, const ConvShape& shape);
  void bind(float* memory, const float* weights);

  /// The `alongside` tasks run in the last parallel region, in which all scratch memory is free.
  void add_result_sums(const Source& input, BatchNorm& norm, const Tasks& alongside = {});
  /// These tasks compute a W, once `norm` has its statistics.
  Tasks scale_filter(const BatchNorm& norm) const;

  /// Computes P, and writes g (a W) to `input_gradient`.
  void backward_through(const Convolution& convolution, const Source& input, const Source& g,
                        const Sink& input_gradient) const;
  void add_gradient_sums(BatchNorm& norm) const;
  /// Call this after norm.backward(). It writes the rest of dx, which `input_gradient` must add.
  void finish_backward(const BatchNorm& norm, const Source& input, SplitK::Result filter_gradient,
                       const Sink& input_gradient) const;

 private:
  /// Parts of the memory. The matrices have a column for each input channel.
  struct Saved {
    float* negated_origin = nullptr;
    Matrix moments;         ///< S, and then s.
    Matrix filter_moments;  ///< W S
    Matrix scaled_filter;   ///< a W
    Matrix products;        ///< P
    Matrix correction;      ///< W^T b W, and then c W.
  };

  const float* filter_row(long output) const { return weights_ + output * inputs_; }
  void write_filter_gradient(const BatchNorm& norm, Interval outputs, SplitK::Result gradient) const;
  void compute_correction(const BatchNorm& norm, Interval inputs, int thread) const;

  const ThreadTeam& team_;
  long inputs_;
  long outputs_;
  double pixels_;
  GramPass gram_pass_;
  std::unique_ptr<Convolution> correction_;
  Partition gemm_rows_;         // The output channels, for tasks that multiply matrices.
  Partition elementwise_rows_;  // The same for tasks that only read them.
  std::vector<double> centers_;
  std::vector<double> deviation_sums_;  // The sums of y - center.

  const float* weights_ = nullptr;
  Saved saved_;
};

}  // namespace trainer::cpu
