// make-manual DIR writes the man pages, the tables for bash's completion and the page of all flags. The build
// runs it.
#include <filesystem>

#include "cli/manual/manual.hpp"
#include "demo_options.hpp"
#include "report/options.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer::manual {
namespace {

void write_manual(const std::filesystem::path& folder) {
  const Programs programs{command_table(), {report::help(), demo::help()}};
  write_file(folder / "man1/trainer.1", overview_man_page(programs));
  for (const Help& help : programs.all())
    write_file(folder / "man1" / (page_name(help) + ".1"), man_page(help));
  write_file(folder / "completion-tables.bash", completion_tables(programs));
  write_file(folder / "flags.md", flag_reference(programs));
}

}  // namespace
}  // namespace trainer::manual

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw trainer::InputError("usage: make-manual DIR");
    trainer::manual::write_manual(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    trainer::print_error(error.what());
    return 1;
  }
}
