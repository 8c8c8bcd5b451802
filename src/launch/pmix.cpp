#include "launch/pmix.hpp"

#include <pmix.h>

#include <cstring>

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

std::string pmix_version() {
  const std::string banner = PMIx_Get_version();
  return banner.substr(0, banner.find(" ("));
}

}  // namespace trainer
