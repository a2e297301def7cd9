// Lists and rates the plans of block_kernel.h.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/gpu/block_kernel.h"

namespace steppe::schedule::gpu {
namespace {

constexpr int kMostCopiedElements = 32;

struct Shape {
  std::array<int, 2> tile;
  std::array<int, 2> workers;
};

// Each is also tried with its sides swapped.
constexpr auto kShapes = std::to_array<Shape>({{{128, 128}, {16, 16}},
                                               {{128, 64}, {16, 16}},
                                               {{128, 64}, {16, 8}},
                                               {{64, 64}, {16, 16}},
                                               {{64, 64}, {8, 8}},
                                               {{128, 32}, {16, 8}},
                                               {{64, 32}, {16, 8}},
                                               {{32, 32}, {8, 8}},
                                               {{128, 16}, {32, 4}},
                                               {{64, 16}, {16, 4}},
                                               {{128, 8}, {32, 2}},
                                               {{32, 16}, {8, 8}},
                                               {{16, 16}, {8, 8}},
                                               {{8, 8}, {8, 4}}});
constexpr auto kTensorShapes = std::to_array<Shape>({{{128, 128}, {2, 4}},
                                                     {{128, 64}, {4, 2}},
                                                     {{128, 64}, {2, 2}},
                                                     {{64, 64}, {2, 2}},
                                                     {{128, 32}, {4, 1}},
                                                     {{64, 32}, {2, 2}},
                                                     {{32, 32}, {2, 2}},
                                                     {{128, 16}, {4, 1}},
                                                     {{64, 16}, {4, 1}},
                                                     {{16, 16}, {1, 2}},
                                                     {{128, 8}, {4, 1}}});

// What a thread and a block spend on copying a side's tile for one step.
struct CopyCost {
  double instructions = 0;
  double line_visits = 0;
  double cache_bytes = 0;
  double registers = 0;
};

class BlockSearch {
 public:
  BlockSearch(const Problem& problem, const Product& product, std::vector<Candidate>& candidates)
      : problem_(problem),
        compute_(problem.compute),
        product_(product),
        candidates_(candidates),
        store_(problem.accesses[0]) {
    for (int side : {0, 1}) {
      const auto root = std::span(product.factors).subspan(side, 1);
      loads_[side] = loads_for(compute_, problem.accesses, root);
      orders_[side] = order_by(compute_, loads_[side].empty() ? nullptr : loads_[side][0]);
      for (ir::ScalarId id : compute_.body.needed_by(root))
        producer_costs_[side] += instructions_for(problem, compute_.body[id]);
    }
    for (ir::ScalarId id : compute_.body.needed_by(compute_.store_roots())) {
      epilogue_cost_ +=
          instructions_for(problem, compute_.body[id]) + (compute_.body[id].kind == ir::Scalar::Kind::kLoad ? 2 : 0);
    }
  }

  void run() {
    BlockPlan plan{.product = product_, .batch = space_of(compute_, order_by(compute_, &store_), product_.batch_axes)};
    plan.sides[0] = space_of(compute_, orders_[0], product_.side_axes[0]);
    std::vector<int> longest_first = orders_[0];
    std::ranges::sort(longest_first, std::greater(),
                      [&](int axis) { return std::pair(compute_.axes[axis].typical(), axis); });
    for (const std::vector<int>& columns : distinct({order_by(compute_, &store_), orders_[1]}, product_.side_axes[1])) {
      plan.sides[1] = space_of(compute_, columns, product_.side_axes[1]);
      plan.stored_run = columns.empty() ? 1 : static_cast<int>(store_.widest[columns[0]]);
      for (const std::vector<int>& terms :
           distinct({orders_[0], orders_[1], longest_first}, compute_.reduction_axes())) {
        for (const int step : plan.uses_tensor_cores() ? std::vector{panel_, 2 * panel_} : std::vector{8, 16, 32}) {
          plan.step = step;
          try_paddings(plan, terms);
        }
      }
    }
  }

