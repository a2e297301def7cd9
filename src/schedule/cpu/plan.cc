#include "schedule/cpu/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/cpu/far_memory.h"
#include "schedule/cpu/matrix_plan.h"
#include "schedule/cpu/tilings.h"

namespace steppe::schedule::cpu {
namespace {

using Role = NestAccess::Role;

// For each thread.
constexpr double kMaxPartialBytes = 2 << 20;

constexpr double kLaunchCycles = 1000;
// An estimate, as no machine with many cores was measured: memory serves about a third of them at their full speed.
constexpr double kCoresServedByMemory = 1.0 / 3;
constexpr double kLeastCoresServed = 4;
constexpr double kExposedBesideMemory = 0.5;
// The fixed cost of compiling a function, as instructions.
constexpr double kFunctionInstructions = 150;

const NestAccess& lead_of(const NestShape& shape, int operand) {
  const NestAccess* lead = &shape.accesses.back();
  for (const NestAccess& access : shape.accesses) {
    const bool is_of_operand = access.role == Role::kTerm && std::max(access.operand, 0) == operand;
    if (is_of_operand && (lead->role != Role::kTerm || access.tensor_bytes > lead->tensor_bytes)) lead = &access;
  }
  return *lead;
}

int sum_bytes(const Problem& problem) {
  int bytes = 1;
  for (const ir::Reduction& reduction : problem.compute.reductions) {
    bytes = std::max(bytes, size_of(problem.compute.body[reduction.term].type));
  }
  return bytes;
}

double bytes_of(const Packing& packing) { return static_cast<double>(packing.elements) * packing.element_bytes; }

double bytes_of_parts(const Problem& problem, const Plan& plan, const Layout& layout) {
  return bytes_of(*layout.sums) * problem.shape.reductions * plan.parts;
}

// Shared blocks lie in a temporary of fixed sizes, and must stay in the cache that the threads share.
bool can_share(const Problem& problem, const Layout& layout, int operand) {
  const NestShape& shape = problem.shape;
  if (!layout.operands[operand] || shape.is_one_block || shape.varying_axes != 0) return false;
  const double bytes = bytes_of(*layout.operands[operand]) * blocks_of(layout, problem.operands[operand].axes);
  return std::ranges::none_of(shape.accesses, &NestAccess::varies) &&
         4 * bytes <= static_cast<double>(problem.target.own_l3_bytes());
}

bool pack_for_vectors(const Problem& problem, const Plan& plan, Layout& layout) {
  for (int i = 0; i < 2; ++i) {
    if (!plan.packs[i]) continue;
    if (problem.operands.empty() || problem.operands[i].axes == 0) return false;
    const Operand& operand = problem.operands[i];
    const int bytes = size_of(problem.compute.body[operand.value].type);
    layout.operands[i] = pack(operand.layout, operand.windows, layout.sizes, plan.tiling, bytes, true);
  }
  if (plan.is_staged || plan.parts > 1) {
    layout.sums = pack(problem.shape.accesses.back(), {}, plan.is_staged ? layout.sizes : problem.shape.sizes,
                       plan.tiling, sum_bytes(problem), plan.is_staged);
  }
  return true;
}

NestShape main_shape(const Problem& problem, const Plan& plan, const Layout& layout) {
  NestShape shape = problem.shape;
  shape.sizes = layout.sizes;
  shape.accumulates = layout.steps > plan.parts;
  const auto is_moved = [&](bool is_in_term, int operand) {
    return is_in_term ? operand >= 0 && plan.packs[operand] : layout.sums.has_value();
  };
  std::erase_if(shape.accesses,
                [&](const NestAccess& access) { return is_moved(access.role == Role::kTerm, access.operand); });
  std::erase_if(shape.work, [&](const Work& work) { return is_moved(work.is_in_term, work.operand); });
  if (layout.sums) std::erase_if(shape.borders, [](const Border& border) { return !border.is_in_term; });
  for (int i = 0; i < 2; ++i) {
    if (!layout.operands[i]) continue;
    shape.accesses.insert(shape.accesses.begin(), layout.operands[i]->access(Role::kTerm, shape.sizes.size()))
        ->operand = i;
  }
  for (int i = 0; i < shape.reductions && layout.sums; ++i) {
    shape.accesses.push_back(layout.sums->access(Role::kStore, shape.sizes.size()));
  }
  return shape;
}

// Those that miss the core's caches, and move with every block or nearly so.
std::vector<const NestAccess*> preloaded_accesses(const Problem& problem, const Plan& plan, const Layout& layout) {
  constexpr double kMostStepsForStores = 2;
  std::vector<const NestAccess*> accesses;
  if (layout.grid_order.empty() || problem.operands.empty()) return accesses;
  for (const NestAccess& access : problem.shape.accesses) {
    const bool is_term = access.role == Role::kTerm;
    if (access.operand >= 0 && plan.shares[access.operand]) continue;
    if ((!access.is_cold && line_cycles(access.tensor_bytes, problem.target) == 0) || access.divided != 0 ||
        access.varies)
      continue;
    if (is_term ? !contains(access.axes, layout.grid_order.back())
                : layout.steps > kMostStepsForStores || layout.tasks == 1)
      continue;
    if (access.role == Role::kStore && may_stream(problem, access.tensor) && footprint(access, layout.sizes).is_aligned)
      continue;
    // The hardware follows such rows, and prefetches of a second block only compete with their loads.
    if (access.operand >= 0 && !plan.packs[access.operand] &&
        (axis_of_streamed_rows(problem, plan.tiling, access.operand) != kNoAxis ||
         streamed_row_bytes(problem.shape, plan.tiling, access) > 0))
      continue;
    accesses.push_back(&access);
  }
  return accesses;
}

// Adds up the stages of a plan.
class PlanModel {
 public:
  PlanModel(const Problem& problem, const Plan& plan, const Layout& layout)
      : problem_(problem), plan_(plan), layout_(layout), target_(problem.target), costs_(coefficients_for(target_)) {}

