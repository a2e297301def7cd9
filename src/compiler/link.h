#pragma once

#include "compiler/kernel_cache.h"
#include "schedule/schedule.h"

namespace steppe::compiler {

struct Linked {
  runtime::Executable executable;
  std::vector<Spills> spills;  // for each function
  int cached_functions = 0;
  std::string why_no_spills;  // if they are not known
};

// Gives a schedule its machine code and its routines.
Linked link(const schedule::Schedule& schedule, const kernel::CpuTarget& target, const KernelCache& cache);

}  // namespace steppe::compiler
