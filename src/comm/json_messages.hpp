// Collectives for values that support/json.hpp can write and read.
#pragma once

#include "comm/collective.hpp"
#include "support/json.hpp"

namespace trainer {

/// Returns rank 0's value on every rank.
template <typename Value>
Value broadcast_json(Communicator& ranks, const Value& value) {
  return from_json_text<Value>(broadcast_text(ranks, to_json_text(value)));
}

/// Returns every rank's value in rank order on rank 0, and an empty list on the others.
template <typename Value>
std::vector<Value> gather_json(Communicator& ranks, const Value& own) {
  std::vector<Value> values;
  for (const std::string& text : ranks.gather(to_json_text(own)))
    values.push_back(from_json_text<Value>(text));
  return values;
}

}  // namespace trainer