  PlanCost run() {
    add_main();
    const double main_cycles = cycles_;
    for (int i = 0; i < 2; ++i) {
      if (layout_.operands[i]) add_pack(i);
    }
    if (layout_.sums) add_epilogue();
    cycles_ += contention_cycles();

    int threads = 1;
    for (auto count = static_cast<int>(std::min<double>(target_.threads, layout_.tasks * plan_.parts)); count > 1;
         count /= 2)
      threads = cycles_on(count) < cycles_on(threads) ? count : threads;
    const double cycles = cycles_on(threads) + other_launches_;
    return {cycles,
            cycles + (instructions_ * kCyclesPerCompiledInstruction / problem_.runs),
            threads,
            computing_,
            main_cycles - computing_,
            cycles_ - main_cycles + other_launches_};
  }

 private:
  double cycles_on(int threads) const {
    if (threads == 1) return cycles_;
    const double tasks = layout_.tasks * plan_.parts * fullness(~problem_.shape.reduction_axes, false);
    const double uneven_parts = std::ceil(layout_.steps / plan_.parts) * plan_.parts / layout_.steps;
    const double task = cycles_ * uneven_parts / tasks;
    // Whole rounds of tasks, of which stealing evens out a little.
    const double rounds = std::ceil((tasks / threads) - (0.6 / threads));
    const double working = std::max(cycles_ / threads, rounds * task) + (costs_.last_task * task);
    return overlap(working, shared_memory_cycles(), kExposedBesideMemory) + costs_.barrier_among(threads);
  }

  // The least time in which the memory can serve all threads, where they could ask for more than it gives.
  double shared_memory_cycles() const {
    const double served = std::max(kLeastCoresServed, kCoresServedByMemory * target_.threads);
    const double bytes = problem_.bytes + (2 * partial_bytes());
    if (target_.threads <= served || bytes < static_cast<double>(target_.l3_bytes * target_.l3_caches_in_use()))
      return 0;
    return bytes / kLineBytes * line_cycles(bytes, target_) / served;
  }

  double partial_bytes() const { return plan_.parts == 1 ? 0 : bytes_of_parts(problem_, plan_, layout_); }

  AxisSet constant_sizes() const {
    AxisSet axes = 0;
    for (int axis = 0; axis < problem_.shape.axis_count(); ++axis) {
      const GridAxis& cut = layout_.grid[axis];
      if (cut.count == 1 || cut.last_size() == cut.block) axes |= axis_bit(axis);
    }
    return axes;
  }

