#include "schedule/cpu/lower.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "base/arithmetic.h"
#include "base/log.h"
#include "schedule/analysis/flatten.h"
#include "schedule/analysis/rewrite.h"
#include "schedule/cpu/far_memory.h"
#include "schedule/cpu/matrix_nest.h"
#include "schedule/cpu/tilings.h"
#include "schedule/cpu/varying_layout.h"

namespace steppe::schedule::cpu {
namespace {

using ir::Compute;
using ir::ScalarId;
using ir::TensorId;

std::optional<Expr> if_varying(const Expr& size) { return size.sizes() == 0 ? std::nullopt : std::optional(size); }

class Lowering {
 public:
  Lowering(ir::Graph& graph, const Problem& problem, const Candidate& candidate)
      : graph_(graph),
        problem_(problem),
        compute_(problem.compute),
        plan_(candidate.plan),
        typical_(*lay_out(problem, plan_)),
        layout_(problem.shape.varying_axes == 0 ? typical_ : lay_out_for_all_sizes(problem, plan_, typical_)),
        origins_(compute_.axes.size()),
        sizes_(layout_.sizes.begin(), layout_.sizes.end()) {
    Launch& launch = result_.launch;
    launch.parts = plan_.parts;
    launch.threads = candidate.cost.threads;
    sizing_.points = compute_.points();
    sizing_.typical_points = compute_.volume();
    sizing_.typical_cycles = candidate.cost.cycles * candidate.cost.threads;
    sizing_.threads = problem.target.threads;
    for (int axis = 0; axis < compute_.axis_count(); ++axis)
      sizes_[axis] = compute_.axes[axis].size.value_or(sizes_[axis]);
    for (int axis : layout_.grid_order) {
      const GridAxis& cut = layout_.grid[axis];
      const int slot = static_cast<int>(launch.grid.size());
      if (compute_.axes[axis].size) {
        add_varying_cut(axis, slot);
      } else {
        origins_[axis] = block_symbol(origin_slot(slot), {0, (cut.count - 1) * cut.block});
        sizes_[axis] = block_symbol(size_slot(slot), {std::min(cut.block, cut.last_size()), layout_.sizes[axis]});
      }
      launch.grid.push_back(cut);
      launch.parallel_axes += compute_.axes[axis].is_reduction ? 0 : 1;
    }
  }

  LoweredLaunch run() && {
    for (int i = 0; i < 2; ++i) {
      if (layout_.operands[i]) add_pack(i);
    }
    for (const ir::Reduction& reduction : compute_.reductions) {
      const ElementType type = compute_.body[reduction.term].type;
      if (plan_.is_staged) sums_.push_back(add_scratch(*layout_.sums));
      if (plan_.parts > 1) sums_.push_back(graph_.add_tensor({type, {plan_.parts * layout_.sums->elements}}));
    }
    add_main();
    if (plan_.is_staged) add_unstage();
    if (plan_.parts > 1) {
      const Expr offset = packed_offset(*layout_.sums, compute_.variables(), whole_sizes());
      result_.combination = combine_parts(compute_, sums_, offset, layout_.sums->elements, plan_.parts);
    }
    const auto is_fixed = [](const EmittedStage& nest) { return nest.varying_parameters.empty(); };
    if (problem_.shape.varying_axes != 0 || !std::ranges::all_of(result_.code, is_fixed)) result_.sizing = sizing_;
    return std::move(result_);
  }

 private:
  TensorId add_scratch(const Packing& packing) { return result_.add_scratch(packing.elements * packing.element_bytes); }

  void add_varying_cut(int axis, int slot) {
    // A size this many tiles long is taken never to shrink below one, which saves the code for a partial tile.
    constexpr int64_t kManyTiles = 12;
    const ir::Axis& whole = compute_.axes[axis];
    const int64_t tile = plan_.tiling.tile[axis];
    const VaryingCut& cut =
        sizing_.cuts.emplace_back(VaryingCut{slot, *whole.size, tile, layout_.grid[axis].block,
                                             !whole.is_reduction && whole.typical() >= kManyTiles * tile ? tile : 1});
    const int64_t shortest =
        whole.is_reduction && plan_.parts > 1 ? 0 : std::min(tile, std::max(least(cut.extent), cut.least_extent));
    origins_[axis] = block_symbol(origin_slot(slot), {0, whole.extent - 1});
    sizes_[axis] = varying_block_symbol(size_slot(slot), {shortest, layout_.sizes[axis]}, typical_.sizes[axis],
                                        whole.size->sizes());
  }

