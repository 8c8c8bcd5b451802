#pragma once

#include <map>
#include <optional>
#include <string>

#include "backend/conformance/conformance.hpp"
#include "backend/conformance/simulated_peer.hpp"

namespace trainer::conformance {

/// Issues operations to a back end and compares what each one wrote with the reference.
class Checker {
 public:
  /// The peer takes part only if it is the plan's NormGroup.
  Checker(const Plan& plan, Backend& backend, SimulatedPeer& peer)
      : plan_(plan),
        compute_(backend.compute()),
        parameters_(backend.parameters()),
        profiler_(backend.profiler()),
        peer_(peer) {}

  /// Names what follows in the lines that report failures.
  void begin_stage(std::string stage) { stage_ = std::move(stage); }

  void check_write(Buffer buffer, const std::vector<float>& values);
  /// Leaves three times the values in the device's memory, as a sum over three ranks would, and rescales
  /// them.
  void check_rescale(Buffer buffer, const std::vector<float>& values);
  /// In a group, call this before each training walk over `own`. `other` is the peer's batch.
  void prepare_peer(const Batch& own, const Batch& other);
  /// Checks a forward pass, and in training the backward pass too. With `early_update`, each layer is updated
  /// as soon as backward has passed it.
  void check_walk(const Batch& batch, Pass pass, const std::optional<UpdateRule>& early_update);
  /// Checks the score of the walks since the last call.
  void check_score();
  void check_update(const UpdateRule& rule);
  /// Checks that an update after overflowing gradients only lowers the loss scale.
  void check_skipped_update(const Batch& batch, const UpdateRule& rule);
  void check_swap();
  void check_marks();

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
  void forward(const AveragePoolLayer& layer);
  void forward(const HeadLayer& layer);
  void backward(const InputLayer& /*layer*/) {}
  void backward(const ConvLayer& layer);
  void backward(const MaxPoolLayer& layer);
  void backward(const AveragePoolLayer& layer);
  void backward(const HeadLayer& layer);
  /// `own` is the term of a ConvLayer or an AveragePoolLayer.
  template <typename LayerType>
  void compare_input_gradient(const std::string& name, const LayerType& layer, Values own, double relative);

  bool in_group() const { return plan_.norm_group != nullptr && pass_.mode == Mode::training; }
  double label_smoothing() const { return pass_.mode == Mode::training ? plan_.label_smoothing : 0; }
  void compare_sum_lengths();
  /// `state` and `loss` are those from before the update.
  void compare_update(const UpdateRule& rule, reference::State state, const LossScale& loss);

  Values read(Buffer buffer);
  reference::State read_state();
  double loss_scale();
  /// Returns the relative tolerance of a result that magnifies its operands' rounding `conditioning` times.
  double relative_tolerance(double conditioning = 1) const;

  void compare(const std::string& what, const Values& actual, const Values& expected, Tolerance tolerance);
  void compare_output(const std::string& what, const Activation& output, const Values& expected,
                      Tolerance tolerance);
  void compare_gradient(const std::string& what, const Activation& activation, Values expected,
                        Tolerance tolerance);
  void compare_parameter_gradient(const std::string& what, Range range, Values expected, Tolerance tolerance);

  const Plan& plan_;
  Compute& compute_;
  Parameters& parameters_;
  Profiler& profiler_;
  SimulatedPeer& peer_;
  std::string stage_;
  Outcome outcome_;
  Score expected_score_;
  Score saved_score_;  ///< The back end's score before prepare_peer() spoilt it

  // These describe the current walk. The activations and their gradients are the back end's own.
  Batch batch_;
  Pass pass_;
  Values weights_;
  Values earlier_gradients_;
  RecordedWalk own_;
  std::map<int, reference::ConvForward> saved_;
  // These hold the same values for the other rank of a group.
  RecordedWalk other_;
  std::map<int, reference::ConvForward> other_saved_;
};

}  // namespace trainer::conformance