  // The mean block as a share of the largest, in elements or in tiles.
  double fullness(AxisSet axes, bool in_tiles) const {
    double share = 1;
    for (int axis : layout_.grid_order) {
      if (!contains(axes, axis)) continue;
      const int64_t unit = in_tiles ? plan_.tiling.tile[axis] : 1;
      share *= static_cast<double>(ceil_div(layout_.grid[axis].extent, unit)) /
               static_cast<double>(layout_.grid[axis].count * ceil_div(layout_.sizes[axis], unit));
    }
    return share;
  }

  double contention_cycles() const {
    constexpr double kCyclesPerRow = 40;
    const auto contends = [&](int axis) { return cuts_updated_rows(problem_.shape, axis, layout_.sizes[axis]); };
    if (std::ranges::none_of(layout_.grid_order, contends)) return 0;
    return layout_.tasks * problem_.compute.volume(problem_.shape.sequential_axes) * kCyclesPerRow;
  }

  // Each thread fetches for itself even what never changes.
  double loads_of(AxisSet axes) const {
    return std::max(changes_of(layout_, axes), std::min<double>(target_.threads, layout_.tasks * plan_.parts));
  }

  // Whether a loop that the access ignores runs around one that moves it, so that only its first trip fetches.
  bool arrives_in_bursts(const NestAccess& access) const {
    bool is_repeated = false;
    for (int axis : layout_.tiling.order) {
      if (layout_.sizes[axis] <= layout_.tiling.tile[axis]) continue;
      if (is_repeated && contains(access.axes, axis)) return true;
      is_repeated = is_repeated || !contains(access.axes, axis);
    }
    return false;
  }

  // Whether the tile broadcasts from a few long rows, so slowly that the hardware's prefetcher stays ahead.
  bool reads_rows_slowly(const NestAccess& access) const {
    constexpr int64_t kMostRows = 8;
    constexpr int64_t kLeastRowBytes = 2048;
    const Tiling& tiling = layout_.tiling;
    if (problem_.operands.empty() || access.role != Role::kTerm || tiling.vector_axis == kNoAxis) return false;
    const int inner = tiling.order.back();
    return !contains(access.axes, tiling.vector_axis) && access.strides[inner] == 1 &&
           layout_.sizes[inner] * access.bytes >= kLeastRowBytes && distinct_values(access, tiling) <= kMostRows;
  }

  void add_main() {
    const NestShape& shape = layout_.main;
    const NestCost cost = nest_cost(shape, layout_.tiling, target_);
    const double runs = layout_.tasks * layout_.steps;
    double streamed = 0;
    double slowly_read = 0;
    double foreseen = 0;  // by the hardware, as well as preloading would
    double reused = cost.refetching * runs;
    double filled = 0;
    double kept = 0;  // to fetch again what steps expect to find in the cache
    for (const NestAccess& access : shape.accesses) {
      const Footprint block = footprint(access, shape.sizes);
      const bool is_term = access.role == Role::kTerm;
      const double fetches = access.tensor_bytes == 0 ? 0
                             : is_term                ? loads_of(access.axes)
                                                      : layout_.tasks * plan_.parts;
      filled += l2_share(block, target_);
      kept += std::max(0.0, runs - fetches) * block.lines * refetch_cycles(block, costs_) *
              (access.role == Role::kStore ? costs_.l2_store : 1);
      if (std::ranges::count(layout_.preloaded, access.tensor, &NestAccess::tensor) != 0) continue;
      (arrives_in_bursts(access)                                               ? reused
       : streamed_row_bytes(shape, layout_.tiling, access) >= kLongStreamBytes ? foreseen
       : reads_rows_slowly(access) ? slowly_read
                                   : streamed) += fetches * fullness(access.axes, false) *
                                                  memory_cycles(shape, layout_.tiling, access, target_, problem_.bytes);
    }
    // What is packed passes through the cache too.
    for (int i = 0; i < 2; ++i) {
      if (!layout_.operands[i]) continue;
      const Operand& operand = problem_.operands[i];
      filled += footprint(operand.layout, shape.sizes).bytes() / static_cast<double>(target_.l2_bytes) *
                std::min(1.0, loads_of(operand.axes) / runs);
    }
    double preloading = 0;
    double preloaded_lines = 0;
    for (const NestAccess* access : layout_.preloaded) {
      const Footprint block = footprint(*access, shape.sizes);
      const double fetches = (access->role == Role::kTerm ? runs : layout_.tasks) * fullness(access->axes, false);
      const double cycles =
          fetches *
          preload_cycles(block, target_, access->is_cold ? static_cast<double>(target_.l3_bytes) : problem_.bytes);
      // The guess at the next block is wrong where the last axis of the grid starts again.
      const double missed =
          std::max(costs_.preload_missed / static_cast<double>(layout_.grid[layout_.grid_order.back()].count),
                   std::min(1.0, 2 * target_.threads / runs));
      filled += l2_share(block, target_);
      preloaded_lines += runs * block.lines;
      preloading += cycles;
      streamed += missed * cycles;
    }
    reused += kept * evicted(costs_.from_l2, filled);
    streamed += preloading * evicted(costs_.from_l2, filled);
    const double core =
        (cost.cycles * runs * fullness(~AxisSet{0}, true) * (plan_.preloads ? costs_.preload_burden : 1)) +
        (preloaded_lines * costs_.preload_issue);
    computing_ = core;
    // Less of that stays hidden as it nears the time of the arithmetic.
    streamed += slowly_read * std::pow(std::min(1.0, slowly_read / core), 2);
    const double exposed =
        std::lerp(costs_.memory_overlap, costs_.reused_overlap, reused / std::max(1.0, reused + streamed));
    cycles_ += overlap(overlap(core, preloading + foreseen, costs_.preload_overlap), reused + streamed, exposed) +
               (runs * costs_.step);
    instructions_ += cost.instructions;
  }

