// Plans in words, for explain.
#pragma once

#include <string>

#include "schedule/cpu/lower.h"
#include "schedule/report.h"

namespace steppe::schedule::cpu {

// The first candidate is the one that was lowered.
std::vector<ReportLine> describe(const Problem& problem, const std::vector<Candidate>& candidates,
                                 const LoweredLaunch& lowered);

// Arithmetic on single elements. A multiply-add is two operations.
double count_operations(const ir::Compute& compute);

}  // namespace steppe::schedule::cpu
