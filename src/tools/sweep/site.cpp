#include "tools/sweep/site.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/subprocess.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "tools/sweep/options.hpp"

namespace trainer::sweep {
namespace {

/// Descriptor 3 carries the answer, or the reason for a refusal, so that a site file may print what it likes.
constexpr const char* source_common = R"(
  exec 3>&1 >&2
  source "$1" || exit
  refuse() { printf %s "$*" >&3; exit 2; }
)";

/// Each field is NAME=VALUE and ends in a NUL. An array has a field for each element.
constexpr const char* print_site = R"(
  load_site generic
  export TRAINER MPIRUN
  for name in site_{cores,ranks,gpus}_per_node site_cores_per_gpu site_{cpu,gpu}_sbatch; do
    elements=$name[@]
    for value in "${!elements}"; do printf '%s=%s\0' "$name" "$value" >&3; done
  done
  printf 'environment\0' >&3
  command -p env -0 >&3
)";

constexpr const char* print_mpirun = R"(TRAINER=$2 find_mpirun >&3)";

/// Runs `script` after common.sh, with `argument` as its $2, and returns its answer.
std::string ask_shell(const std::filesystem::path& jobscripts, const char* script,
                      const std::string& argument = "") {
  const std::filesystem::path common = jobscripts / "common.sh";
  if (std::error_code error; !std::filesystem::exists(common, error)) {
    throw InputError(fmt::format("cannot find {}; run the trainer of an install, or jobscripts/sweep.sh",
                                 common.string()));
  }
  const CapturedOutput answer = capture_output(
      {"/bin/bash", "-c", std::string(source_common) + script, "trainer sweep", common, argument});
  if (answer.status != 0 && !answer.text.empty()) throw InputError(answer.text);
  if (answer.text.empty()) {
    throw InputError(fmt::format(
        "the site file ended the shell with status {}; fix it, or give another --site", answer.status));
  }
  return answer.text;
}

std::pair<std::string, std::string> split_assignment(const std::string& field) {
  const std::size_t equals = field.find('=');
  return {field.substr(0, equals), field.substr(equals + 1)};
}

std::optional<int> parse_site_count(const std::string& name, const std::string& value) {
  if (value.empty() || value == "0") return std::nullopt;
  if (const std::optional<int> count = syntax::parse_number<int>(value, positive)) return count;
  throw InputError(fmt::format("the site's {} cannot be '{}'; give a whole number from 1", name, value));
}

}  // namespace

Site load_site(const std::filesystem::path& jobscripts) {
  const std::vector<std::string> fields = split(ask_shell(jobscripts, print_site), '\0');
  Site site;
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    if (*field == "environment") {
      site.environment.assign(field + 1, fields.end());
      break;
    }
    const auto [name, value] = split_assignment(*field);
    if (name == "site_cores_per_node") site.cores_per_node = parse_site_count(name, value);
    if (name == "site_ranks_per_node") site.ranks_per_node = parse_site_count(name, value);
    if (name == "site_gpus_per_node") site.gpus_per_node = parse_site_count(name, value);
    if (name == "site_cores_per_gpu") site.cores_per_gpu = parse_site_count(name, value);
    if (name == "site_cpu_sbatch") site.cpu_sbatch.push_back(value);
    if (name == "site_gpu_sbatch") site.gpu_sbatch.push_back(value);
  }
  return site;
}

void adopt_environment(const Site& site) {
  if (clearenv() != 0) throw Error("cannot replace the environment with the site's");
  for (const std::string& variable : site.environment) {
    const auto [name, value] = split_assignment(variable);
    set_environment(name.c_str(), value);
  }
}

std::string find_mpirun(const std::filesystem::path& jobscripts, const std::string& trainer) {
  return std::string(trim(ask_shell(jobscripts, print_mpirun, trainer), "\n"));
}

}  // namespace trainer::sweep
