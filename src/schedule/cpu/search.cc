#include "schedule/cpu/search.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/cpu/far_memory.h"
#include "schedule/cpu/matrix_plan.h"
#include "schedule/cpu/tilings.h"

namespace steppe::schedule::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A kernel below this stays on one thread.
constexpr double kSmallCycles = 25000;
// Trying one plan takes about as long as running this many cycles ten times.
constexpr double kCyclesPerTrial = 2000;
constexpr int kMaxTrials = 1400;
constexpr size_t kStartsPerVectorAxis = 3;
constexpr size_t kFinalists = 4;
// An operand that has the cache to itself may take this much more of it.
constexpr double kResidentRoom = 1.3;

using TileGroups = std::vector<std::vector<RatedTiling>>;

// Grouped by vector axis.
TileGroups tiles_for(const Problem& problem) {
  if (problem.shape.uses_matrices()) return matrix_tilings(problem);
  if (problem.only_tile) return {{{*problem.only_tile, volume(problem.shape.sizes) / problem.only_tile->lanes}}};
  if (!problem.operands.empty()) {
    // Each tile that spilled shows that the others need room to spare.
    CpuTarget target = problem.target;
    target.vector_registers -= static_cast<int>(problem.spilling_tiles.size()) * target.vector_registers / 8;
    TileGroups groups = product_tilings(problem.shape, problem.operands[0].layout, problem.operands[1].layout, target);
    const auto spilled = [&](const RatedTiling& rated) {
      return std::ranges::count(problem.spilling_tiles, rated.tiling.tile) != 0;
    };
    for (std::vector<RatedTiling>& group : groups) {
      if (!std::ranges::all_of(group, spilled)) std::erase_if(group, spilled);
    }
    return groups;
  }
  TileGroups groups(problem.shape.sizes.size() + 1);
  for (Tiling& tiling : general_tilings(problem.shape, problem.target)) {
    const double cycles = volume(problem.shape.sizes) * static_cast<double>(problem.shape.accesses.size()) / 8;
    groups[tiling.vector_axis + 1].push_back({std::move(tiling), cycles});
  }
  return groups;
}

void sort_by_score(std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [](const Candidate& candidate) { return candidate.cost.score == kInfinity; });
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) { return candidate.cost.score; });
}

// Cuts the axes that cost the least traffic, until a block fits in the cache and the threads have work. With a
// `resident` operand only that must fit, and the rest streams past it.
class BlockCutter {
 public:
  BlockCutter(const Problem& problem, const Tiling& tiling, std::optional<int> resident)
      : problem_(problem),
        resident_(resident),
        shape_(problem.shape),
        tiling_(tiling),
        blocks_(shape_.sizes.size(), 1),
        sizes_(shape_.sizes) {}

  // Makes the blocks one tile wide along the lanes, so that a packed operand is one contiguous panel.
  void cut_panels() {
    const int axis = tiling_.vector_axis;
    blocks_[axis] = ceil_div(shape_.sizes[axis], tiling_.tile[axis]);
    sizes_[axis] = cut_axis(shape_.sizes[axis], tiling_.tile[axis], blocks_[axis]).block;
  }

  PerAxis cut(AxisSet shared_axes, double shares, double cache_share) && {
    const AxisSet all = ~shape_.uncut_axes();
    while (measure().bytes > cache_share * static_cast<double>(problem_.target.l2_bytes) && halve_one(all)) {
    }
    while (count(shared_axes) < shares && halve_one(shared_axes & all)) {
    }
    return std::move(blocks_);
  }

 private:
  struct Measure {
    double bytes = 0;
    double traffic = 0;
  };

