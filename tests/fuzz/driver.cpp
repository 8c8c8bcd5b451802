// fuzz_test [SEED [ROUNDS]] feeds seeded mutants of valid files to our parsers, under ASan and UBSan.
// A failure repeats with the same arguments.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "support/random.hpp"
#include "target.hpp"

/// No input here is large, so a large allocation means that a parser believed a length.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "max_allocation_size_mb=16:detect_leaks=0"; }

namespace trainer {
namespace {

/// Lengths and counts go wrong at the edges of integer types and of the input.
std::uint64_t edge_number(std::size_t input_size, Random& random) {
  const std::array<std::uint64_t, 5> bases{0, random.below(16), input_size, random.below(input_size + 1),
                                           std::uint64_t{1} << random.below(64)};
  return bases[random.below(bases.size())] + random.below(3) - 1;
}

void replace_a_number(std::string& input, std::size_t at, Random& random) {
  constexpr std::array oddities{
      "1e999", "1e308", "-1e-320", "0.5", "null", "[]", "{}", "\"\"", "true", "-1", "9223372036854775808"};
  const std::size_t begin = std::min(input.find_first_of("0123456789", at), input.size());
  const std::size_t end = std::min(input.find_first_not_of("0123456789.", begin), input.size());
  input.replace(begin, end - begin,
                random.below(2) == 0 ? oddities[random.below(oddities.size())]
                                     : std::to_string(edge_number(input.size(), random)));
}

void overwrite_a_field(std::string& input, std::size_t at, Random& random) {
  const std::uint64_t number = edge_number(input.size(), random);
  std::string field(std::size_t{1} << random.below(4), '\0');
  std::memcpy(field.data(), &number, field.size());
  if (random.below(4) == 0) std::reverse(field.begin(), field.end());
  input.replace(at, field.size(), field);
}

void mutate(std::string& input, Random& random) {
  if (input.empty()) return;
  const std::size_t at = random.below(input.size());
  const std::size_t length = 1 + random.below(std::size_t{1} << random.below(7));
  // Nearly any other change to JSON ends at its syntax.
  if (input.starts_with('{') && random.below(4) > 0) return replace_a_number(input, at, random);
  switch (random.below(9)) {
    case 0:
      input[at] = static_cast<char>(input[at] ^ 1 << random.below(8));
      break;
    case 1:
      input.resize(at);
      break;
    case 2:
      input.erase(at, length);
      break;
    case 3:
      input.insert(at, input.substr(random.below(input.size()), length));
      break;
    case 4:
      input[at] = static_cast<char>(input[at] + (random.below(2) == 0 ? 1 : -1));
      break;
    case 5:
    case 6:
      replace_a_number(input, at, random);
      break;
    default:
      overwrite_a_field(input, at, random);
  }
}

/// A copy of the exact size, so that ASan sees a read of even one byte too many.
bool parse(const FuzzTarget& target, const std::string& input) {
  const std::vector<char> exact(input.begin(), input.end());
  return target.parse({exact.data(), exact.size()});
}

void fuzz(const FuzzTarget& target, std::uint64_t seed, long rounds) {
  std::printf("%-12s", target.name.c_str());
  static_cast<void>(std::fflush(stdout));
  for (const std::string& input : target.seeds) {
    if (!parse(target, input)) throw std::logic_error("a valid input was refused");
  }
  for (const std::string& input : target.rare) require(!parse(target, input));
  Random random{seed};
  const long mutants = rounds * target.mutants;
  long accepted = 0;
  for (long i = 0; i < mutants; ++i) {
    std::string input = target.seeds[random.below(target.seeds.size())];
    for (std::uint64_t changes = 1 + random.below(3); changes > 0; --changes) mutate(input, random);
    accepted += parse(target, input) ? 1 : 0;
  }
  std::printf(" %8ld accepted %8ld refused\n", accepted, mutants - accepted);
  if (accepted == 0 || accepted == mutants) throw std::logic_error("the mutants reach only one outcome");
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) {
  const std::uint64_t seed = argc > 1 ? std::stoull(argv[1]) : 1;
  const long rounds = argc > 2 ? std::stol(argv[2]) : 1;
  using namespace trainer;
  for (const auto& targets :
       {data_targets(), record_targets(), safetensors_targets(), torch_targets(), archive_targets()}) {
    for (const FuzzTarget& target : targets) fuzz(target, seed, rounds);
  }
}
