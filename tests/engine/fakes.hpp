// A device, a fabric and a loader that compute nothing, and write what they are asked to do into one log.
#pragma once

#include <cstdlib>
#include <deque>
#include <vector>

#include "engine/step.hpp"
#include "support/error.hpp"

namespace trainer::fakes {

struct Event {
  enum class Kind { forward, backward, send, receive, update, finish_update, rescale, take_score };

  Kind kind;
  /// It is the layer, the bucket, the offset of the range that is updated, or the Buffer.
  std::size_t index = 0;
  Range range;
  UpdateRule rule;
  Pass pass;
};
using Log = std::vector<Event>;

class Device final : public Compute, public Parameters {
 public:
  Device(const Network& network, Log& log) : buffer_(network.flat_size()), log_(log) {}

  void forward(const InputLayer& layer, const Batch& /*batch*/, Pass pass) override {
    note_forward(layer, pass);
  }
  void forward(const ConvLayer& layer, Pass pass) override { note_forward(layer, pass); }
  void forward(const MaxPoolLayer& layer, Pass pass) override { note_forward(layer, pass); }
  void forward(const HeadLayer& layer, Pass pass) override { note_forward(layer, pass); }
  void forward(const AveragePoolLayer& layer, Pass pass) override { note_forward(layer, pass); }
  void forward(const HeadLayer& layer, const Batch& /*batch*/, Pass pass) override {
    note_forward(layer, pass);
  }
  std::vector<float> read_features(const HeadLayer& /*layer*/, Mode /*mode*/) override { return {}; }
  void backward(const AveragePoolLayer& layer, Pass pass) override { note_backward(layer, pass); }
  void backward(const HeadLayer& layer, Pass pass) override { note_backward(layer, pass); }
  void backward(const MaxPoolLayer& layer, Pass pass) override { note_backward(layer, pass); }
  void backward(const ConvLayer& layer, Pass pass) override { note_backward(layer, pass); }
  Score take_score() override {
    log_.push_back({Event::Kind::take_score});
    return {.loss = loss, .images = 1};
  }
  std::vector<float> read_activation(const Activation& /*activation*/, Mode /*mode*/) override { return {}; }
  std::vector<float> read_activation_gradient(const Activation& /*activation*/) override { return {}; }

  void update(Range range, const UpdateRule& rule) override {
    log_.push_back({Event::Kind::update, range.offset, range, rule});
  }
  void finish_update(const UpdateRule& rule) override {
    log_.push_back({.kind = Event::Kind::finish_update, .rule = rule});
  }
  void write(Buffer /*buffer*/, const float* /*values*/) override {}
  void read(Buffer /*buffer*/, float* /*values*/) override {}
  LossScale loss_scale() override { return scale; }
  float* data(Buffer /*buffer*/) override { return buffer_.data(); }
  void rescale(Buffer buffer, float /*factor*/) override {
    log_.push_back({Event::Kind::rescale, static_cast<std::size_t>(buffer)});
  }
  void swap_weights_and_average() override {}

  double loss = 1;
  LossScale scale;

 private:
  void note_forward(const auto& layer, Pass pass) { note(Event::Kind::forward, layer.output.index, pass); }
  void note_backward(const auto& layer, Pass pass) { note(Event::Kind::backward, layer.output.index, pass); }
  void note(Event::Kind kind, std::size_t layer, Pass pass) {
    log_.push_back({.kind = kind, .index = layer, .pass = pass});
  }

  std::vector<float> buffer_;
  Log& log_;
};

class Link final : public comm::Fabric {
 public:
  explicit Link(Log& log) : log_(log) {}

  int size() const override { return 2; }
  void sum_in_order(double* /*values*/, std::size_t /*count*/) override {}
  bool knows_topology() const override { return true; }
  void prepare_group(const comm::RankGroup& /*group*/) override {}
  std::shared_ptr<void> allocate(std::size_t /*bytes*/) override { return nullptr; }
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override {}
  void start(comm::TaskLabel label, const std::function<void(comm::Task&)>& /*describe*/) override {
    in_flight.push_back(label.bucket);
    log_.push_back({Event::Kind::send, in_flight.back()});
  }
  bool is_ready() override { return is_instant; }
  void wait() override {
    log_.push_back({Event::Kind::receive, in_flight.at(0)});
    in_flight.pop_front();
  }
  void keep_spans(bool /*keep*/) override {}
  std::vector<comm::TaskSpan> take_spans() override { return {}; }

  /// If this is not set, a bucket comes back only when it is waited for.
  bool is_instant = false;
  std::deque<std::size_t> in_flight;

 private:
  Log& log_;
};

/// Plays rank 0 of two. The other rank has the same values.
class TwoRanks final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 2; }
  comm::Topology topology() const override { return {0, {0, 1}}; }
  void broadcast(std::span<std::byte> /*bytes*/, int /*root*/) override {}
  std::vector<std::string> gather(const std::string& text) override { return {text, text}; }
  void minimum(std::span<double> /*values*/) override {}
  void start_sum(std::span<double> values) override {
    for (double& value : values) value *= 2;
  }
  void wait_for_sum() override {}
  std::unique_ptr<comm::Fabric> make_fabric() override { return nullptr; }
  bool is_waiting() const override { return false; }
  std::optional<int> silent_neighbor(double /*patience_seconds*/) override { return std::nullopt; }
  [[noreturn]] void abort(ExitCode /*code*/) override { std::abort(); }
};

class Batches final : public Loader {
 public:
  void start(const BatchSequence& /*sequence*/) override {}
  Batch next() override {
    if (is_broken) throw InputError("a bad image");
    return {};
  }
  std::size_t skipped_images() const override { return 0; }

  bool is_broken = false;
};

class SilentListener final : public StepListener {
 public:
  void begin_step() override {}
  void enter(Phase /*phase*/, int /*bucket*/) override {}
  void end_layer(int /*layer*/) override {}
  void end_step() override {}
};

}  // namespace trainer::fakes
