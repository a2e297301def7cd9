#pragma once

#include "base/launch.h"
#include "base/spills.h"
#include "ir/graph.h"
#include "kernel/function.h"
#include "schedule/analysis/report.h"
#include "schedule/launches/sizing.h"

namespace steppe::schedule {

struct SettledChoice {
  std::string choice;  // as its ChoiceSpace wrote it
  std::string reason;  // for explain
};

// By the text of the compute's PlanKey.
using SettledChoices = std::map<std::string, SettledChoice>;

// What any planner is told besides the graph. Each adds its target.
struct Planning {
  const Spills* spills_of(const kernel::Function& function) const {
    const auto found = spills.empty() ? spills.end() : spills.find(hash_of(function));
    return found == spills.end() ? nullptr : &found->second;
  }

  // For tests: runs every product chain in sweeps, over tiles with this many rows and columns.
  std::optional<int64_t> forced_tile_side;
  // What earlier schedules of the program taught.
  SettledChoices settled;
  std::map<uint64_t, Spills> spills;  // of functions that were compiled and spill much, by their hash
};

struct Schedule {
  LaunchList list;
  std::vector<kernel::Function> functions;  // all different
  std::vector<KernelReport> kernels;
  std::shared_ptr<const Sizing> sizing;  // if sizes vary; `list` is then that of the typical ones
};

}  // namespace steppe::schedule
