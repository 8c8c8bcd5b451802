#include "launch/identity.hpp"

#include <pmix.h>

#include <chrono>
#include <cstring>
#include <future>
#include <memory>
#include <tuple>

#include "support/error.hpp"

namespace trainer {
namespace {

/// MPI holds its own reference to the PMIx client, so this one can be finalized right after the queries.
class PmixClient {
 public:
  PmixClient() : connected_(PMIx_Init(&self_, nullptr, 0) == PMIX_SUCCESS) {}
  // PMIx_Finalize is required even after a failed PMIx_Init.
  ~PmixClient() { static_cast<void>(PMIx_Finalize(nullptr, 0)); }
  PmixClient(const PmixClient&) = delete;
  PmixClient& operator=(const PmixClient&) = delete;

  bool connected() const { return connected_; }
  pmix_rank_t rank() const { return self_.rank; }

  bool get(pmix_rank_t about, const char* key, int& number) const {
    return read(about, key, [&](const pmix_value_t& value) {
      if (value.type == PMIX_UINT16) number = value.data.uint16;
      if (value.type == PMIX_UINT32) number = static_cast<int>(value.data.uint32);
      return value.type == PMIX_UINT16 || value.type == PMIX_UINT32;
    });
  }

  bool get(pmix_rank_t about, const char* key, std::string& text) const {
    return read(about, key, [&](const pmix_value_t& value) {
      if (value.type != PMIX_STRING || value.data.string == nullptr) return false;
      text = value.data.string;
      return true;
    });
  }

 private:
  template <typename Take>
  bool read(pmix_rank_t about, const char* key, const Take& take) const {
    pmix_proc_t process = self_;
    process.rank = about;
    pmix_key_t padded{};  // Older PMIx declares the key as an array of this size.
    std::strncpy(padded, key, PMIX_MAX_KEYLEN);
    pmix_value_t* value = nullptr;
    if (PMIx_Get(&process, padded, nullptr, 0, &value) != PMIX_SUCCESS || value == nullptr) return false;
    const bool taken = take(*value);
    PMIX_VALUE_RELEASE(value);
    return taken;
  }

  pmix_proc_t self_{};
  bool connected_;
};

void check_fence(pmix_status_t status) {
  if (status == PMIX_SUCCESS) return;
  throw Error(std::string("PMIx could not wait for all ranks to start (") + PMIx_Error_string(status) +
              "); if a rank or a node died, run the job again");
}

using FenceResult = std::promise<pmix_status_t>;

/// Runs on PMIx's thread and owns the promise, so that the promise outlives a waiter that throws.
void on_fence_end(pmix_status_t status, void* result) {
  std::unique_ptr<FenceResult>(static_cast<FenceResult*>(result))->set_value(status);
}

/// SLURM's plain fence waits only for the caller's own node if the step has fewer nodes than TreeWidth.
/// A fence that collects data goes round a ring of all nodes instead.
void collecting_fence(const std::function<void()>& make_progress) {
  pmix_info_t collect{};
  std::strncpy(collect.key, PMIX_COLLECT_DATA, PMIX_MAX_KEYLEN);
  collect.value.type = PMIX_BOOL;
  collect.value.data.flag = true;

  auto result = std::make_unique<FenceResult>();
  std::future<pmix_status_t> end = result->get_future();
  const pmix_status_t started = PMIx_Fence_nb(nullptr, 0, &collect, 1, on_fence_end, result.get());
  if (started == PMIX_OPERATION_SUCCEEDED) return;
  check_fence(started);
  std::ignore = result.release();
  while (end.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) make_progress();
  check_fence(end.get());
}

}  // namespace

std::optional<Identity> query_pmix() {
  const PmixClient client;
  Identity identity{.discovery = "pmix", .rank = static_cast<int>(client.rank())};
  const bool complete = client.connected() && client.get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, identity.size) &&
                        client.get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, identity.local_size) &&
                        client.get(PMIX_RANK_WILDCARD, PMIX_NUM_NODES, identity.nodes) &&
                        client.get(client.rank(), PMIX_LOCAL_RANK, identity.local_rank) &&
                        client.get(client.rank(), PMIX_HOSTNAME, identity.host);
  if (!complete) return std::nullopt;
  return identity;
}

void pmix_barrier(int ranks, const std::function<void()>& make_progress) {
  // Only values of the whole job are read, so that all ranks decide alike.
  const PmixClient client;
  int size = 0;
  int nodes = 0;
  const bool known = client.connected() && client.get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, size) &&
                     client.get(PMIX_RANK_WILDCARD, PMIX_NUM_NODES, nodes);
  if (known && size == ranks && nodes > 1) collecting_fence(make_progress);
}

std::string pmix_version() {
  const std::string banner = PMIx_Get_version();
  return banner.substr(0, banner.find(" ("));
}

}  // namespace trainer
