#include "tools/screen/coordinator.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "support/clock.hpp"

namespace trainer::screen {
namespace {

constexpr int dismissal_tag = 0;
/// The leader may be one patience late, then waits another, and then has to decide.
constexpr double patiences_for_an_answer = 2.5;
constexpr double patiences_for_a_takeover = 6;
/// A message to a hung rank may never leave.
constexpr double longest_flush_seconds = 5;

}  // namespace

Coordinator::Coordinator(Mailbox* mailbox, int rank, const std::vector<Node>& nodes, double patience_seconds)
    : mailbox_(mailbox), rank_(rank), patience_seconds_(patience_seconds) {
  for (const Node& node : nodes) succession_.push_back(node.ranks.front());
  for (const Node& node : nodes)
    succession_.insert(succession_.end(), node.ranks.begin() + 1, node.ranks.end());
}

std::optional<std::string> Coordinator::collect_reports(const std::string& report, const Decide& decide,
                                                        double early_seconds) {
  ++rounds_;
  while (leader() != rank_) {
    const double seconds = std::exchange(early_seconds, 0) + patiences_for_an_answer * patience_seconds_;
    if (std::optional<std::string> answer = follow(report, seconds); answer || is_dismissed_) return answer;
    silent_.insert(leader());
  }
  return lead(report, decide, early_seconds + patience_seconds_);
}

int Coordinator::leader() const {
  return *std::ranges::find_if(succession_, [&](int rank) { return !silent_.contains(rank); });
}

std::optional<std::string> Coordinator::lead(const std::string& report, const Decide& decide,
                                             double seconds) {
  Reports reports(succession_.size());
  reports[rank_] = report;
  for (const int rank : silent_) dismiss(rank);
  const std::size_t expected = reports.size() - silent_.size();
  std::size_t missing = expected - 1;
  const auto take = [&](Mailbox::Message message) {
    if (silent_.contains(message.sender)) return false;
    reports.at(message.sender) = std::move(message.bytes);
    return --missing == 0;
  };
  if (missing > 0) receive(report_tag(), seconds, take);
  // A leader that misses most ranks probably has the bad link itself, so it leaves them the time to go on
  // without it.
  if (2 * missing > expected) receive(report_tag(), patiences_for_a_takeover * patience_seconds_, take);
  if (is_dismissed_) return std::nullopt;

  std::vector<std::string> answers = decide(reports);
  for (const int rank : succession_) {
    if (!reports[rank]) {
      if (silent_.insert(rank).second) dismiss(rank);
    } else if (rank != rank_) {
      mailbox_->send(rank, answer_tag(), answers.at(rank));
    }
  }
  // The leader may now go and train, and a message does not travel by itself.
  if (mailbox_ != nullptr) mailbox_->flush(std::min(patience_seconds_ / 10, longest_flush_seconds));
  return answers.at(rank_);
}

std::optional<std::string> Coordinator::follow(const std::string& report, double seconds) {
  mailbox_->send(leader(), report_tag(), report);
  std::optional<std::string> answer;
  receive(answer_tag(), seconds, [&](Mailbox::Message message) {
    if (message.sender == leader()) answer = std::move(message.bytes);
    return answer.has_value();
  });
  return answer;
}

void Coordinator::receive(int tag, double seconds, const std::function<bool(Mailbox::Message)>& take) {
  for (const Stopwatch clock; !is_dismissed_;) {
    if (std::optional<Mailbox::Message> message = mailbox_->poll(tag)) {
      if (take(std::move(*message))) return;
    } else if (clock.seconds() > seconds) {
      return;
    } else {
      is_dismissed_ = mailbox_->poll(dismissal_tag).has_value();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

void Coordinator::dismiss(int rank) { mailbox_->send(rank, dismissal_tag, {}); }

}  // namespace trainer::screen
