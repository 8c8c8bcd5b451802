#include "measure/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "comm/collective.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

using Json = nlohmann::json;
using Time = Timeline::Time;

constexpr int max_steps = 50;
/// This limit is for all ranks together, and an event takes about 100 bytes. Rank 0 always has room for its
/// layers.
constexpr std::size_t max_events = 500'000;
constexpr std::size_t rank_0_events = 20'000;
/// A rank with less room than this leaves out its layers, to keep whole steps.
constexpr std::size_t events_for_layers = 1000;

enum TimelineTrack { steps, phases, layers, loader, first_lane };

constexpr std::array<const char*, phase_count> phase_names{"wait for data",  "forward",   "backward",
                                                           "wait for ranks", "optimizer", "other"};

std::string layer_name(const Layer& layer) {
  if (const auto* conv = std::get_if<ConvLayer>(&layer)) return conv->name;
  if (std::holds_alternative<InputLayer>(layer)) return "input";
  if (std::holds_alternative<AveragePoolLayer>(layer)) return "avgpool";
  return std::holds_alternative<HeadLayer>(layer) ? "head" : "maxpool";
}

/// Writes one rank's events as text, each after a comma.
class EventWriter {
 public:
  EventWriter(int rank, Time origin, std::size_t room) : rank_(rank), origin_(origin), room_(room) {
    put({{"ph", "M"},
         {"name", "process_name"},
         {"args", {{"name", fmt::format("rank {} on {}", rank, host_name())}}}});
  }

  void name_track(int track, const std::string& name) {
    put({{"ph", "M"}, {"name", "thread_name"}, {"tid", thread(track)}, {"args", {{"name", name}}}});
  }

  void add(int track, const char* category, const std::string& name, Time begin, Time end,
           Json details = {}) {
    if (room_ == 0) return;
    --room_;
    // A track's spans must not cross, which rounding or several loader threads could make them.
    long& free_from = ends_.at(track);
    const long start = std::max(microseconds(begin), free_from);
    free_from = std::max(microseconds(end), start);
    Json event{{"ph", "X"},    {"tid", thread(track)}, {"cat", category},
               {"name", name}, {"ts", start},          {"dur", free_from - start}};
    if (!details.is_null()) event["args"] = std::move(details);
    put(std::move(event));
  }

  std::string take_text() { return std::move(text_); }

 private:
  static constexpr int tracks = first_lane + comm::Fabric::lanes;

  /// Viewers take these for Linux's ids, which are never 0 and belong to one process.
  int thread(int track) const { return (rank_ + 1) * tracks + track; }
  long microseconds(Time time) const {
    return std::chrono::duration_cast<std::chrono::microseconds>(time - origin_).count();
  }
  void put(Json event) {
    event["pid"] = thread(0);
    text_ += ",\n" + event.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  int rank_;
  Time origin_;
  std::size_t room_;
  std::array<long, tracks> ends_{};
  std::string text_;
};

}  // namespace

Timeline::Timeline(std::filesystem::path path, const Network& network, Profiler& profiler,
                   comm::Fabric* fabric, Communicator& ranks)
    : path_(std::move(path)),
      network_(network),
      profiler_(profiler),
      fabric_(fabric),
      ranks_(ranks),
      max_events_(std::max(max_events / ranks.size(), ranks.is_root() ? rank_0_events : 0)) {
  // Nodes' clocks differ, but all ranks leave this within about one message's latency.
  barrier(ranks);
  origin_ = std::chrono::steady_clock::now();
  recording_ = true;
}

void Timeline::begin_step() {
  if (fabric_ != nullptr) fabric_->keep_spans(recording_);
  mark({Mark::Kind::step, Phase::other, ++steps_});
}

void Timeline::enter(Phase phase, int bucket) { mark({Mark::Kind::phase, phase, bucket}); }

void Timeline::end_layer(int layer) {
  if (max_events_ >= events_for_layers) mark({Mark::Kind::layer, Phase::other, layer});
}

void Timeline::mark(Mark mark) {
  if (!recording_ || steps_ == 0) return;
  profiler_.mark();
  marks_.push_back(mark);
  // The rest of the room is for the buckets and the loader.
  if (3 * marks_.size() < 2 * max_events_) return;
  const std::scoped_lock lock(mutex_);
  recording_ = false;
}

void Timeline::end_step() {
  if (steps_ == max_steps) finish();
}

void Timeline::note_loading(Time begin) {
  const std::scoped_lock lock(mutex_);
  if (recording_) loads_.emplace_back(begin, std::chrono::steady_clock::now());
}

void Timeline::finish() {
  if (std::exchange(written_, true)) return;
  {
    const std::scoped_lock lock(mutex_);
    recording_ = false;
  }
  const std::vector<std::string> texts = ranks_.gather(own_events());
  if (!ranks_.is_root()) return;
  try {
    AtomicFile file(path_);
    file.write(R"({"displayTimeUnit":"ms","traceEvents":[)");
    for (const std::string& text : texts)
      file.write(std::string_view(text).substr(&text == &texts[0] ? 1 : 0));
    file.write("\n]}\n");
    file.commit();
    print_line("Timeline: " + path_.string());
  } catch (const Error& error) {
    print_warning(error.what());
  }
}

std::string Timeline::own_events() {
  EventWriter events(ranks_.rank(), origin_, max_events_);
  for (int track = 0; const char* name : {"steps", "phases", "layers", "loader"})
    events.name_track(track++, name);

  const std::vector<Time> times = profiler_.take_marks();
  const std::size_t none = marks_.size();
  std::size_t step = none, phase = none;  // These are the marks at which they began.
  for (std::size_t i = 0; i < marks_.size(); ++i) {
    const Mark& mark = marks_[i];
    const Mark& open = marks_[phase == none ? i : phase];
    const char* const activity = phase_names.at(static_cast<std::size_t>(open.phase));
    if (mark.kind == Mark::Kind::step) {
      step = i;
    } else if (mark.kind == Mark::Kind::layer) {
      events.add(layers, activity, layer_name(network_.layers[mark.index]), times.at(i - 1), times.at(i));
    } else {
      if (open.phase != Phase::other && phase != none) {
        events.add(phases, "phase", activity, times.at(phase), times.at(i),
                   open.index < 0 ? Json() : Json{{"bucket", open.index}});
      }
      phase = i;
      if (mark.phase != Phase::other || step == none) continue;
      events.add(steps, "step", fmt::format("step {}", marks_[step].index), times.at(step), times.at(i));
      step = none;
    }
  }

  if (fabric_ != nullptr) {
    fabric_->keep_spans(false);
    for (int lane = 0; lane < comm::Fabric::lanes; ++lane)
      events.name_track(first_lane + lane, fmt::format("exchange {}", lane + 1));
    for (const auto& [label, lane, begin, end] : fabric_->take_spans()) {
      events.add(first_lane + lane, "exchange",
                 label.bucket < 0 ? label.name : fmt::format("{} bucket {}", label.name, label.bucket), begin,
                 end, {{"bytes", label.bytes}});
    }
  }
  for (const auto& [begin, end] : loads_) events.add(loader, "loader", "load a batch", begin, end);
  return events.take_text();
}

}  // namespace trainer
