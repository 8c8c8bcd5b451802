// Preloaded into a rank, this gives its node the fault that $NODE_FAULT names:
//   one_bit    one result of expf, which the loss calls, has a flipped bit
//   every_bit  every result of it has its last bit flipped, as from a processor that is always wrong
//   adapter    every large message that it receives has a flipped bit
#include <dlfcn.h>
#include <mpi.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

bool has_fault(std::string_view name) {
  const char* const fault = std::getenv("NODE_FAULT");
  return fault != nullptr && fault == name;
}

float flip(float value, int bit) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) ^ (1U << bit));
}

char* large_message = nullptr;

}  // namespace

extern "C" float expf(float x) noexcept {
  static const auto real_expf = reinterpret_cast<float (*)(float)>(dlsym(RTLD_NEXT, "expf"));
  static const bool flips_one = has_fault("one_bit"), flips_every = has_fault("every_bit");
  static std::atomic<long> calls = 0;
  constexpr long victim = 50'000;
  if (flips_one && ++calls == victim) return flip(real_expf(x), 10);
  return flips_every ? flip(real_expf(x), 0) : real_expf(x);
}

// NOLINTBEGIN(readability-identifier-naming): the names are MPI's.
extern "C" int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                         MPI_Request* request) {
  if (count > 100'000 && has_fault("adapter")) large_message = static_cast<char*>(buf);
  return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

extern "C" int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  const int result = PMPI_Testall(count, requests, flag, statuses);
  if (*flag != 0 && large_message != nullptr) std::exchange(large_message, nullptr)[54'321] ^= 1;
  return result;
}
// NOLINTEND(readability-identifier-naming)