  void add_copy(const NestShape& shape, double runs, bool is_preloaded) {
    const CopyCost cost = best_copy(shape, runs * problem_.runs, target_, is_preloaded ? 0 : problem_.bytes);
    cycles_ += cost.cycles * runs;
    instructions_ += cost.instructions + kFunctionInstructions;
  }

  void add_pack(int operand) {
    const Packing& packing = *layout_.operands[operand];
    const AxisSet axes = problem_.operands[operand].axes;
    const NestShape shape = copy_shape(
        packing, problem_.shape, [&](const NestAccess& access) { return access.operand == operand; },
        [&](const Work& work) { return work.operand == operand; }, constant_sizes());
    const double uses = loads_of(axes) * fullness(axes, false) * problem_.packing_shares[operand];
    if (!plan_.shares[operand]) return add_copy(shape, uses, layout_.preloads(operand));
    const double blocks = blocks_of(layout_, axes);
    const double before = cycles_;
    add_copy(shape, blocks, false);
    const double each = (std::exchange(cycles_, before) - before) / blocks;
    other_launches_ += (each * std::ceil(blocks / target_.threads)) + costs_.barrier_among(target_.threads);
    // Each use fetches its block from another core, as each part's sums are.
    cycles_ += 2 * uses * bytes_of(packing) / kLineBytes * costs_.l3.line;
  }

  void add_epilogue() {
    const double before = cycles_;
    const AxisSet outputs = ~problem_.shape.reduction_axes;
    add_copy(copy_shape(
                 *layout_.sums, problem_.shape, [](const NestAccess& access) { return access.role != Role::kTerm; },
                 [](const Work& work) { return !work.is_in_term; }, constant_sizes()),
             plan_.parts > 1 ? plan_.parts : layout_.tasks * fullness(outputs, false), layout_.preloads(-1));
    if (plan_.parts == 1) return;
    // Each part's sums are fetched once to be written, and once more by another core.
    const double moving = 2 * partial_bytes() / kLineBytes * costs_.l3.line;
    const double combining = std::exchange(cycles_, before) - before + moving;
    other_launches_ +=
        kLaunchCycles + std::min(combining, (combining / target_.threads) + costs_.barrier_among(target_.threads));
  }