  void add_stage(Nest nest, Stage stage, bool is_main = false) {
    if (is_main) add_gather_windows(nest);
    plan_far_memory(nest, problem_);
    if (is_logged(LogLevel::kDebug)) {
      log(LogLevel::kDebug, "nest with {} lanes along i{}, tile [{}], loops [{}]{}: {}", nest.tiling.lanes,
          nest.tiling.vector_axis, fmt::join(nest.tiling.tile, ", "), fmt::join(nest.tiling.order, ", "),
          nest.tiling.splits_borders ? ", borders apart" : "", to_string(nest.compute));
    }
    result_.code.push_back(nest.dot && nest.dot->in_matrices() ? emit_matrix_nest(nest) : emit_nest(nest));
    result_.launch.stages.push_back(std::move(stage));
  }

  void add_copy_stage(Nest nest, double runs, bool is_preloaded, Stage stage) {
    nest.compute = merge_axes(std::move(nest.compute), nest.sizes);
    nest.tiling = best_copy(shape_of(graph_, nest.compute), runs * problem_.runs, problem_.target,
                            is_preloaded ? 0 : problem_.bytes)
                      .tiling;
    add_stage(std::move(nest), std::move(stage));
  }

  // What is added to a dimension's sum of axes so that its least place is 0, and how many places it has.
  static std::pair<Expr, Expr> shift_and_span(const PackedDimension& dimension, const std::vector<Expr>& sizes) {
    Expr shift;
    Expr span = 1;
    for (const auto& [axis, step] :
         {std::pair(dimension.axis, dimension.step), {dimension.partner, dimension.partner_step}}) {
      if (axis == kNoAxis) continue;
      span += (sizes[axis] - 1) * std::abs(step);
      if (step < 0) shift += (sizes[axis] - 1) * -step;
    }
    return {shift, span};
  }

  // Of the element at `places` along the axes, in a box of `sizes`.
  static Expr packed_offset(const Packing& packing, const std::vector<Expr>& places, const std::vector<Expr>& sizes) {
    Expr offset;
    for (const PackedDimension& dimension : packing.dimensions) {
      Expr place = shift_and_span(dimension, sizes).first + places[dimension.axis] * dimension.step;
      if (dimension.partner != kNoAxis) place += places[dimension.partner] * dimension.partner_step;
      offset += quotient(place, dimension.phases) * dimension.stride;
      offset += remainder(place, dimension.phases) * dimension.phase_stride;
    }
    return offset;
  }

  // A nest over the elements of a packing.
  struct PackedWalk {
    Nest nest;
    std::vector<Expr> axes;  // the compute's, in terms of the nest's
    Expr offset;
    ir::Condition exists;
  };

  PackedWalk walk(const Packing& packing) const {
    PackedWalk walk{.axes = origins_};
    const auto add_axis = [&](int64_t largest, const Expr& size) {
      if (largest > 1) walk.nest.sizes.push_back(size);
      return walk.nest.compute.add_axis({.extent = largest, .size = if_varying(size)});
    };
    for (const PackedDimension& dimension : packing.dimensions) {
      const auto [shift, span] = shift_and_span(dimension, sizes_);
      const Expr along = add_axis(dimension.size, quotient(span + (dimension.phases - 1), dimension.phases));
      const Expr phase = add_axis(dimension.phases, dimension.phases);
      const Expr place = along * dimension.phases + phase;
      if (dimension.phases > 1) walk.exists.require(span - 1 - place);
      walk.offset += along * dimension.stride + phase * dimension.phase_stride;
      // Any pair of indices with the right sum will do, as the operand sees nothing else of them.
      const Bezout unit = bezout(dimension.step, dimension.partner_step);
      walk.axes[dimension.axis] += (place - shift) * unit.x;
      if (dimension.partner != kNoAxis) walk.axes[dimension.partner] += (place - shift) * unit.y;
    }
    return walk;
  }

