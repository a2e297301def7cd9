#pragma once

#include "schedule/analysis/report.h"
#include "schedule/cpu/lower.h"

namespace steppe::schedule::cpu {

// Of the first candidate, which `lowered` comes from. It has no sources, results or operations yet.
KernelReport describe(const Problem& problem, const std::vector<Candidate>& candidates, const LoweredLaunch& lowered);

std::string tile_text(const Tiling& tiling);

}  // namespace steppe::schedule::cpu
