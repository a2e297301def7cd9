#pragma once

#include "compiler/kernel_cache.h"
#include "schedule/launches/schedule.h"

namespace steppe::compiler {

struct Linked {
  runtime::Executable executable;
  std::vector<Spills> spills;  // for each function
  int cached_functions = 0;
  std::string why_no_spills;  // if they are not known
  std::vector<ImageSource> images;
};

// Gives a schedule its machine code and its routines.
Linked link(const schedule::Schedule& schedule, const kernel::CpuTarget& target, const KernelCache& cache);

// The same, from what `Linked::images` gave. Needs: they are of this build, for this processor.
Linked link_images(LaunchList list, std::span<const std::string> images, const kernel::CpuTarget& target);

std::vector<RoutineFunction> prepare_routines(const LaunchList& list, int threads);

}  // namespace steppe::compiler
