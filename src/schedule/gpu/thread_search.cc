// Lists and rates the plans of thread_kernel.h.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "schedule/gpu/thread_kernel.h"

namespace steppe::schedule::gpu {
namespace {

constexpr int64_t kMostOutputs = 32;
constexpr double kMostTileInstructions = 2500;
constexpr int64_t kMostUnrolledTaps = 7;

// The terms of one trip, or the stores.
struct Phase {
  std::vector<const ThreadAccess*> accesses;
  std::vector<std::pair<AxisSet, double>> arithmetic;
};

// What a phase takes of one thread.
struct TileWork {
  double instructions = 0;
  double live_words = 0;
  std::vector<double> requests;  // for each access
};

class ThreadSearch {
 public:
  ThreadSearch(const Problem& problem, std::vector<Candidate>& candidates)
      : problem_(problem),
        compute_(problem.compute),
        candidates_(candidates),
        terms_(phase_of(compute_.term_roots())),
        stores_(phase_of(compute_.store_roots())) {
    for (size_t i = 0; i < compute_.stores.size(); ++i) stores_.accesses.push_back(&problem.accesses[i]);
    if (const std::vector<ir::ScalarId> factors = compute_.factors(); !factors.empty()) {
      terms_ = phase_of(factors);
      terms_.arithmetic.emplace_back(~AxisSet{0}, multiply_add_cost(problem.target, compute_.body[factors[0]].type));
    } else {
      terms_.arithmetic.emplace_back(~AxisSet{0}, static_cast<double>(compute_.reductions.size()));
    }
    terms_.arithmetic.emplace_back(compute_.domain.axes(), 2.0 * static_cast<double>(compute_.domain.margins().size()));
    parallel_axes_ = compute_.output_axes() & ~compute_.sequential_axes();
    tiled_axes_ = ~compute_.sequential_axes();
    // A thread makes all the updates of its tile or none.
    for (const ir::Store& store : compute_.stores) {
      for (const auto& [dimension, shift] : store.shifts) tiled_axes_ &= ~compute_.body[shift].axes;
      if (store.predicate) tiled_axes_ &= ~compute_.body[*store.predicate].axes;
    }
  }

  void run() {
    const std::vector<const ThreadAccess*> loads = loads_for(compute_, problem_.accesses, compute_.roots());
    const ThreadAccess* largest = loads.empty() ? problem_.accesses.data() : loads[0];
    ThreadPlan plan{.reduction_order = order_by(compute_, compute_.is_ordered() ? nullptr : largest)};
    std::set<std::vector<int>> orders;
    for (const ThreadAccess* leader : {problem_.accesses.data(), largest}) {
      std::vector<int> order = order_by(compute_, leader);
      std::erase_if(order, [&](int axis) { return !contains(parallel_axes_, axis); });
      orders.insert(std::move(order));
    }
    for (const std::vector<int>& order : orders) {
      plan.output_order = order;
      for (const PerAxis& tile : tiles_for(plan, *largest)) {
        plan.tile = tile;
        term_work_ = work_of(terms_, tile, ~AxisSet{0});
        store_work_ = work_of(stores_, tile, compute_.output_axes());
        const double instructions = term_work_.instructions + store_work_.instructions;
        if (volume(tile) == 1 || instructions <= kMostTileInstructions) try_sharing(plan);
      }
    }
  }

 private:
  Phase phase_of(const std::vector<ir::ScalarId>& roots) const {
    Phase phase{loads_for(compute_, problem_.accesses, roots)};
    std::map<AxisSet, double> by_axes;
    for (ir::ScalarId id : compute_.body.needed_by(roots))
      by_axes[compute_.body[id].axes] += instructions_for(problem_, compute_.body[id]);
    phase.arithmetic.assign(by_axes.begin(), by_axes.end());
    return phase;
  }

  int64_t extent_of(int axis) const { return compute_.axes[axis].typical(); }

  // Whether its values serve several points along the axis, so that a tile saves loads.
  bool has_reuse(int axis) const {
    return std::ranges::any_of(terms_.accesses, [&](const ThreadAccess* access) {
      const auto slides_with = [&](int other) {
        return other != axis && access->strides[other] == access->strides[axis];
      };
      return access->axes != 0 &&
             (!contains(access->axes, axis) || std::ranges::any_of(access->by_stride, slides_with));
    });
  }