 private:
  static std::set<std::vector<int>> distinct(std::vector<std::vector<int>> orders, AxisSet axes) {
    for (std::vector<int>& order : orders) std::erase_if(order, [&](int axis) { return !contains(axes, axis); });
    return {orders.begin(), orders.end()};
  }

  // With the fastest axis padded to whole steps, all the terms of a step share their other indices.
  void try_paddings(BlockPlan& plan, const std::vector<int>& terms) {
    const bool in_words = plan.uses_tensor_cores();
    const Expr fastest = compute_.axes[terms[0]].end();
    std::optional<Expr> before;
    for (const int unit : {terms_, in_words ? 4 * terms_ : 1, plan.step}) {
      const Expr padded = ceil_quotient(fastest, unit) * unit;
      if (std::exchange(before, padded) == padded) continue;
      if (terms.size() > 1 && 2 * typical(padded) > 3 * typical(fastest) + 2) continue;
      plan.depth = {};
      for (int axis : terms) plan.depth.add({axis, axis == terms[0] ? padded : compute_.axes[axis].end(), 1});
      if (plan.step >= 2 * plan.depth.size() && plan.step > (in_words ? panel_ : 8)) continue;
      for (const Shape& shape : in_words ? std::span<const Shape>(kTensorShapes) : std::span<const Shape>(kShapes)) {
        try_shape(plan, shape);
        if (shape.tile[0] != shape.tile[1])
          try_shape(plan, {{shape.tile[1], shape.tile[0]}, {shape.workers[1], shape.workers[0]}});
      }
    }
  }

  void try_shape(BlockPlan plan, const Shape& shape) {
    const bool in_words = plan.uses_tensor_cores();
    if (in_words && shape.tile[0] < kernel::kTileRows * shape.workers[0]) return;
    for (int side : {0, 1}) {
      if (shape.tile[side] > 16 && shape.tile[side] >= (side == 0 && in_words ? 4 : 2) * plan.sides[side].size())
        return;
    }
    plan.tile = shape.tile;
    plan.workers = shape.workers;
    if (plan.stored_run > plan.tile[1] || (problem_.slice && plan.threads() != problem_.slice->threads)) return;
    std::array<CopyCost, 2> copies;
    for (int side : {0, 1}) {
      if (plan.tile[side] * plan.step > std::max(kMostCopiedElements, 16 * terms_) * plan.threads()) return;
      copies[side] = choose_staging(plan, side);
    }
    plan.parts = 1;
    const BlockLayout whole(plan);
    const auto blocks = static_cast<double>(typical(whole.blocks_in_part));
    for (int parts : part_counts(problem_, blocks, typical(whole.steps))) {
      plan.parts = parts;
      // Parts store their sums, which may be wider than the result.
      if (parts > 1) plan.stored_run = std::min(plan.stored_run, whole.vector_words);
      Demand demand = demand_of(plan, copies);
      demand.blocks = blocks * parts;
      if (demand.registers > problem_.target.thread_registers) return;
      if (auto candidate = rate(problem_, plan, demand)) candidates_.push_back(*std::move(candidate));
    }
  }

  CopyCost choose_staging(BlockPlan& plan, int side) const {
    const int vector = kVectorBytes * terms_ / size_of(product_.sum_type);
    const int across_axis = plan.sides[side].fastest_axis();
    const bool has_vectors = across_axis != kNoAxis && !loads_[side].empty();
    const auto across =
        static_cast<int>(has_vectors ? std::min<int64_t>(loads_[side][0]->widest[across_axis], vector) : 1);
    const auto deep = static_cast<int>(std::gcd(common_factor(plan.depth.digits()[0].exact), vector));
    const int least = terms_;
    std::optional<std::tuple<double, Staging, CopyCost>> best;
    for (const Staging& staging :
         {Staging{1, deep, true}, {1, least, true}, {1, deep, false}, {1, least, false}, {across, least, false}}) {
      if (staging.across > plan.tile[side]) continue;
      plan.stagings[side] = staging;
      plan.stagings[side].group = group_for(plan, side);
      const CopyCost cost = copy_cost(plan, side);
      const double cycles = (cost.instructions * plan.threads() / 128) + cost.line_visits;
      if (!best || cycles < std::get<0>(*best)) best = {cycles, plan.stagings[side], cost};
    }
    plan.stagings[side] = std::get<1>(*best);
    return std::get<2>(*best);
  }

