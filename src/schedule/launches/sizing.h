// Where sizes vary, a schedule holds the decisions, and each call works out the numbers of its launch list.
#pragma once

#include <optional>

#include "base/launch.h"
#include "ir/type.h"
#include "schedule/analysis/blocks.h"

namespace steppe::schedule {

// Waking the other threads and waiting for the last.
constexpr double kParallelCycles = 9000;

// Memory that is needed from one launch or stage to another.
struct VaryingLifetime {
  index::Expr bytes;
  int first = 0;
  int last = 0;
};

struct LaunchSizing {
  std::vector<VaryingCut> cuts;
  index::Expr points;
  double typical_points = 1;
  double typical_cycles = 0;  // of all threads together
  int threads = 1;            // that it may use
  // If there is any, the positions of the launch's scratch buffers count these.
  std::vector<VaryingLifetime> scratch;
};

struct Sizing {
  struct Parameter {
    size_t stage = 0;
    size_t slot = 0;
    index::Expr value;
  };
  struct VaryingLaunch : LaunchSizing {
    size_t step = 0;
    std::vector<Parameter> parameters;
  };
  struct VaryingRoutine {
    size_t number = 0;
    std::vector<ir::Type> types;  // as in ir::Call
  };

  LaunchList list;  // the positions of its buffers in the arena count `temporaries`
  std::vector<VaryingLifetime> temporaries;
  std::vector<ir::Type> arguments;
  std::vector<ir::Type> results;
  std::vector<VaryingLaunch> launches;
  std::vector<VaryingRoutine> routines;

  // It takes over the memory of `sized`.
  LaunchList list_at(std::span<const int64_t> sizes, LaunchList sized = {}) const;
  // The predicted time of the launches whose sizes vary.
  double cycles_at(std::span<const int64_t> sizes) const;
  // What the code takes for granted of the sizes, as margins.
  std::vector<index::Expr> guards() const;
};

// Calls `visit` on each buffer of one kind.
void for_each_buffer(Step& step, BufferRef::Kind kind, const std::function<void(BufferRef&)>& visit);

}  // namespace steppe::schedule
