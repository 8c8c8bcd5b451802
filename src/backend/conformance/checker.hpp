#pragma once

#include <map>
#include <string>

#include "backend/conformance/conformance.hpp"
#include "backend/conformance/reference.hpp"

namespace trainer::conformance {

/// Issues operations to a back end and compares what each one wrote with the reference.
class Checker {
 public:
  Checker(const Plan& plan, Backend& backend) : plan_(plan), backend_(backend) {}

  /// Names what follows in the lines that report failures.
  void begin(std::string stage) { stage_ = std::move(stage); }

  void write(Buffer buffer, const std::vector<float>& values);
  /// Forward, and in training backward too.
  void walk(const Batch& batch, Pass pass);
  /// Of the walks since the last call.
  void score();
  void update(const Sgd& sgd);
  /// An update after a walk whose gradients overflowed, which must only lower the loss scale.
  void skipped_update(const Batch& batch, const Sgd& sgd);

  const Outcome& outcome() const { return outcome_; }

 private:
  using Values = reference::Values;

  /// An error may be `relative` times the largest expected value, or times `magnitude` if that is larger,
  /// as it is for a sum whose terms cancel.
  struct Tolerance {
    double relative = 0;
    double magnitude = 0;
  };

  void forward(const InputLayer& layer);
  void forward(const ConvLayer& layer);
  void forward(const MaxPoolLayer& layer);
  void forward(const HeadLayer& layer);
  void backward(const InputLayer& /*layer*/) {}
  void backward(const ConvLayer& layer);
  void backward(const MaxPoolLayer& layer);
  void backward(const HeadLayer& layer);

  Values read(Buffer buffer);
  double loss_scale();
  /// For a result that magnifies the rounding of its operands `conditioning` times.
  double rounding(double conditioning = 1) const;

  void compare(const std::string& what, const Values& actual, const Values& expected, Tolerance tolerance);
  void compare_output(const std::string& what, const Activation& output, const Values& expected,
                      Tolerance tolerance);
  void compare_gradient(const std::string& what, const Activation& activation, const Values& expected,
                        Tolerance tolerance);
  void compare_parameter_gradient(const std::string& what, Range range, Values expected, Tolerance tolerance);

  const Plan& plan_;
  Backend& backend_;
  std::string stage_;
  Outcome outcome_;
  Score score_;

  // Of the current walk. Activations and their gradients are the back end's, by index.
  Batch batch_;
  Pass pass_;
  Values weights_;
  Values earlier_gradients_;
  std::map<int, Values> activations_;
  std::map<int, Values> gradients_;
  std::map<int, reference::ConvForward> saved_;
};

}  // namespace trainer::conformance