  // As many as can be stored without meeting a bank twice.
  static int group_for(const BlockPlan& plan, int side) {
    const auto [across, deep, is_deep_first, group] = plan.stagings[side];
    const int across_runs = plan.tile[side] / across;
    const int deep_runs = plan.step / deep;
    int most = kRequestThreads;
    if (plan.uses_tensor_cores()) {
      most = is_deep_first ? kPanelWords * plan.product.terms_in_word() / deep : 8;
    } else if (is_deep_first && deep_runs > 8) {
      most = kTermsRoundBanks;
    }
    const int least = kRequestThreads / (is_deep_first ? across_runs : deep_runs);
    return std::min(std::max(most, least), is_deep_first ? deep_runs : across_runs);
  }

  CopyCost copy_cost(const BlockPlan& plan, int side) const {
    const auto [across, deep, is_deep_first, first_runs] = plan.stagings[side];
    const Space& space = plan.sides[side];
    const int across_axis = space.fastest_axis();
    const int deep_axis = plan.depth.fastest_axis();
    const double passes = BlockLayout::passes(plan, side);
    const double requests = passes * plan.threads() / kRequestThreads;

    // What the threads of one request cover, and what the block does.
    const int deep_lanes = is_deep_first ? first_runs : kRequestThreads / first_runs;
    PerAxis lanes(compute_.axes.size(), 1);
    PerAxis spacing = lanes;
    PerAxis block = lanes;
    space.cover(int64_t{kRequestThreads} / deep_lanes * across, lanes);
    plan.depth.cover(int64_t{deep_lanes} * deep, lanes);
    for (const auto& [axis, run] : {std::pair(across_axis, across), {deep_axis, deep}}) {
      if (axis == kNoAxis) continue;
      lanes[axis] = ceil_div(lanes[axis], run);
      spacing[axis] = run;
    }
    space.cover(plan.tile[side], block);
    plan.depth.cover(plan.step, block);

    const bool shares_indices = plan.depth.digits()[0].count % plan.step == 0;
    const auto digits = static_cast<double>(plan.depth.digits().size() - 1);
    const double elements = passes * across * deep;
    CopyCost cost{.instructions = (kInstructionsPerDigit * digits * (shares_indices ? 1 : passes)) +
                                  (elements * producer_costs_[side]),
                  .registers = 2 * passes};
    for (const ThreadAccess* load : loads_[side]) {
      const auto along = [&](int axis, int run) {
        return axis == kNoAxis || !contains(load->axes, axis)
                   ? 1
                   : run / static_cast<double>(std::gcd(load->widest[axis], run));
      };
      const double loads = along(across_axis, across) * along(deep_axis, deep);
      const double tests = (load->margins + std::ssize(product_.domains[side].margins())) *
                           (contains(load->guarded, deep_axis) ? deep : 1);
      cost.instructions += passes * ((loads * (2 + (kInstructionsPerDigit * load->divisions))) + tests);
      cost.line_visits += requests * loads * load->pieces(lanes, kCacheLineBytes, spacing);
      // Half of a sector that a step leaves unused is taken to be still in the core's cache at the next.
      if (!load->is_shared) {
        cost.cache_bytes +=
            ((kSectorBytes * load->pieces(block, kSectorBytes)) + (load->bytes * load->pieces(block, load->bytes))) / 2;
      }
      if (load->axes == loads_[side][0]->axes) cost.registers += std::max(passes * loads, elements * load->bytes / 4);
    }
    const double stores = plan.uses_tensor_cores() ? across : deep;
    const double stored_bytes = plan.uses_tensor_cores() ? 4 * deep / terms_ : across * size_of(product_.sum_type);
    cost.instructions += passes * stores;
    cost.line_visits += requests * stores * std::max(1.0, stored_bytes * kRequestThreads / kCacheLineBytes);
    return cost;
  }

