#include "schedule/launches/sizing.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "index/condition.h"
#include "schedule/launches/memory_plan.h"

namespace steppe::schedule {
namespace {

using Values = std::span<const int64_t>;

// With fewer tasks than this for each thread, an odd one out counts.
constexpr int64_t kManyTasks = 8;

MemoryPlan plan_at(const std::vector<VaryingLifetime>& varying, Values sizes) {
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(varying.size());
  for (const auto& [bytes, first, last] : varying)
    lifetimes.push_back({std::max<int64_t>(1, value_at(bytes, sizes)), first, last});
  return plan_memory(lifetimes);
}

int64_t blocks_of(std::span<const GridAxis> axes) {
  int64_t blocks = 1;
  for (const GridAxis& axis : axes) blocks *= axis.count;
  return blocks;
}

// As few blocks as fit, and then a few more if that gives each thread the same number of tasks.
void cut_grid(Launch& launch, const std::vector<VaryingCut>& cuts, Values sizes) {
  for (const VaryingCut& cut : cuts) {
    const int64_t extent = value_at(cut.extent, sizes);
    const int64_t count = ceil_div(extent, cut.largest_block);
    launch.grid[cut.slot] =
        launch.sweep ? GridAxis{extent, cut.largest_block, count} : cut_axis(extent, cut.tile, count);
  }
  if (launch.sweep) return;
  const auto parallel = std::span(launch.grid).first(launch.parallel_axes);
  const auto is_uneven = [&] {
    const int64_t tasks = blocks_of(parallel) * launch.parts;
    return tasks % launch.threads != 0 && tasks < kManyTasks * launch.threads;
  };
  for (const VaryingCut& cut : cuts) {
    GridAxis& axis = launch.grid[cut.slot];
    if (cut.slot < launch.parallel_axes) {
      const int64_t most = std::min(axis.count + launch.threads, axis.extent / cut.tile);
      for (int64_t count = axis.count + 1; count <= most && is_uneven(); ++count)
        axis = cut_axis(axis.extent, cut.tile, count);
    } else if (blocks_of(std::span(launch.grid).subspan(launch.parallel_axes)) < launch.parts) {
      // Each part must store its sums, even of no terms.
      axis = {axis.extent, axis.extent / launch.parts, launch.parts};
    }
  }
}

double growth_of(const LaunchSizing& launch, Values sizes) {
  return static_cast<double>(value_at(launch.points, sizes)) / launch.typical_points;
}

int threads_for(const LaunchSizing& launch, int planned, Values sizes) {
  const double growth = growth_of(launch, sizes);
  return launch.typical_cycles * growth > 2.5 * kParallelCycles ? launch.threads : 2 * growth >= 1 ? planned : 1;
}

void place_buffers(Step& step, BufferRef::Kind kind, const std::vector<int64_t>& offsets) {
  for_each_buffer(step, kind, [&](BufferRef& buffer) { buffer.position = offsets[buffer.position]; });
}

}  // namespace

void for_each_buffer(Step& step, BufferRef::Kind kind, const std::function<void(BufferRef&)>& visit) {
  const auto visit_all = [&](std::span<BufferRef> buffers) {
    for (BufferRef& buffer : buffers) {
      if (buffer.kind == kind) visit(buffer);
    }
  };
  if (auto* launch = std::get_if<Launch>(&step)) {
    for (Stage& stage : launch->stages) visit_all(stage.buffers);
  } else if (auto* call = std::get_if<RoutineCall>(&step)) {
    visit_all(call->operands);
    visit_all(call->results);
  } else if (std::optional<BufferRef>& selector = std::get<Jump>(step).selector) {
    visit_all({&*selector, 1});
  }
}

LaunchList Sizing::list_at(Values sizes, LaunchList sized) const {
  sized = list;
  for (const auto& [types, at_sizes] : {std::pair(&arguments, &sized.arguments), {&results, &sized.results}}) {
    for (size_t i = 0; i < types->size(); ++i) {
      if ((*types)[i].varies()) (*at_sizes)[i] = (*types)[i].at(sizes);
    }
  }
  const MemoryPlan arena = plan_at(temporaries, sizes);
  sized.arena_bytes = arena.bytes;
  for (Step& step : sized.steps) place_buffers(step, BufferRef::Kind::kArena, arena.offsets);

  for (const VaryingLaunch& varying : launches) {
    auto& launch = std::get<Launch>(sized.steps[varying.step]);
    for (const auto& [stage, slot, value] : varying.parameters)
      launch.stages[stage].parameters[slot] = value_at(value, sizes);
    if (!varying.points.is_constant()) launch.threads = threads_for(varying, launch.threads, sizes);
    cut_grid(launch, varying.cuts, sizes);
    if (varying.scratch.empty()) continue;
    const MemoryPlan scratch = plan_at(varying.scratch, sizes);
    sized.scratch_bytes = std::max(sized.scratch_bytes, scratch.bytes);
    place_buffers(sized.steps[varying.step], BufferRef::Kind::kScratch, scratch.offsets);
  }
  for (const auto& [number, types] : routines) {
    Routine& routine = sized.routines[number];
    const size_t operands = routine.operands.size();
    for (size_t i = 0; i < types.size(); ++i)
      (i < operands ? routine.operands[i] : routine.results[i - operands]) = types[i].at(sizes);
  }
  return sized;
}

double Sizing::cycles_at(Values sizes) const {
  double cycles = 0;
  for (const VaryingLaunch& launch : launches)
    cycles += launch.points.is_constant() ? 0 : launch.typical_cycles * growth_of(launch, sizes) / launch.threads;
  return cycles;
}

std::vector<index::Expr> Sizing::guards() const {
  index::Condition all;
  for (const VaryingLaunch& launch : launches) {
    for (const VaryingCut& cut : launch.cuts) {
      if (least(cut.extent) < cut.least_extent) all.require(cut.extent - cut.least_extent);
    }
  }
  return all.margins();
}

}  // namespace steppe::schedule
