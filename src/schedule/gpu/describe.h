#pragma once

#include "schedule/analysis/report.h"
#include "schedule/gpu/code.h"
#include "schedule/gpu/cost.h"

namespace steppe::schedule::gpu {

// Of the candidate that `lowered` comes from. It has no sources, results or operations yet.
KernelReport describe(const Problem& problem, std::span<const Candidate> ranking, const Candidate& chosen,
                      const Lowered& lowered);

// Such as "tiles of 128x64 in shared memory, 16 terms a step; 8x4 sums in each thread".
std::string plan_text(const Plan& plan);
Traits traits_of(const Problem& problem, const Candidate& chosen);
void add_launch_lines(KernelReport& report, const Lowered& lowered, const kernel::GpuTarget& target, int parts = 1);

}  // namespace steppe::schedule::gpu