  Demand demand_of(const BlockPlan& plan, const std::array<CopyCost, 2>& copies) const {
    const BlockLayout layout(plan);
    const auto [rows, columns] = layout.in_thread;
    const double requests = static_cast<double>(plan.threads()) / kRequestThreads;
    const double words = layout.word_bytes / 4.0;
    Demand demand{.threads = plan.threads(), .shared_bytes = layout.words * layout.word_bytes, .parts = plan.parts};
    double registers = 24 + (rows * columns * words);
    // First for one step.
    if (plan.uses_tensor_cores()) {
      const double loads = (rows + (columns / 2.0)) * plan.step / panel_;
      demand.instructions = loads + (rows * columns * static_cast<double>(plan.step) / panel_);
      demand.line_visits = requests * loads * 4;
      demand.tile_cycles = plan.tile[0] * plan.tile[1] * plan.step / (problem_.target.tile_rate * terms_ / 2);
      registers += (4 * rows) + (2 * columns);
    } else {
      const int loads = (rows / layout.fragment[0]) + (columns / layout.fragment[1]);
      demand.instructions =
          plan.step * (loads + (rows * columns * multiply_add_cost(problem_.target, product_.sum_type)));
      demand.line_visits = requests * plan.step * std::max<double>(loads, (rows + columns) * words / 2);
      registers += 1.5 * (rows + columns) * words;
    }
    const auto steps = static_cast<double>(typical(layout.steps_in_part));
    demand.instructions = (demand.instructions + 10) * steps;
    demand.line_visits *= steps;
    demand.tile_cycles *= steps;
    for (const CopyCost& copy : copies) {
      demand.instructions += copy.instructions * (steps + (steps > 1 ? 1 : 0));
      demand.line_visits += copy.line_visits * steps;
      demand.cache_bytes += copy.cache_bytes * steps;
      registers += copy.registers;
    }
    demand.registers = static_cast<int>(registers);

    PerAxis lanes(compute_.axes.size(), 1);
    const int across = std::min(kRequestThreads * plan.stored_run, plan.tile[1]);
    plan.sides[1].cover(across, lanes);
    plan.sides[0].cover(kRequestThreads * plan.stored_run / across, lanes);
    const double runs = static_cast<double>(rows * columns) / plan.stored_run;
    const auto digits = static_cast<double>(plan.sides[0].digits().size() + plan.sides[1].digits().size());
    demand.instructions +=
        (rows * columns * (epilogue_cost_ + 1)) + ((runs + 4) * (4 + (kInstructionsPerDigit * digits)));
    demand.line_visits += requests * ((runs * store_.pieces(lanes, kCacheLineBytes)) + (2 * rows * columns * words));
    if (!store_.is_shared) demand.cache_bytes += requests * runs * kSectorBytes * store_.pieces(lanes, kSectorBytes);
    // A step's loads wait behind the one before, which hides part of their latency.
    demand.round_trips = 2 + (0.6 * steps);
    return demand;
  }

  const Problem& problem_;
  const ir::Compute& compute_;
  const Product& product_;
  std::vector<Candidate>& candidates_;
  const ThreadAccess& store_;
  std::array<std::vector<const ThreadAccess*>, 2> loads_;
  std::array<std::vector<int>, 2> orders_;
  std::array<double, 2> producer_costs_{};
  double epilogue_cost_ = 0;
  int terms_ = product_.terms_in_word();
  int panel_ = kPanelWords * terms_;
};

}  // namespace

std::optional<Product> product_of(const Problem& problem) {
  const std::vector<int>& stored = problem.accesses[0].by_stride;
  return product_of(problem.compute, stored.empty() ? kNoAxis : stored[0], problem.target.dots);
}

void add_block_candidates(const Problem& problem, const Product& product, std::vector<Candidate>& candidates) {
  BlockSearch(problem, product, candidates).run();
}

}  // namespace steppe::schedule::gpu
