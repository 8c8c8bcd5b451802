#pragma once

#include "report/analysis/analysis.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

struct ReportPage {
  Document whole;
  Document summary;  ///< These findings and tables go to standard output.
};

ReportPage lay_out_report(const Analysis& analysis);

}  // namespace trainer::report