  std::set<PerAxis> tiles_for(const ThreadPlan& plan, const ThreadAccess& largest) const {
    std::set<PerAxis> tiles{PerAxis(compute_.axes.size(), 1)};
    // Adds to each tile so far one of these axes, at one of these sizes.
    const auto vary = [&](const std::vector<int>& axes, std::initializer_list<int64_t> sizes) {
      for (const PerAxis& base : std::set(tiles)) {
        for (int axis : axes) {
          for (int64_t size : sizes) {
            const bool is_useful = size < 2 * extent_of(axis) && size > 1 && base[axis] == 1;
            if (!is_useful || !contains(tiled_axes_, axis)) continue;
            PerAxis tile = base;
            tile[axis] = size;
            if (points(tile, compute_.output_axes()) <= kMostOutputs) tiles.insert(std::move(tile));
          }
        }
      }
    };
    int64_t vector = 2;
    for (const ThreadAccess& access : problem_.accesses)
      vector = std::max<int64_t>(vector, std::min(8, kVectorBytes / access.bytes));
    if (!plan.output_order.empty()) vary({plan.output_order[0]}, {vector / 2, vector});
    const std::vector<Space::Digit> reduction =
        space_of(compute_, plan.reduction_order, compute_.reduction_axes()).digits();
    if (!reduction.empty()) {
      const int fastest = reduction[0].axis;
      vary({fastest}, {extent_of(fastest) <= kMostUnrolledTaps ? extent_of(fastest) : vector});
    }
    std::vector<int> others;
    for (int axis : plan.output_order) {
      const bool is_transposed = !largest.by_stride.empty() && largest.by_stride[0] == axis;
      if (axis != plan.output_order[0] && (has_reuse(axis) || is_transposed) && others.size() < 4)
        others.push_back(axis);
    }
    vary(others, {4, 8});
    return tiles;
  }

  static int64_t points(const PerAxis& tile, AxisSet axes) {
    int64_t count = 1;
    for (int axis = 0; axis < std::ssize(tile); ++axis) count *= contains(axes, axis) ? tile[axis] : 1;
    return count;
  }

  TileWork work_of(const Phase& phase, PerAxis tile, AxisSet axes) const {
    for (int axis = 0; axis < compute_.axis_count(); ++axis) tile[axis] = contains(axes, axis) ? tile[axis] : 1;
    TileWork work;
    for (const auto& [varying, cost] : phase.arithmetic)
      work.instructions += cost * static_cast<double>(points(tile, varying));
    for (const ThreadAccess* access : phase.accesses) {
      int64_t width = 1;
      for (int axis : access->by_stride) width = std::max(width, std::gcd(access->widest[axis], tile[axis]));
      const double elements =
          std::min(access->pieces(tile, access->bytes), static_cast<double>(points(tile, access->axes)));
      const double requests = elements / static_cast<double>(width);
      const double tests = access->margins * std::min(requests, static_cast<double>(points(tile, access->guarded)));
      work.instructions += 2 + (requests * (1 + (kInstructionsPerDigit * access->divisions))) + tests;
      work.live_words += elements * std::max(1.0, access->bytes / 4.0);
      work.requests.push_back(requests);
    }
    return work;
  }

  void try_sharing(ThreadPlan plan) {
    const Space reduction = space_of(compute_, plan.reduction_order, compute_.reduction_axes(), plan.tile);
    const bool may_share = !compute_.reductions.empty() && !compute_.is_ordered() && compute_.sequential_axes() == 0;
    const int64_t tiles = space_of(compute_, plan.output_order, parallel_axes_, plan.tile).size();
    plan.owners = owners_for(tiles);
    const int most = problem_.slice ? problem_.slice->threads : problem_.target.block_threads;
    for (const auto& [sharers, adjacent] :
         {std::pair(1, false), {4, true}, {16, true}, {32, true}, {most, true}, {4, false}, {8, false}, {32, false}}) {
      if (sharers > 1 && (!may_share || sharers >= 2 * reduction.size() || sharers > most)) continue;
      if (sharers > 1 && points(plan.tile, compute_.output_axes()) * problem_.sum_bytes > 128) continue;
      plan.sharers = sharers;
      plan.sharers_are_adjacent = adjacent;
      const double threads = static_cast<double>(tiles * plan.owners) * sharers;
      const int least = std::max(adjacent ? sharers : 8 * sharers, std::min(most, threads > 32 ? 64 : 32));
      if (least > most) continue;
      plan.threads = most;
      while (!problem_.slice && plan.threads > least && threads < 2.0 * problem_.target.cores * plan.threads)
        plan.threads /= 2;
      const int64_t steps = may_share ? ceil_div(reduction.size(), sharers) : 1;
      for (int parts : part_counts(problem_, std::ceil(threads / plan.threads), steps)) {
        plan.parts = parts;
        plan.shared_digits = digits_to_share(reduction, int64_t{sharers} * parts);
        add(plan);
      }
    }
  }

  // As many as keep the device busy, if the updates are so many that going through them is the lesser cost.
  int owners_for(int64_t tiles) const {
    constexpr double kUpdatesPerOwner = 4;
    constexpr double kThreadsOnCore = 256;
    const double useful = compute_.volume(compute_.sequential_axes()) / kUpdatesPerOwner;
    const double wanted =
        std::min(useful, kThreadsOnCore * (problem_.slice ? 1 : problem_.target.cores) / static_cast<double>(tiles));
    return wanted < 2 || compute_.stores[0].is_plain()
               ? 1
               : static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
  }