  double count(AxisSet axes) const {
    double result = 1;
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      if (contains(axes, axis)) result *= static_cast<double>(shape_.sizes[axis]) / static_cast<double>(sizes_[axis]);
    }
    return result;
  }

  Measure measure() const {
    Measure result;
    for (const NestAccess& access : shape_.accesses) {
      const Footprint block = footprint(access, sizes_);
      double elements = 1;
      for (int axis : access.by_stride) elements *= static_cast<double>(sizes_[axis]);
      // Packing widens elements, and leaves out the gaps between them.
      const double packed = std::min(elements, block.bytes() / access.bytes) * shape_.widest_bytes;
      if (!resident_ || access.operand == resident_) result.bytes += std::max(packed, block.bytes() / 2);
      result.traffic += (block.lines + (6 * block.runs)) * (access.role == NestAccess::Role::kStore ? 0.7 : 1);
    }
    result.traffic *= count(~AxisSet{0});
    return result;
  }

  bool halve_one(AxisSet axes) {
    const Measure before = measure();
    double least = kInfinity;
    int best = kNoAxis;
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      if (!contains(axes, axis) || halved(axis) >= sizes_[axis] || cuts_updated_rows(shape_, axis, halved(axis)))
        continue;
      const int64_t size = std::exchange(sizes_[axis], halved(axis));
      const Measure after = measure();
      sizes_[axis] = size;
      const double price = (after.traffic - (0.999 * before.traffic)) / std::max(1.0, before.bytes - after.bytes);
      if (price < std::exchange(least, std::min(least, price))) best = axis;
    }
    if (best == kNoAxis) return false;
    sizes_[best] = halved(best);
    blocks_[best] *= 2;
    return true;
  }

  int64_t halved(int axis) const { return cut_axis(shape_.sizes[axis], tiling_.tile[axis], 2 * blocks_[axis]).block; }

  const Problem& problem_;
  std::optional<int> resident_;
  const NestShape& shape_;
  const Tiling& tiling_;
  PerAxis blocks_;
  PerAxis sizes_;
};

// A kind of plan from which the search sets out.
struct Guess {
  bool splits_reduction = false;
  std::optional<int> resident;    // the operand that is packed and stays in the cache
  bool in_panels = false;         // each of its blocks is one tile wide
  bool streams_in_place = false;  // the other is not packed, even if it needs masks
};

class Search {
 public:
  explicit Search(const Problem& problem)
      : problem_(problem),
        shape_(problem.shape),
        may_split_(problem.may_split && problem.target.threads > 1 && shape_.reductions > 0 && !shape_.is_ordered),
        groups_(tiles_for(problem)) {
    for (const auto& group : groups_) {
      for (const RatedTiling& tile : group) ideal_cycles_ = std::min(ideal_cycles_, tile.cycles);
    }
    ideal_cycles_ += problem.bytes / 16;
    for (const NestAccess& access : shape_.accesses) {
      if (!access.is_cold) continue;
      const double lines = std::min(access.tensor_bytes / kLineBytes, footprint(access, shape_.sizes).lines);
      cold_cycles_ += lines * line_cycles(static_cast<double>(problem.target.l3_bytes), problem.target);
    }
  }

  std::vector<Candidate> rank(size_t finalists = kFinalists) {
    const bool is_small = ideal_cycles_ * problem_.runs < kSmallCycles;
    std::vector<Candidate> candidates;
    for (const auto& group : groups_) {
      std::vector<Candidate> starts;
      for (const RatedTiling& tile : group) {
        if (tile.cycles < 5 * ideal_cycles_) starts.push_back(start(tile.tiling, {}));
      }
      sort_by_score(starts);
      starts.resize(std::min(starts.size(), is_small ? 1 : kStartsPerVectorAxis));
      for (Candidate& candidate : starts) {
        for (const Guess& guess : is_small ? std::vector<Guess>{} : other_guesses(candidate.plan.tiling))
          keep_better(candidate, start(candidate.plan.tiling, guess));
        flip_switches(candidate);
        stream_rows(candidate);
        candidates.push_back(std::move(candidate));
      }
    }
    sort_by_score(candidates);
    STEPPE_INVARIANT(!candidates.empty());
    const int trials = static_cast<int>(std::min<double>(
        candidates[0].cost.cycles * std::max(1, candidates[0].cost.threads / 2) * problem_.runs / kCyclesPerTrial,
        kMaxTrials));
    for (size_t i = 0; i < std::min(finalists, candidates.size()); ++i) {
      if (i == 0 || candidates[i].cost.score < 2 * candidates[0].cost.score)
        refine(candidates[i], trials_ + (trials / int{kFinalists}));
    }
    sort_by_score(candidates);
    for (size_t i = 0; i < std::min(finalists / 2, candidates.size()) && !is_small; ++i) unroll(candidates[i]);
    sort_by_score(candidates);
    return candidates;
  }