  void add_pack(int number) {
    const Operand& operand = problem_.operands[number];
    PackedWalk packed = walk(*layout_.operands[number]);
    if (plan_.shares[number]) {
      add_shared_blocks(number);
    } else {
      packed_[number] = add_scratch(*layout_.operands[number]);
    }
    ir::BodyCopier copy(compute_.body, packed.nest.compute.body, packed.axes, packed.exists);
    packed.nest.compute.stores.push_back(
        {packed_[number], {block_starts_[number] + packed.offset}, {}, copy(operand.value)});
    Stage stage{.when = Stage::When::kOnChange};
    for (int slot = 0; slot < std::ssize(layout_.grid_order); ++slot) {
      if (contains(operand.axes, layout_.grid_order[slot])) stage.watched_axes |= axis_bit(slot);
    }
    if (problem_.shape.is_one_block) stage.watched_axes = problem_.watched_axes[number];
    add_copy_stage(std::move(packed.nest), changes_of(typical_, operand.axes) * problem_.packing_shares[number],
                   typical_.preloads(number), stage);
    if (plan_.shares[number]) move_to_launch_before(operand.axes);
  }

  void add_shared_blocks(int number) {
    const Packing& packing = *layout_.operands[number];
    const Operand& operand = problem_.operands[number];
    int64_t elements = round_up(packing.elements, kLineBytes / packing.element_bytes);
    for (int axis : std::views::reverse(layout_.grid_order)) {
      if (!contains(operand.axes, axis)) continue;
      block_starts_[number] += quotient(origins_[axis], layout_.grid[axis].block) * elements;
      elements *= layout_.grid[axis].count;
    }
    packed_[number] = graph_.add_tensor({compute_.body[operand.value].type, {elements}});
  }

  // The last stage, with a task for each block of these axes.
  void move_to_launch_before(AxisSet axes) {
    LoweredLaunch& before = result_.packings.emplace_back();
    before.code.push_back(std::move(result_.code.back()));
    result_.code.pop_back();
    result_.launch.stages.pop_back();
    before.launch = {.parallel_axes = static_cast<int>(layout_.grid_order.size()),
                     .threads = problem_.target.threads,
                     .stages = {{}}};
    for (int axis : layout_.grid_order)
      before.launch.grid.push_back(contains(axes, axis) ? layout_.grid[axis] : GridAxis{});
  }

  std::vector<Expr> whole_sizes() const { return {problem_.shape.sizes.begin(), problem_.shape.sizes.end()}; }

  void add_main() {
    Nest nest{
        .sizes = sizes_, .tiling = layout_.tiling, .accumulates = layout_.main.accumulates, .dot = layout_.main.dot};
    Compute& main = nest.compute;
    main.axes = compute_.axes;
    for (int axis = 0; axis < main.axis_count(); ++axis) {
      main.axes[axis].extent = layout_.sizes[axis];
      main.axes[axis].size = if_varying(sizes_[axis]);
    }
    const std::vector<Expr> local = main.variables();
    std::vector<Expr> global = origins_;
    for (int axis = 0; axis < main.axis_count(); ++axis) global[axis] += local[axis];

    ir::BodyCopier copy(compute_.body, main.body, global);
    for (int i = 0; i < 2; ++i) {
      if (!layout_.operands[i]) continue;
      const ScalarId value = problem_.operands[i].value;
      copy.replace(value, main.body.load(packed_[i], compute_.body[value].type,
                                         {block_starts_[i] + packed_offset(*layout_.operands[i], local, sizes_)}));
    }
    copy_reductions(compute_, main, copy);
    // The epilogue may share a scalar with an operand, and must not take the packed one.
    ir::BodyCopier copy_epilogue(compute_.body, main.body, global);
    if (!layout_.sums) copy_stores(compute_, main, copy_epilogue);
    for (int i = 0; i < std::ssize(sums_); ++i) {
      const Expr part = block_symbol(kPartSlot, {0, plan_.parts - 1});
      const Expr offset = plan_.is_staged
                              ? packed_offset(*layout_.sums, local, sizes_)
                              : packed_offset(*layout_.sums, global, whole_sizes()) + part * layout_.sums->elements;
      main.stores.push_back({sums_[i], {offset}, {}, main.body.reduced(i, main.body[main.reductions[i].term].type)});
    }
    for (const NestAccess* access : typical_.preloaded) nest.preloads.push_back(preload_of(*access));
    add_stage(std::move(nest), {}, true);
  }

