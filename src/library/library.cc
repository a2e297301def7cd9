#include "library/library.h"

#include <map>
#include <string_view>

#include "base/error.h"

namespace steppe::library {

RoutineFunction prepare(const Routine& routine, int threads) {
  using Preparer = RoutineFunction (*)(const Routine&, int threads);
  static const std::map<std::string_view, Preparer> kPreparers = {};
  const auto found = kPreparers.find(routine.name);
  if (found == kPreparers.end()) STEPPE_BUG("no routine is named " + routine.name);
  return found->second(routine, threads);
}

}  // namespace steppe::library
