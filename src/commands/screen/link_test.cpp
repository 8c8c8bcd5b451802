#include "commands/screen/link_test.hpp"

#include <algorithm>
#include <cstring>

#include "commands/screen/roll_call.hpp"
#include "support/clock.hpp"
#include "support/random.hpp"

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

}  // namespace

LinkResult test_link(Mailbox& mailbox, int round, int partner, std::size_t bytes, double seconds) {
  const Stopwatch since_start;
  const auto swap = [&](const std::shared_ptr<Mailbox::SwapBuffers>& buffers) {
    return mailbox.swap(partner, RollCall::first_free_tag + round, buffers, seconds - since_start.seconds());
  };
  const auto data = std::make_shared<Mailbox::SwapBuffers>();
  data->outgoing = data->incoming = std::string(bytes, '\0');
  LinkResult result{round, partner, LinkResult::Outcome::unfinished};

  bool is_intact = true;
  for (int i = 0; i < checked_swaps; ++i) {
    fill_with_noise(data->outgoing, Random{static_cast<std::uint64_t>(round * checked_swaps + i)});
    if (!swap(data)) return result;
    is_intact = is_intact && data->incoming == data->outgoing;
  }
  // An empty swap makes the partners start together.
  if (!swap(std::make_shared<Mailbox::SwapBuffers>())) return result;
  const Stopwatch clock;
  for (int i = 0; i < timed_swaps; ++i) {
    if (!swap(data)) return result;
  }
  result.seconds = clock.seconds();
  result.bytes = static_cast<double>(bytes) * timed_swaps;
  is_intact = is_intact && data->incoming == data->outgoing;
  result.outcome = is_intact ? LinkResult::Outcome::intact : LinkResult::Outcome::corrupted;
  return result;
}

}  // namespace trainer::screen