  // The fewest that leave few of the workers idle.
  static int digits_to_share(const Space& reduction, int64_t workers) {
    constexpr double kLeastUse = 0.9;
    int count = 0;
    for (int64_t size = 1; count < std::ssize(reduction.digits()); size *= reduction.digits()[count++].count) {
      if (static_cast<double>(size) >= kLeastUse * static_cast<double>(round_up(size, workers))) break;
    }
    return count;
  }

  void add(const ThreadPlan& plan) {
    const ThreadLayout layout(compute_, plan, problem_.target.subgroup);
    const auto outputs = static_cast<double>(points(plan.tile, compute_.output_axes()));
    const double trips =
        compute_.reductions.empty() ? 0 : static_cast<double>(typical(layout.trips) * layout.inner.size());
    const double updates = compute_.volume(compute_.sequential_axes());
    Demand demand{.blocks = static_cast<double>(typical(layout.blocks_in_part)) * plan.parts,
                  .threads = plan.threads,
                  .parts = plan.parts};

    // What the threads of one request cover, and what a block does.
    PerAxis lanes(compute_.axes.size(), 1);
    const int along_sum = plan.sharers_are_adjacent ? std::min(plan.sharers, kRequestThreads)
                                                    : std::max(1, kRequestThreads / layout.tiles_in_block);
    layout.outputs.cover(kRequestThreads / along_sum, lanes, false);
    layout.shared.cover(along_sum, lanes, false);
    PerAxis block = plan.tile;
    layout.outputs.cover(layout.tiles_in_block, block);
    layout.shared.cover(typical(layout.trips) * plan.sharers, block);
    layout.inner.cover(layout.inner.size(), block);
    const auto add_memory = [&](const Phase& phase, const TileWork& work, double repeats) {
      for (size_t i = 0; i < phase.accesses.size(); ++i) {
        const ThreadAccess& access = *phase.accesses[i];
        const double requests =
            repeats * work.requests[i] * std::ceil(static_cast<double>(plan.threads) / kRequestThreads);
        demand.line_visits += requests * access.pieces(lanes, kCacheLineBytes, plan.tile);
        // The core's cache merges loads, but no stores.
        const double sectors =
            access.load ? access.pieces(block, kSectorBytes) : requests * access.pieces(lanes, kSectorBytes, plan.tile);
        if (!access.is_shared) demand.cache_bytes += kSectorBytes * sectors;
      }
    };
    const double stores = compute_.is_scan() ? trips : updates / plan.owners;
    add_memory(terms_, term_work_, trips);
    add_memory(stores_, store_work_, stores);

    const auto digits = [](const Space& space) {
      return kInstructionsPerDigit * static_cast<double>(space.digits().size());
    };
    const int groups = plan.sharers / layout.exchangers;
    const double words = outputs * std::max(1.0, problem_.sum_bytes / 4.0);
    const double sharing = words * 2 * (std::log2(layout.exchangers) + (groups - 1));
    demand.instructions =
        digits(layout.outputs) + (static_cast<double>(typical(layout.trips)) * digits(layout.shared)) +
        (trips * (term_work_.instructions + 2)) + sharing + (stores * store_work_.instructions) + (8 * updates);
    demand.round_trips =
        (trips / static_cast<double>(layout.unrolled)) + (updates / plan.owners) + (groups > 1 ? 0.3 : 0);
    constexpr double kMostLiveWords = 64;
    const double live = std::max(term_work_.live_words * static_cast<double>(layout.unrolled), store_work_.live_words);
    demand.registers =
        static_cast<int>(16 + (compute_.reductions.empty() ? 0 : words) + std::min(live, kMostLiveWords));
    demand.shared_bytes =
        groups == 1 ? 0 : static_cast<int>(outputs) * problem_.sum_bytes * groups * layout.tiles_in_block;
    if (layout.exchangers > 1 && !problem_.target.has_subgroup_ops) {
      demand.shared_bytes += 4 * plan.threads * static_cast<int>(words);
    }
    if (auto candidate = rate(problem_, plan, demand)) candidates_.push_back(*std::move(candidate));
  }

  const Problem& problem_;
  const ir::Compute& compute_;
  std::vector<Candidate>& candidates_;
  Phase terms_;
  Phase stores_;
  AxisSet parallel_axes_ = 0;
  AxisSet tiled_axes_ = 0;
  TileWork term_work_;  // these two of the tile at hand
  TileWork store_work_;
};

}  // namespace

void add_thread_candidates(const Problem& problem, std::vector<Candidate>& candidates) {
  ThreadSearch(problem, candidates).run();
}

}  // namespace steppe::schedule::gpu