  const Problem& problem_;
  const Plan& plan_;
  const Layout& layout_;
  const CpuTarget& target_;
  const Coefficients& costs_;
  double cycles_ = 0;
  double computing_ = 0;
  double other_launches_ = 0;
  double instructions_ = 0;
};

}  // namespace

bool cuts_updated_rows(const NestShape& shape, int axis, int64_t block) {
  constexpr int64_t kPrefetchedBytes = 1024;
  const NestAccess& store = shape.accesses.back();
  return shape.sequential_axes != 0 && std::abs(store.strides[axis]) * block * store.bytes < kPrefetchedBytes;
}

double blocks_of(const Layout& layout, AxisSet axes) {
  double blocks = 1;
  for (int axis = 0; axis < std::ssize(layout.grid); ++axis)
    blocks *= contains(axes, axis) ? static_cast<double>(layout.grid[axis].count) : 1;
  return blocks;
}

double changes_of(const Layout& layout, AxisSet axes) {
  double changes = 1;
  double visits = 1;
  for (int axis : layout.grid_order) {
    visits *= static_cast<double>(layout.grid[axis].count);
    if (contains(axes, axis)) changes = visits;
  }
  return changes;
}

std::optional<Layout> lay_out(const Problem& problem, const Plan& plan) {
  const NestShape& whole = problem.shape;
  std::vector<GridAxis> grid;
  grid.reserve(whole.sizes.size());
  for (int axis = 0; axis < whole.axis_count(); ++axis)
    grid.push_back(cut_axis(whole.sizes[axis], plan.tiling.tile[axis], plan.blocks[axis]));
  std::optional<Layout> layout = lay_out_blocks(problem, plan, std::move(grid));
  if (!layout || layout->scratch_bytes > problem.target.l2_bytes) return std::nullopt;
  if (plan.preloads) layout->preloaded = preloaded_accesses(problem, plan, *layout);
  if (plan.preloads && layout->preloaded.empty()) return std::nullopt;
  return layout;
}

std::optional<Layout> lay_out_blocks(const Problem& problem, const Plan& plan, std::vector<GridAxis> grid) {
  const NestShape& whole = problem.shape;
  Layout layout{.grid = std::move(grid), .tiling = plan.tiling};
  layout.sizes.reserve(whole.sizes.size());
  for (int axis = 0; axis < whole.axis_count(); ++axis) {
    const GridAxis& cut = layout.grid[axis];
    if (cut.count > 1 && contains(whole.uncut_axes(), axis)) return std::nullopt;
    layout.sizes.push_back(std::max(cut.block, cut.last_size()));
    (whole.is_reduction(axis) ? layout.steps : layout.tasks) *= static_cast<double>(cut.count);
  }
  const bool keeps_sums_apart = plan.is_staged || plan.parts > 1;
  if (plan.parts > layout.steps || (plan.is_staged && plan.parts > 1)) return std::nullopt;
  // The parts' results lie in a temporary of fixed sizes.
  if (plan.parts > 1 && (whole.varying_axes & ~whole.reduction_axes) != 0) return std::nullopt;
  if ((whole.reductions == 0 || whole.is_ordered) && (keeps_sums_apart || layout.steps > 1)) return std::nullopt;
  if (layout.steps > 1 && !keeps_sums_apart && !problem.stores_plain_sums) return std::nullopt;

  if (!(whole.uses_matrices() ? pack_for_matrices : pack_for_vectors)(problem, plan, layout)) return std::nullopt;
  for (int i = 0; i < 2; ++i) {
    if (plan.shares[i] && !can_share(problem, layout, i)) return std::nullopt;
  }
  const auto reserve = [&](const Packing& packing) {
    layout.scratch_bytes += round_up(packing.elements * packing.element_bytes, kLineBytes);
  };
  for (const std::optional<Packing>& operand : layout.operands) {
    if (operand) reserve(*operand);
  }
  if (layout.sums) {
    for (int i = 0; i < whole.reductions && plan.is_staged; ++i) reserve(*layout.sums);
    if (plan.parts > 1 && bytes_of_parts(problem, plan, layout) > kMaxPartialBytes * problem.target.threads)
      return std::nullopt;
  }

  layout.grid_order = loop_order(whole, lead_of(whole, plan.task_lead));
  std::erase_if(layout.grid_order, [&](int axis) { return layout.grid[axis].count == 1; });
  layout.main = main_shape(problem, plan, layout);
  std::vector<int>& order = layout.tiling.order = loop_order(layout.main, lead_of(layout.main, plan.loop_lead));
  if (plan.inner_reduction != kNoAxis && !whole.is_ordered) {
    std::erase(order, plan.inner_reduction);
    order.push_back(plan.inner_reduction);
  }
  return layout;
}

PlanCost plan_cost(const Problem& problem, const Plan& plan, const Layout& layout) {
  return PlanModel(problem, plan, layout).run();
}

}  // namespace steppe::schedule::cpu
