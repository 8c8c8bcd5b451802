#pragma once

#include "tools/screen/rank_result.hpp"

#include <string>

namespace trainer::screen {

Baseline baseline_from(const ScreenResult& earlier);

/// Returns whether any rank has been slow in the first run and in every retest so far.
bool has_slow_rank(const Results& results, const Criteria& criteria);

/// Holds every rank to its peers and to the baseline, and gives each node its worst rank's or its link's
/// verdict. docs/screen.md has the rules. Throws Error if all ranks failed, since then the job is at fault
/// and no node.
ScreenResult judge_nodes(const Results& results, const Criteria& criteria);

/// Returns the table of nodes, the notes and the verdicts. Of a large job's sound nodes it lists only the
/// slowest.
std::string format_screen(const ScreenResult& result);

}  // namespace trainer::screen
