#include <cmath>

#include "record/record_json.hpp"
#include "report/records/run.hpp"
#include "support/error.hpp"
#include "target.hpp"

namespace trainer {
namespace {

constexpr const char* record = R"({"schema":1,"command":"train","status":"completed",
"config":{"batch_size":32,"batches_per_allreduce":2,"image_size":64,"train_dir":"\u00e9/","use_adasum":true},
"layout":{"nodes":1,"ranks":2,"threads_per_rank":4,"placement":[{"host":"a","threads":4},{"threads":3}]},
"throughput":{"images_per_second":51.2,"step_seconds":{"mean":2.5}},"phase_seconds":{"forward":0.8},
"ranks":[{"host":"a","compute_seconds":2.1}],"epochs":[{"epoch":1,"train_loss":2.3,"val_top1":0.2}],
"provenance":{"libraries":{"oneDNN":"3.13"},"command_line":["trainer"],"modules":["gcc/14"]}})";

bool parse(std::string_view input) {
  return accepts<InputError>([&] {
    const report::Run run = report::summarize_record(parse_record(input));
    if (run.outcome != report::RunOutcome::measured) return;
    const double speed = run.images_per_second.value_or(0);
    require(run.compute_units > 0 && run.global_batch > 0 && speed > 0 && std::isfinite(speed));
  });
}

}  // namespace

std::vector<FuzzTarget> record_targets() { return {{"record", {record}, parse, 1'500}}; }

}  // namespace trainer
