#pragma once

#include <filesystem>

#include "comm/job.hpp"
#include "measure/job_layout.hpp"

namespace trainer {

/// Collective. Returns the record of a job that has measured nothing yet.
Record describe_job(const RunSpec& spec, const Job& job, int threads, const DeviceInfo& device);

/// The record of the job under way, and its place on disk. Every rank has one, and rank 0's writes.
class RecordFile {
 public:
  /// Collective. Writes the first record, or throws SharedError.
  RecordFile(const OutputOptions& output, const Job& job, Record record);

  Record& record() { return record_; }
  const Record& record() const { return record_; }
  const std::filesystem::path& path() const { return path_; }

  /// Runs `body` under run_guarded(), and notes its failure in the record.
  void run(const std::function<void()>& body);
  /// Collective. Throws SharedError if the record cannot be written.
  void close(Status status);
  /// Writes from this rank, whichever it is. Throws Error.
  void write();
  /// Writes from rank 0. A record that cannot be written gets a warning, since the run is worth more.
  void write_or_warn();

 protected:
  const Job& job_;
  Record record_;
  Stopwatch since_written_;

 private:
  std::filesystem::path path_;
};

/// Throws InputError unless a record could be written.
void require_writable_record(const OutputOptions& output);

/// Sees to it that a finished training has a completed record where `output` says. If its last job was killed
/// after the last checkpoint, that job's record gets the status and the epochs of `finished`, and keeps its
/// timings. If the run has no record there, `finished` becomes one. Returns the path if it wrote anything.
std::optional<std::filesystem::path> complete_record(const OutputOptions& output, Record finished);

}  // namespace trainer