  // With nothing counted as an improvement, each move starts from the same plan.
  std::vector<Candidate> neighbours(const Plan& plan) {
    Candidate origin{plan, {.score = 0}};
    std::vector<Candidate> tried;
    tried_ = &tried;
    refine(origin, std::numeric_limits<int>::max());
    start(plan.tiling, {});
    for (const Guess& guess : other_guesses(plan.tiling)) start(plan.tiling, guess);
    stream_rows(origin);
    unroll(origin);
    tried_ = nullptr;
    sort_by_score(tried);
    return tried;
  }

  Candidate random(uint64_t seed) {
    std::mt19937_64 engine(seed);
    const auto below = [&](auto count) { return static_cast<int>(engine() % static_cast<uint64_t>(count)); };
    std::vector<Tiling> tilings;
    if (!shape_.uses_matrices()) tilings = general_tilings(shape_, problem_.target);
    for (const auto& group : groups_) {
      for (const RatedTiling& tile : group) tilings.push_back(tile.tiling);
    }
    for (int attempt = 0; attempt < 200; ++attempt) {
      Plan plan{.tiling = tilings[below(tilings.size())], .loop_lead = below(3) - 1, .task_lead = below(3) - 1};
      plan.tiling.splits_borders = below(2) == 0;
      plan.tiling.prefetches = below(2) == 0;
      for (int axis = 0; axis < shape_.axis_count(); ++axis) {
        const bool is_whole = below(2) == 0 || contains(shape_.uncut_axes(), axis);
        plan.blocks.push_back(is_whole ? 1 : 2 + below(4));
        if (shape_.is_reduction(axis) && below(3) == 0) plan.inner_reduction = axis;
      }
      for (bool& packs : plan.packs) packs = !problem_.operands.empty() && below(2) == 0;
      for (int i = 0; i < 2; ++i) plan.shares[i] = plan.packs[i] && below(3) == 0;
      plan.preloads = below(2) == 0;
      plan.is_staged = shape_.reductions > 0 && below(2) == 0;
      plan.parts = may_split_ && below(3) == 0 ? 2 + below(2) : 1;
      Candidate candidate = judge(plan);
      candidate.cost.threads = problem_.target.threads;
      if (candidate.cost.score < kInfinity) return candidate;
    }
    return rank()[0];
  }

 private:
  Candidate judge(Plan plan) {
    ++trials_;
    const std::optional<Layout> layout = lay_out(problem_, plan);
    const PlanCost cost = layout ? plan_cost(problem_, plan, *layout) : PlanCost{kInfinity, kInfinity};
    if (tried_ != nullptr) tried_->push_back({plan, cost});
    return {std::move(plan), cost};
  }

  static bool keep_better(Candidate& best, Candidate other) {
    if (other.cost.score >= best.cost.score * 0.999) return false;
    best = std::move(other);
    return true;
  }

  bool try_change(Candidate& best, const std::function<void(Plan&)>& change) {
    Plan plan = best.plan;
    change(plan);
    settle(plan);
    return keep_better(best, judge(std::move(plan)));
  }

  // Makes the sums' place fit the other choices.
  void settle(Plan& plan) const {
    bool has_steps = false;
    for (int axis = 0; axis < shape_.axis_count(); ++axis)
      has_steps = has_steps || (shape_.is_reduction(axis) && plan.blocks[axis] > 1);
    if (shape_.uses_matrices()) plan.packs[0] = plan.packs[1] = plan.is_staged = true;
    for (int i = 0; i < 2; ++i) plan.shares[i] = plan.shares[i] && plan.packs[i];
    plan.is_staged = plan.parts == 1 && (plan.is_staged || (has_steps && !problem_.stores_plain_sums));
  }

