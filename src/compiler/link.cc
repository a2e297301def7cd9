#include "compiler/link.h"

#include "library/library.h"

namespace steppe::compiler {

Linked link(const schedule::Schedule& schedule, const kernel::CpuTarget& target, const KernelCache& cache) {
  GeneratedCode code = generate_code(schedule.functions, target, cache);
  std::vector<RoutineFunction> routines;
  routines.reserve(schedule.list.routines.size());
  for (const Routine& routine : schedule.list.routines) routines.push_back(library::prepare(routine, target.threads));
  return {runtime::Executable(schedule.list, std::move(code.functions), std::move(routines)), std::move(code.spills),
          code.cached};
}

}  // namespace steppe::compiler
