#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

struct FuzzTarget {
  std::string name;
  /// Valid inputs, which the driver mutates.
  std::vector<std::string> seeds;
  /// True if the input was accepted, and false if it was refused in the way that the parser promises.
  /// Any exception is a failure.
  bool (*parse)(std::string_view input);
  /// Mutants for each round of a run, fewer for a slow parser.
  int mutants = 10'000;
  /// Bad inputs that only a long run comes upon.
  std::vector<std::string> rare;
};

/// For what must hold of any input that a parser accepts.
inline void require(bool condition) {
  if (!condition) throw std::logic_error("the parser accepted what it should have refused");
}

/// Runs `parse`, and says whether it did without throwing a `Refusal`.
template <class Refusal, class Parse>
bool accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

std::vector<FuzzTarget> archive_targets();
std::vector<FuzzTarget> data_targets();
std::vector<FuzzTarget> record_targets();
std::vector<FuzzTarget> safetensors_targets();
std::vector<FuzzTarget> torch_targets();

}  // namespace trainer
