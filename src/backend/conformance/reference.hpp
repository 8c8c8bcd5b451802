// These functions do every operation of a back end, written to be plain and not fast.
#pragma once

#include <map>
#include <vector>

#include "backend/backend.hpp"

namespace trainer::conformance::reference {

/// An activation as [image][row][column][channel], a parameter, or a whole flat buffer.
using Values = std::vector<double>;

Values input(const Batch& batch, int image_size);

/// Holds a rank's share of batch norm's two sums, as [2][channel] over `count` pixels. It is empty where
/// there is no such rank.
struct NormSums {
  Values values;
  double count = 0;
};

struct ConvForward {
  Values output;
  Values normalized;         ///< The convolution's output minus its mean, over its deviation
  Values inverse_deviation;  ///< A value for each channel, like the next two
  Values mean;
  Values unbiased_variance;
  NormSums own;  ///< The sums of the convolution's output and of its square
};

struct ConvBackward {
  Values input, residual, filter, scale, shift;
  NormSums own;  ///< The gradients of the shift and of the scale
};

/// `residual` is empty if the layer has none. `others` holds the sums of the rest of the NormGroup.
ConvForward forward(const ConvLayer& layer, const Values& weights, const Values& input,
                    const Values& residual, Mode mode, const NormSums& others = {});
/// The ReLU passes the gradient where `saved.output` is positive. `others` holds the backward sums of the
/// rest of the NormGroup.
ConvBackward backward(const ConvLayer& layer, const Values& weights, const Values& input,
                      const ConvForward& saved, const Values& output_gradient, const NormSums& others = {});

Values forward(const MaxPoolLayer& layer, const Values& input);
Values backward(const MaxPoolLayer& layer, const Values& input, const Values& output_gradient);

Values forward(const AveragePoolLayer& layer, const Values& input);
Values backward(const AveragePoolLayer& layer, const Values& output_gradient);

/// Returns the head's features.
Values average_pool(const Shape& shape, const Values& input);

struct HeadBackward {
  Values input, weight, bias;
};

Values forward(const HeadLayer& layer, const Values& weights, const Values& input);
void add_to_score(const Values& logits, const Batch& batch, double label_smoothing, Score& score);
HeadBackward backward(const HeadLayer& layer, const Values& weights, const Values& input,
                      const Values& logits, const Batch& batch, double label_smoothing, double loss_scale);

/// The buffers of a plan's TrainingState.
using State = std::map<Buffer, Values>;

void update(const Plan& plan, const UpdateRule& rule, const LossScale& loss, const Values& gradients,
            State& state);

}  // namespace trainer::conformance::reference
