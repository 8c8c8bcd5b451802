#pragma once

#include <map>
#include <optional>
#include <string>

#include "backend/conformance/conformance.hpp"
#include "backend/conformance/partner.hpp"

namespace trainer::conformance {

/// Issues operations to a back end and compares what each one wrote with the reference.
class Checker {
 public:
  /// The partner takes part only if it is the plan's NormGroup.
  Checker(const Plan& plan, Backend& backend, Partner& partner)
      : plan_(plan), backend_(backend), partner_(partner) {}

  /// Names what follows in the lines that report failures.
  void begin(std::string stage) { stage_ = std::move(stage); }

  void write(Buffer buffer, const std::vector<float>& values);
  /// Leaves three times the values in the device's memory, as a sum over three ranks would, and rescales.
  void average(Buffer buffer, const std::vector<float>& values);
  /// In a group, this comes before each training walk over `own`.
  void rehearse(const Batch& own, const Batch& other);
  /// Forward, and in training backward too. `early_update` updates each layer as soon as backward has passed
  /// it.
  void walk(const Batch& batch, Pass pass, const std::optional<Sgd>& early_update);
  /// Of the walks since the last call.
  void score();
  void update(const Sgd& sgd);
  /// An update after a walk whose gradients overflowed, which must only lower the loss scale.
  void skipped_update(const Batch& batch, const Sgd& sgd);
  void marks();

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

  bool in_group() const { return plan_.norm_group != nullptr && pass_.mode == Mode::training; }
  double label_smoothing() const { return pass_.mode == Mode::training ? plan_.label_smoothing : 0; }
  void compare_sum_lengths();
  /// With the weights, the momentum and the loss scale as they were before the update.
  void compare_update(const Sgd& sgd, Values weights, Values momentum, double scale);

  Values read(Buffer buffer);
  double loss_scale();
  /// For a result that magnifies the rounding of its operands `conditioning` times.
  double rounding(double conditioning = 1) const;

  void compare(const std::string& what, const Values& actual, const Values& expected, Tolerance tolerance);
  void compare_output(const std::string& what, const Activation& output, const Values& expected,
                      Tolerance tolerance);
  void compare_gradient(const std::string& what, const Activation& activation, Values expected,
                        Tolerance tolerance);
  void compare_parameter_gradient(const std::string& what, Range range, Values expected, Tolerance tolerance);

  const Plan& plan_;
  Backend& backend_;
  Partner& partner_;
  std::string stage_;
  Outcome outcome_;
  Score score_;
  Score score_before_rehearsal_;  ///< The back end's

  // Of the current walk. Activations and their gradients are the back end's, by index.
  Batch batch_;
  Pass pass_;
  Values weights_;
  Values earlier_gradients_;
  Trace own_;
  std::map<int, reference::ConvForward> saved_;
  // The same for the other rank of a group.
  Trace other_;
  std::map<int, reference::ConvForward> other_saved_;
};

}  // namespace trainer::conformance
