#include <fmt/format.h>

#include <algorithm>

#include "report/analysis/number_format.hpp"
#include "report/render/sections.hpp"

namespace trainer::report {
namespace {

constexpr std::size_t most_open_rows = 20;

Table class_table(std::vector<ClassScore> classes) {
  std::ranges::stable_sort(classes, {}, &ClassScore::f1);
  Table table{.columns = {{"Class", Table::left}, {"Images"}, {"Precision"}, {"Recall"}, {"F1"}}};
  for (const ClassScore& one : classes) {
    table.rows.push_back({{one.name, format_count(one.images, ""), format_percent(one.precision, 1),
                           format_percent(one.recall, 1), format_percent(one.f1, 1)}});
  }
  if (classes.size() > most_open_rows) table.collapsed_title = format_count(classes.size(), "row");
  return table;
}

Table confusion_table(const std::vector<ClassScore>& classes) {
  std::vector<std::pair<const ClassScore*, const Confusion*>> all;
  for (const ClassScore& one : classes) {
    for (const Confusion& confusion : one.confusions) all.emplace_back(&one, &confusion);
  }
  std::ranges::stable_sort(all, std::greater(), [](const auto& pair) { return pair.second->images; });
  all.resize(std::min(all.size(), most_open_rows));
  Table table{
      .columns = {{"Class", Table::left}, {"Taken for", Table::left}, {"Images"}, {"Share of the class"}}};
  for (const auto& [one, confusion] : all) {
    table.rows.push_back({{one->name, confusion->prediction, format_count(confusion->images, ""),
                           format_percent(1.0 * confusion->images / one->images, 1)}});
  }
  return table;
}

Gallery gallery_of(const std::vector<Mistake>& mistakes) {
  Gallery gallery;
  for (const Mistake& one : mistakes) {
    gallery.push_back(
        {"data:image/jpeg," + join(one.picture, ""), one.label,
         fmt::format("taken for {} at {}; {}", one.prediction, format_percent(one.probability), one.file)});
  }
  return gallery;
}

}  // namespace

Finding finding_of_evaluation(const Run& run) {
  const EvaluationSummary& evaluation = run.record.evaluation.value();
  const ClassScore& worst = *std::ranges::min_element(evaluation.classes, {}, &ClassScore::recall);
  return {fmt::format("{} top-1 on {}:", percent_or_blank(evaluation.top1),
                      format_count(evaluation.images, "image")),
          fmt::format("the mean over the classes is {}, and the lowest recall is that of {}, with {}.",
                      percent_or_blank(evaluation.class_mean), worst.name, format_percent(worst.recall, 1))};
}

Document evaluation_section(const Run& run) {
  const EvaluationSummary& evaluation = run.record.evaluation.value();
  Document section{Heading{2, "Evaluation: " + (run.name.empty() ? run.file : run.name)},
                   Heading{3, "Classes, the lowest F1 first"}, class_table(evaluation.classes)};
  if (const Table confusions = confusion_table(evaluation.classes); !confusions.rows.empty())
    section.insert(section.end(), {Heading{3, "Commonest confusions"}, confusions});
  if (!evaluation.mistakes.empty())
    section.insert(section.end(),
                   {Heading{3, "Worst mistakes, the highest loss first"}, gallery_of(evaluation.mistakes)});
  return section;
}

}  // namespace trainer::report
