// Keeps two live runs from sharing an output. It does without flock(), which Lustre may lack or may
// honour within each node only. The lock is a file that names its owner, who rewrites it every second. An
// owner is dead if this machine knows that its process is gone, or else if the file has stopped changing.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <thread>

#include "launch/cores.hpp"

namespace trainer {

class RunLock {
 public:
  /// Takes over from a dead run, and throws InputError for a live one. Where the file cannot be made it holds
  /// nothing, since nothing can be written there either. Messages call the output `what`, and say that `flag`
  /// names it. Its thread may use any of `cpus`.
  RunLock(std::filesystem::path path, std::string what, std::string flag, const CpuSet& cpus);
  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  /// Throws Error if another run took this one for dead, as it may after a suspension.
  void require_held() const;

 private:
  bool is_taken_by_another() const;
  void remove_if_dead() const;

  std::filesystem::path path_;
  std::string what_, flag_;
  std::string owner_;  ///< This is the file's first line.
  int descriptor_ = -1;
  std::jthread heartbeat_;
};

/// Locks one output file. It throws as RunLock does.
std::unique_ptr<RunLock> lock_output(const std::filesystem::path& file, const std::string& flag,
                                     const CpuSet& cpus);

}  // namespace trainer