  std::vector<Guess> other_guesses(const Tiling& tiling) const {
    const int axis = tiling.vector_axis;
    const bool has_many_tiles = axis != kNoAxis && !contains(shape_.reduction_axes | shape_.uncut_axes(), axis) &&
                                shape_.sizes[axis] > 2 * tiling.tile[axis];
    std::vector<Guess> guesses;
    if (may_split_) guesses.push_back({.splits_reduction = true});
    for (int i = 0; i < std::ssize(problem_.operands); ++i) {
      guesses.push_back({.resident = i});
      if (has_many_tiles && !contains(problem_.operands[1 - i].axes, axis))
        guesses.push_back({.resident = i, .in_panels = true});
    }
    return guesses;
  }

  // A plan of that kind around the tile.
  Candidate start(const Tiling& tiling, const Guess& guess) {
    const auto& [splits_reduction, resident, in_panels, streams_in_place] = guess;
    Plan plan{.tiling = tiling,
              .loop_lead = resident                ? 1 - *resident
                           : shape_.reductions > 0 ? 0
                                                   : -1,
              .task_lead = resident.value_or(-1)};
    plan.tiling.splits_borders = true;
    const auto is_strided = [&](const NestAccess& access) {
      return tiling.vector_axis != kNoAxis && access.strides[tiling.vector_axis] != 0 &&
             access.strides[tiling.vector_axis] != 1;
    };
    int64_t longest = 1;
    const AxisSet tiled = tiled_axes(tiling.tile);
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      const int64_t trips = shape_.sizes[axis] / tiling.tile[axis];
      if (shape_.is_reduction(axis) && trips > std::exchange(longest, std::max(longest, trips)))
        plan.inner_reduction = axis;
    }
    for (size_t i = 0; i < problem_.operands.size(); ++i) {
      const Operand& operand = problem_.operands[i];
      plan.packs[i] = operand.axes != 0 &&
                      (!operand.is_plain_load || is_strided(operand.layout) || (operand.layout.guarded & tiled) != 0);
    }
    if (resident && problem_.operands[*resident].axes != 0) plan.packs[*resident] = true;
    if (streams_in_place) {
      plan.packs[1 - *resident] = false;
      plan.tiling.prefetches = true;
    }
    plan.is_staged = !problem_.operands.empty() && is_strided(shape_.accesses.back());
    const int threads = std::max(ideal_cycles_, cold_cycles_) < kSmallCycles ? 1 : problem_.target.threads;
    plan.parts = splits_reduction ? threads : 1;
    const AxisSet shared_axes = splits_reduction ? shape_.reduction_axes : ~shape_.reduction_axes;
    // Packed blocks can be larger than they look, so try smaller ones until they fit.
    for (double cache_share : {0.4, 0.1, 0.02, 0.0}) {
      BlockCutter cutter(problem_, tiling, resident);
      if (in_panels) cutter.cut_panels();
      plan.blocks = std::move(cutter).cut(shared_axes, threads == 1 ? 1 : 2 * threads,
                                          cache_share * (resident ? kResidentRoom : 1));
      settle(plan);
      Candidate candidate = judge(plan);
      if (candidate.cost.score < kInfinity || splits_reduction) return candidate;
    }
    if (shape_.uses_matrices())
      return judge({.tiling = plan.tiling, .blocks = shape_.sizes, .packs = plan.packs, .is_staged = true});
    return judge({.tiling = plan.tiling, .blocks = PerAxis(shape_.sizes.size(), 1)});
  }

  bool flip_switches(Candidate& best) {
    bool improved = false;
    const auto attempt = [&](const std::function<void(Plan&)>& change) {
      improved = try_change(best, change) || improved;
    };
    for (size_t i = 0; i < problem_.operands.size(); ++i) attempt([&](Plan& plan) { plan.packs[i] = !plan.packs[i]; });
    // Two threads would save no more than the second launch and the fetching cost.
    for (size_t i = 0; i < problem_.operands.size() && problem_.target.threads > 2; ++i) {
      if (best.plan.packs[i]) attempt([&](Plan& plan) { plan.shares[i] = !plan.shares[i]; });
    }
    if (shape_.reductions > 0) attempt([](Plan& plan) { plan.is_staged = !plan.is_staged; });
    if (!shape_.borders.empty()) attempt([](Plan& plan) { plan.tiling.splits_borders = !plan.tiling.splits_borders; });
    if (is_far(problem_.bytes, problem_.target))
      attempt([](Plan& plan) { plan.tiling.prefetches = !plan.tiling.prefetches; });
    const bool has_cold = std::ranges::any_of(shape_.accesses, &NestAccess::is_cold);
    if (!problem_.operands.empty() && (has_cold || problem_.bytes > static_cast<double>(problem_.target.l2_bytes))) {
      attempt([](Plan& plan) {
        plan.preloads = !plan.preloads;
        plan.tiling.prefetches = false;
      });
    }
    const int leads = shape_.reductions == 0 ? 0 : problem_.operands.empty() ? 1 : 2;
    for (int lead = -1; lead < leads; ++lead) {
      if (lead != best.plan.loop_lead) attempt([&](Plan& plan) { plan.loop_lead = lead; });
      if (lead != best.plan.task_lead) attempt([&](Plan& plan) { plan.task_lead = lead; });
    }
    for (int axis = 0; axis < shape_.axis_count(); ++axis) {
      if (!shape_.is_reduction(axis) || axis == best.plan.inner_reduction) continue;
      if (shape_.sizes[axis] > best.plan.tiling.tile[axis]) attempt([&](Plan& plan) { plan.inner_reduction = axis; });
    }
    return improved;
  }

  // Reads a far operand in place: in order and with masks, or a few long rows at a time. No single change leads there,
  // as each alone costs more.
  void stream_rows(Candidate& best) {
    const int along = best.plan.tiling.vector_axis;
    const int threads = problem_.target.threads;
    for (int i = 0; i < std::ssize(problem_.operands); ++i) {
      const Operand& operand = problem_.operands[i];
      if (operand.is_plain_load && operand.layout.guarded != 0 && is_far(operand.layout.tensor_bytes, problem_.target))
        keep_better(best, start(best.plan.tiling, {.resident = 1 - i, .streams_in_place = true}));
      const int rows = axis_of_streamed_rows(problem_, best.plan.tiling, i);
      if (rows == kNoAxis) continue;
      const auto attempt = [&](int parts, bool prefetches) {
        try_change(best, [&](Plan& plan) {
          plan.packs[i] = plan.preloads = plan.is_staged = false;
          plan.tiling.prefetches = prefetches;
          plan.parts = parts;
          plan.blocks[along] = threads / parts;
          plan.blocks[rows] = ceil_div(shape_.sizes[rows], kStreamedRows);
        });
      };
      for (bool prefetches : {false, true}) {
        attempt(1, prefetches);
        if (may_split_) attempt(threads, prefetches);
      }
    }
  }

  bool can_cut(const Plan& plan, int axis) const {
    return 2 * plan.blocks[axis] * plan.tiling.tile[axis] <= shape_.sizes[axis] * 3 / 2 + 1;
  }

  bool resize_blocks(Candidate& best, int last_trial) {
    bool improved = false;
    for (int axis = 0; axis < shape_.axis_count() && trials_ < last_trial; ++axis) {
      while (can_cut(best.plan, axis) && try_change(best, [&](Plan& plan) { plan.blocks[axis] *= 2; })) improved = true;
      while (best.plan.blocks[axis] > 1 && try_change(best, [&](Plan& plan) { plan.blocks[axis] /= 2; }))
        improved = true;
    }
    return improved;
  }

  // Doubles the blocks along one axis, and halves them along another. With `moves_threads` only between the reduction
  // and the outputs, and the parts follow: of many threads, some may share the one while others share the other.
  bool trade_blocks(Candidate& best, int last_trial, bool moves_threads) {
    bool improved = false;
    for (int cut = 0; cut < shape_.axis_count(); ++cut) {
      for (int joined = 0; joined < shape_.axis_count() && trials_ < last_trial; ++joined) {
        const bool adds_parts = shape_.is_reduction(cut);
        const auto trade = [&](Plan& plan) {
          plan.blocks[cut] *= 2;
          plan.blocks[joined] /= 2;
          if (moves_threads)
            plan.parts = std::clamp(adds_parts ? 2 * plan.parts : plan.parts / 2, 1, problem_.target.threads);
        };
        if (cut == joined || (moves_threads && shape_.is_reduction(joined) == adds_parts)) continue;
        while (can_cut(best.plan, cut) && best.plan.blocks[joined] > 1 && try_change(best, trade)) improved = true;
      }
    }
    return improved;
  }

  bool swap_tile(Candidate& best, int last_trial) {
    bool improved = false;
    for (const auto& group : groups_) {
      for (const RatedTiling& tile : group) {
        if (tile.tiling.vector_axis != best.plan.tiling.vector_axis || trials_ >= last_trial) continue;
        improved = try_change(best,
                              [&](Plan& plan) {
                                plan.tiling.tile = tile.tiling.tile;
                                plan.tiling.lanes = tile.tiling.lanes;
                              }) ||
                   improved;
      }
    }
    return improved;
  }

  // Several steps in one trip of the innermost loop share the work on its addresses.
  void unroll(Candidate& best) {
    constexpr int64_t kMostProducts = 48;
    constexpr int64_t kLeastTrips = 4;
    if (problem_.operands.empty() || shape_.uses_matrices() || !problem_.spilling_tiles.empty()) return;
    if (best.cost.waiting > best.cost.computing / 2) return;
    const Layout layout = *lay_out(problem_, best.plan);
    const int axis = layout.tiling.order.back();
    if (contains(shape_.varying_axes, axis) || axis == layout.tiling.vector_axis) return;
    const auto products = static_cast<int64_t>(volume(layout.tiling.tile)) / layout.tiling.lanes;
    for (int64_t steps = 2; steps * products <= kMostProducts; steps *= 2) {
      const int64_t tile = steps * layout.tiling.tile[axis];
      if (kLeastTrips * tile <= layout.sizes[axis])
        try_change(best, [&](Plan& plan) { plan.tiling.tile[axis] = tile; });
    }
  }

  // Changes one choice at a time while that helps.
  void refine(Candidate& best, int last_trial) {
    for (bool improved = true; improved && trials_ < last_trial;) {
      improved = resize_blocks(best, last_trial);
      improved = trade_blocks(best, last_trial, false) || improved;
      improved = (trials_ < last_trial && flip_switches(best)) || improved;
      improved = (may_split_ && problem_.target.threads > 2 && trade_blocks(best, last_trial, true)) || improved;
      improved = swap_tile(best, last_trial) || improved;
    }
  }

  const Problem& problem_;
  const NestShape& shape_;
  bool may_split_;
  TileGroups groups_;
  double ideal_cycles_ = kInfinity;
  double cold_cycles_ = 0;  // to fetch what is in no cache
  int trials_ = 0;
  std::vector<Candidate>* tried_ = nullptr;
};

}  // namespace

std::vector<Candidate> rank_plans(const Problem& problem) { return Search(problem).rank(); }

std::vector<Candidate> rank_plans_thoroughly(const Problem& problem) { return Search(problem).rank(4 * kFinalists); }

std::vector<Candidate> neighbours_of(const Problem& problem, const Plan& plan) {
  return Search(problem).neighbours(plan);
}

Candidate random_plan(const Problem& problem, uint64_t seed) { return Search(problem).random(seed); }

}  // namespace steppe::schedule::cpu
