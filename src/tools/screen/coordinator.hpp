#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "comm/mailbox.hpp"
#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// Lets the ranks meet although some of them hang, which MPI's collectives cannot do. All report to a leader,
/// and each gets an answer from it. A rank that is `patience_seconds` late is left out from then on. If the
/// leader itself is, the first rank of the next node takes over, so a report must hold all that the rank has
/// to say.
class Coordinator {
 public:
  using Reports = std::vector<std::optional<std::string>>;
  /// Runs on the leader, and returns an answer for each rank.
  using Decide = std::function<std::vector<std::string>(const Reports&)>;

  /// The mailbox's tags from this one on are free for other use.
  static constexpr int first_free_tag = 1000;

  /// `mailbox` may be null in a job of one rank.
  Coordinator(Mailbox* mailbox, int rank, const std::vector<Node>& nodes, double patience_seconds);

  /// Returns the leader's answer, or nothing if the others have given up on this rank. A rank that knows that
  /// it is early waits `early_seconds` longer.
  std::optional<std::string> collect_reports(const std::string& report, const Decide& decide,
                                             double early_seconds);

 private:
  int leader() const;
  std::optional<std::string> lead(const std::string& report, const Decide& decide, double seconds);
  std::optional<std::string> follow(const std::string& report, double seconds);
  /// Passes each message with the tag to `take` until that returns true, the time is up or this rank is
  /// dismissed.
  void receive(int tag, double seconds, const std::function<bool(Mailbox::Message)>& take);
  void dismiss(int rank);

  int report_tag() const { return 2 * rounds_; }
  int answer_tag() const { return 2 * rounds_ + 1; }

  Mailbox* mailbox_;
  int rank_;
  double patience_seconds_;
  std::vector<int> succession_;  ///< It lists all ranks, in the order in which they would lead.
  std::set<int> silent_;
  int rounds_ = 0;
  bool is_dismissed_ = false;
};

}  // namespace trainer::screen
