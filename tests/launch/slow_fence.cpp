// Makes this rank learn late that a PMIx fence has ended, as it would on a busy node.
#include <dlfcn.h>
#include <pmix.h>

#include <chrono>
#include <memory>
#include <thread>

namespace {

struct Callback {
  pmix_op_cbfunc_t function;
  void* data;
};

/// The delay has a thread of its own, since MPI needs PMIx's thread in order to accept a connection.
void call_late(pmix_status_t status, void* pointer) {
  std::thread([status, callback = std::unique_ptr<Callback>(static_cast<Callback*>(pointer))] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    callback->function(status, callback->data);
  }).detach();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is PMIx's.
extern "C" pmix_status_t PMIx_Fence_nb(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                                       size_t ninfo, pmix_op_cbfunc_t cbfunc, void* cbdata) {
  const auto real = reinterpret_cast<decltype(&PMIx_Fence_nb)>(dlsym(RTLD_NEXT, "PMIx_Fence_nb"));
  return real(procs, nprocs, info, ninfo, call_late, new Callback{.function = cbfunc, .data = cbdata});
}
