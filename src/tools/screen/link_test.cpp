#include "tools/screen/rank_result.hpp"

#include <algorithm>
#include <cstring>

#include "support/clock.hpp"
#include "support/random.hpp"
#include "tools/screen/coordinator.hpp"

namespace trainer::screen {
namespace {

constexpr int checked_swaps = 3;
constexpr int timed_swaps = 6;

/// Both partners send the same bytes, so each can compare what it got with what it sent.
void fill_with_noise(std::string& bytes, Random random) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random.bits();
    std::memcpy(&bytes[at], &word, std::min(sizeof(word), bytes.size() - at));
  }
}

std::shared_ptr<Mailbox::SwapBuffers> buffers_of(std::size_t bytes) {
  return std::make_shared<Mailbox::SwapBuffers>(
      Mailbox::SwapBuffers{std::string(bytes, '\0'), std::string(bytes, '\0')});
}

/// Swaps with one partner, until a time is up.
class Link {
 public:
  Link(Mailbox& mailbox, int round, int partner, double seconds)
      : mailbox_(mailbox), tag_(Coordinator::first_free_tag + round), partner_(partner), seconds_(seconds) {}

  bool swap(const std::shared_ptr<Mailbox::SwapBuffers>& buffers) {
    return mailbox_.swap(partner_, tag_, buffers, seconds_ - since_start_.seconds());
  }
  bool wait_for_partner() { return swap(buffers_of(0)); }

  /// Returns the size, up to `most`, at which all swaps should end in time, or nothing if the link fails. An
  /// unfinished message would clog a very slow link, and cut its node off from the leader.
  std::optional<std::size_t> affordable_size(std::size_t most) {
    constexpr std::size_t first_size = 64 << 10, growth = 4;
    if (!wait_for_partner()) return std::nullopt;
    std::size_t size = std::min(first_size, most);
    for (; size < most; size = std::min(growth * size, most)) {
      const auto probe = buffers_of(size), vote = buffers_of(1);
      const Stopwatch clock;
      if (!swap(probe)) return std::nullopt;
      const bool has_time = growth * clock.seconds() * (checked_swaps + timed_swaps) < seconds_ / 2;
      vote->outgoing = has_time ? "y" : "n";
      if (!swap(vote)) return std::nullopt;
      if (!has_time || vote->incoming != "y") break;
    }
    return size;
  }

 private:
  Mailbox& mailbox_;
  int tag_;
  int partner_;
  double seconds_;
  Stopwatch since_start_;
};

}  // namespace

LinkResult test_link(Mailbox& mailbox, int round, int partner, std::size_t bytes, double seconds) {
  LinkResult result{round, partner, LinkResult::Outcome::unfinished};
  Link link(mailbox, round, partner, seconds);
  const std::optional<std::size_t> size = link.affordable_size(bytes);
  if (!size) return result;

  const auto data = buffers_of(*size);
  bool is_intact = true;
  for (int i = 0; i < checked_swaps; ++i) {
    fill_with_noise(data->outgoing, Random{static_cast<std::uint64_t>(round * checked_swaps + i)});
    if (!link.swap(data)) return result;
    is_intact = is_intact && data->incoming == data->outgoing;
  }
  if (!link.wait_for_partner()) return result;
  const Stopwatch clock;
  for (int i = 0; i < timed_swaps; ++i) {
    if (!link.swap(data)) return result;
  }
  result.seconds = clock.seconds();
  result.bytes = static_cast<double>(*size) * timed_swaps;
  is_intact = is_intact && data->incoming == data->outgoing;
  result.outcome = is_intact ? LinkResult::Outcome::intact : LinkResult::Outcome::corrupted;
  return result;
}

}  // namespace trainer::screen
