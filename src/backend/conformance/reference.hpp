// Every operation of a back end, written for plainness and not for speed.
#pragma once

#include <vector>

#include "backend/backend.hpp"

namespace trainer::conformance::reference {

/// An activation as [image][row][column][channel], a parameter, or a whole flat buffer.
using Values = std::vector<double>;

Values input(const Batch& batch, int image_size);

/// A rank's share of batch norm's two sums, as [2][channel] over `count` pixels. Empty stands for no rank.
struct NormSums {
  Values values;
  double count = 0;
};

struct ConvForward {
  Values output;
  Values normalized;         ///< The convolution less its mean, over its deviation
  Values inverse_deviation;  ///< This and the next two are by channel
  Values mean;
  Values unbiased_variance;
  NormSums own;  ///< Of the convolution and of its square
};

struct ConvBackward {
  Values input, residual, filter, scale, shift;
  NormSums own;  ///< The shift's gradient and the scale's
};

/// `residual` is empty if the layer has none. Here and below, `others` are the rest of the NormGroup.
ConvForward forward(const ConvLayer& layer, const Values& weights, const Values& input,
                    const Values& residual, Mode mode, const NormSums& others = {});
/// The ReLU passes the gradient where `saved.output` is positive.
ConvBackward backward(const ConvLayer& layer, const Values& weights, const Values& input,
                      const ConvForward& saved, const Values& output_gradient, const NormSums& others = {});

Values forward(const MaxPoolLayer& layer, const Values& input);
Values backward(const MaxPoolLayer& layer, const Values& input, const Values& output_gradient);

struct HeadBackward {
  Values input, weight, bias;
};

Values forward(const HeadLayer& layer, const Values& weights, const Values& input);
void add_to_score(const Values& logits, const Batch& batch, double label_smoothing, Score& score);
HeadBackward backward(const HeadLayer& layer, const Values& weights, const Values& input,
                      const Values& logits, const Batch& batch, double label_smoothing, double loss_scale);

void update(const Network& network, const Sgd& sgd, double loss_scale, const Values& gradients,
            Values& weights, Values& momentum);

}  // namespace trainer::conformance::reference
