#include "demo_options.hpp"

#include <fmt/format.h>

#include "config/flag_parser.hpp"
#include "config/syntax.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"

namespace trainer::demo {
namespace {

void add_count(FlagParser& parser, const std::string& flag, const std::string& help, int& count) {
  parser.add_action("Options", flag, "N", fmt::format("{} [{}]", help, count),
                    [flag, &count](const std::string& text, Source) {
                      count = syntax::number(count, {1, 1e9}).parse(flag, text);
                    });
}

/// The parser fills in `options`, which must outlive it.
FlagParser make_parser(DemoOptions& options) {
  FlagParser parser(
      "make-demo-data", "Generates a small data set in Tiny ImageNet's layout, to try a set-up on.",
      "Example:\n  make-demo-data demo && trainer --train-dir demo/train --val-dir demo/val --image-size 64");
  parser.follow_getopt();
  parser.add_action("Options", "DIR", "", "A new or empty folder, or one that this program filled before",
                    [&](const std::string& text, Source) { options.folder = text; });
  add_count(parser, "--classes", "Classes to generate", options.classes);
  add_count(parser, "--train-per-class", "Training images of each class", options.train_per_class);
  add_count(parser, "--val-per-class", "Validation images of each class", options.val_per_class);
  return parser;
}

}  // namespace

std::optional<DemoOptions> parse_options(const std::vector<std::string>& arguments) {
  DemoOptions options;
  FlagParser parser = make_parser(options);
  if (!parser.parse(arguments)) {
    print_line(parser.help().text);
    return std::nullopt;
  }
  if (options.folder.empty()) throw InputError("DIR is empty; name a new or empty folder");
  if (constexpr long most_images = 10'000'000; options.images() > most_images) {
    throw InputError(fmt::format(
        "{} images are past the limit of {}; lower --classes, --train-per-class or --val-per-class",
        options.images(), most_images));
  }
  return options;
}

Help help() {
  DemoOptions options;
  return make_parser(options).help();
}

}  // namespace trainer::demo