  Preload preload_of(const NestAccess& access) const {
    Preload preload{access.tensor, access.type, access.offset};
    for (int axis : access.by_stride) {
      preload.start +=
          (origins_[axis] + (access.strides[axis] < 0 ? typical_.sizes[axis] - 1 : 0)) * access.strides[axis];
    }
    // Staged sums are stored after the main nest, so for them this block's place is still to come.
    const auto moving = std::ranges::find_if(typical_.grid_order.rbegin(), typical_.grid_order.rend(),
                                             [&](int axis) { return contains(access.axes, axis); });
    if (moving != typical_.grid_order.rend() && (access.role == NestAccess::Role::kTerm || !layout_.sums))
      preload.start += if_varying(sizes_[*moving]).value_or(layout_.grid[*moving].block) * access.strides[*moving];
    const Footprint block = footprint(access, typical_.sizes, [&](int64_t count, int64_t stride) {
      preload.dimensions.push_back({count, stride / access.bytes});
    });
    preload.row_lines = static_cast<int64_t>(std::ceil(block.lines / block.runs));
    return preload;
  }

  void add_gather_windows(Nest& nest) {
    const int along = nest.tiling.vector_axis;
    for (ScalarId id : nest.compute.loads()) {
      const ir::Scalar& load = nest.compute.body[id];
      if (along == kNoAxis || !contains(dynamic_axes(nest.compute, load), along)) continue;
      if (!may_have_window(nest.compute, load)) continue;
      std::vector<ShiftTerm> terms = shift_terms(graph_, nest.compute, load);
      const WindowSize size =
          window_size(terms, along, problem_.shape.extents[along], load.indices[0].coefficient(along),
                      nest.tiling.lanes, size_of(load.type), problem_.target);
      if (size.vectors > 0) nest.gather_windows[id] = {std::move(terms), size, graph_.type_of(load.source).count()};
    }
  }

  void add_unstage() {
    PackedWalk staged = walk(*layout_.sums);
    Compute& unstage = staged.nest.compute;
    std::vector<ScalarId> sums;
    sums.reserve(sums_.size());
    for (const ir::Reduction& reduction : compute_.reductions)
      sums.push_back(unstage.body.load(sums_[sums.size()], compute_.body[reduction.term].type, {staged.offset}));
    ir::BodyCopier copy(compute_.body, unstage.body, staged.axes);
    replace_sums(copy, compute_, [&](int i) { return sums[i]; });
    copy_stores(compute_, unstage, copy);
    add_copy_stage(std::move(staged.nest), typical_.tasks, typical_.preloads(-1), {.when = Stage::When::kLastStep});
  }

  ir::Graph& graph_;
  const Problem& problem_;
  const Compute& compute_;
  const Plan& plan_;
  Layout typical_;
  Layout layout_;  // the same, unless sizes vary
  LaunchSizing sizing_;
  std::vector<Expr> origins_;
  std::vector<Expr> sizes_;
  std::array<TensorId, 2> packed_{};
  std::array<Expr, 2> block_starts_;  // in those, where they hold all blocks
  std::vector<TensorId> sums_;
  LoweredLaunch result_;
};

}  // namespace

LoweredLaunch lower(ir::Graph& graph, const Problem& problem, const Candidate& candidate) {
  return Lowering(graph, problem, candidate).run();
}

}  // namespace steppe::schedule::cpu
