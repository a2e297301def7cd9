#include "schedule/grouping/sweeps/sweep.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "schedule/analysis/rewrite.h"
#include "schedule/grouping/sweeps/place.h"
#include "schedule/grouping/sweeps/tile_bounds.h"
#include "schedule/grouping/sweeps/tile_grid.h"

namespace steppe::schedule {
namespace {

using index::axis_bit;
using index::contains;
using ir::AxisSet;
using ir::Compute;
using ir::Expr;
using ir::ScalarId;
using ir::TensorId;
using Member = ProductChain::Member;
using enum ScalarOp;

constexpr int kCopiedCost = 4;

AxisSet summed_by(const ProductChain& chain, const SweepPlan& plan) {
  AxisSet axes = 0;
  for (const Fold& fold : plan.folds) axes |= chain.sinks[fold.sink].summed;
  return axes;
}

// An odd number of cache lines of floats, so that the rows of a tile spread over all sets.
Expr pitch_for(const Expr& size) { return quotient(size + 15, 32) * 32 + 16; }

// A tile lies with its rows innermost. Reductions along the columns then need no shuffles, and no operand is packed for
// each tile.
class SweepWriter {
 public:
  SweepWriter(ir::Graph& graph, const ProductChain& chain, const SweepPlan& plan, const Machine& machine, int64_t side)
      : graph_(graph),
        chain_(chain),
        whole_(chain.whole),
        plan_(plan),
        dots_(machine.dots),
        skips_tiles_(machine.skips_tiles),
        grid_(tile_grid(chain, summed_by(chain, plan), side, machine.threads)),
        tiles_(written_.sweep.tiles) {
    on_gpu_ = machine.launch_cycles > 0;
    for (const Fold& fold : plan.folds) {
      if (fold.online) exponentials_.insert(fold.online->exponential);
    }
    for (const GridAxis& axis : grid_.launch.grid) tiles_.grid.push_back(axis.count);
    tiles_.cuts = grid_.cuts;
    if (std::ranges::all_of(plan.folds, [&](const Fold& fold) { return chain.is_by_row(chain.sinks[fold.sink]); })) {
      const AxisSet rows = chain.outer_axes() | axis_bit(chain.rows);
      written_.sweep.rows = {&chain, grid_.sizes[chain.rows], place_among(rows, whole_.variables()).count()};
    }
  }

  WrittenSweep run() && {
    for (const Fold& fold : plan_.folds) add_sums(fold);
    if (skips_tiles_) add_gate();
    gather_factors();
    add_maps();
    if (!exponentials_.empty()) add_exponentials();
    for (size_t i = 0; i < plan_.folds.size(); ++i) {
      if (exponentials_.empty() || i != plan_.maximum) add_fold(i);
    }
    for (const Fold& fold : plan_.folds) {
      if (!written_.finishes.contains(fold.sink)) add_finish(fold.sink);
    }
    tiles_.launch = grid_.launch;
    return std::move(written_);
  }

 private:
  // A compute under construction, with the chain's axes in terms of its own.
  struct Stage {
    Compute compute;
    std::vector<Expr> axes;
    std::vector<Expr> within;  // the tile
  };

  ElementType type_of(ScalarId id) const { return whole_.body[id].type; }
  bool has_dot_for(ElementType operand, ElementType sum) const {
    return (dots_ & kernel::dots_of(operand, operand) &
            kernel::dots_where([&](const auto& row) { return row.sum == sum; })) != 0;
  }
  // A narrow float is widened once, and not in each of its uses.
  ElementType tile_type(ScalarId id) const {
    const ElementType type = type_of(id);
    return is_narrow_float(type) && !has_dot_for(type, ElementType::kFloat32) ? ElementType::kFloat32 : type;
  }

  Expr part() const { return block_symbol(kPartSlot, {0, grid_.launch.parts - 1}); }

  Stage stage_of(const Member& member, AxisSet axes, AxisSet summed) const {
    Stage stage{{.allows_tf32 = member.allows_tf32, .sources = member.sources},
                grid_.origins,
                std::vector<Expr>(whole_.axes.size())};
    stage.axes.resize(whole_.axes.size());
    for (int axis = 0; axis < whole_.axis_count(); ++axis) {
      if (!contains(axes, axis)) continue;
      const Expr size = axis < chain_.shared_axes ? grid_.sizes[axis] : whole_.axes[axis].extent;
      stage.axes[axis] += stage.within[axis] = stage.compute.add_axis(ir::Axis::of(size, contains(summed, axis)));
    }
    return stage;
  }

  // It loads the values that earlier stages left in the tile.
  ir::BodyCopier copier_for(Stage& stage) const {
    ir::BodyCopier copy(whole_.body, stage.compute.body, stage.axes);
    copy.replace_with([this, &stage](ScalarId id) -> std::optional<ScalarId> {
      if (gathered_.contains(id)) {
        return stage.compute.body.load(gathered_.at(id), type_of(id),
                                       place_among(whole_.body[id].axes, stage.axes).indices);
      }
      const ir::Scalar& scalar = whole_.body[id];
      const bool widens =
          scalar.is(kConvert) && in_tile_.contains(scalar.operands[0]) && tile_type(scalar.operands[0]) == scalar.type;
      const ScalarId held = widens ? scalar.operands[0] : id;
      if (!in_tile_.contains(held)) return std::nullopt;
      ir::Body& body = stage.compute.body;
      return body.convert(body.load(in_tile_.at(held), tile_type(held), {place_in_tile(stage)}), scalar.type);
    });
    return copy;
  }

  int64_t most_along(int axis) const { return grid_.sizes[axis].range().high; }
  Expr place_in_tile(const Stage& stage) const {
    return stage.within[chain_.columns] * pitch_for(most_along(chain_.rows)) + stage.within[chain_.rows];
  }

  TensorId store_in_scratch(Stage& stage, ScalarId value, const Expr& place) {
    const ElementType type = stage.compute.body[value].type;
    const TensorId tensor = tiles_.private_tensors.emplace_back(graph_.add_flat_tensor(type, place.range().high + 1));
    stage.compute.stores.push_back({tensor, {place}, {}, value});
    return tensor;
  }

  // `factors` are the chain's, if it is a product.
  void add_stage(const Stage& stage, std::vector<ir::Type> results, std::span<const ScalarId> factors = {}) {
    Summary& summary = written_.sweep.summaries.emplace_back(summary_of(graph_, stage.compute));
    const double tile = static_cast<double>(typical(grid_.sizes[chain_.rows] * grid_.sizes[chain_.columns]));
    summary.operations *= whole_.volume(chain_.shared()) / tile;
    summary.results = std::move(results);
    summary.points = 1;
    for (int axis = 0; axis < chain_.shared_axes; ++axis) summary.points = summary.points * whole_.axes[axis].end();
    tiles_.computes.push_back(stage.compute);
    tiles_.paces.push_back(SlicedChain::Pace::kTile);

    std::array<uint64_t, 2>& moved_by = tiles_.factor_axes.emplace_back();
    for (size_t i = 0; i < 2; ++i) {
      for (int axis = 0; axis < chain_.shared_axes; ++axis) {
        if (factors.empty() || contains(whole_.body[factors[i]].axes, axis)) moved_by[i] |= axis_bit(grid_.slots[axis]);
      }
    }
  }

  std::span<const ScalarId> factors_of(ScalarId term) const {
    return whole_.body[term].is(kMultiply) ? std::span(whole_.body[term].operands) : std::span<const ScalarId>();
  }

  // In a tensor over some axes.
  Place place_among(AxisSet kept, const std::vector<Expr>& axes, Place place = {}) const {
    for (const AxisSet group : {chain_.outer_axes(), ~chain_.outer_axes()}) {
      for (int axis = 0; axis < whole_.axis_count(); ++axis) {
        if (contains(group & kept, axis)) place.add(axes[axis], whole_.axes[axis].end());
      }
    }
    return place;
  }

  AxisSet kept_by(const Member& sink) const { return (chain_.shared() | sink.own_axes) & ~sink.summed; }

  Place place_of_sum(const Member& sink, const std::vector<Expr>& axes, const Expr& part) const {
    Place parts;
    if (grid_.is_shared(sink.summed, chain_)) parts.add(part, grid_.launch.parts);
    return place_among(kept_by(sink), axes, parts);
  }

  // A compute over whole axes, which runs before or after the sweep.
  Stage whole_stage(const Member& member, AxisSet axes) const {
    Stage stage{{.sources = member.sources}, std::vector<Expr>(whole_.axes.size())};
    for (int axis = 0; axis < whole_.axis_count(); ++axis) {
      if (contains(axes, axis)) stage.axes[axis] = stage.compute.add_axis(whole_.axes[axis]);
    }
    return stage;
  }

  // Every row of tiles reads the factors of the columns, so those are first worked out and put together.
  void gather_factors() {
    std::vector<ScalarId> terms;
    terms.reserve(plan_.folds.size());
    for (const Fold& fold : plan_.folds) terms.push_back(fold.term);
    for (ScalarId id : chain_.needed_by(terms)) {
      const ir::Scalar& scalar = whole_.body[id];
      if (scalar.kind == ir::Scalar::Kind::kReduced) terms.push_back(whole_.reductions[scalar.source].term);
    }
    for (ScalarId term : terms) {
      for (ScalarId factor : factors_of(term)) {
        // A dot instruction may take these as they are.
        if (const ir::Scalar& wide = whole_.body[factor];
            wide.is(kConvert) && has_dot_for(type_of(wide.operands[0]), wide.type))
          factor = wide.operands[0];
        const ir::Scalar& scalar = whole_.body[factor];
        if ((scalar.axes & chain_.sides()) != axis_bit(chain_.columns) || gathered_.contains(factor)) continue;
        // A GPU's blocks copy their tiles anyway.
        if (on_gpu_ && cost_of(whole_.body, std::span(&factor, 1)) <= kCopiedCost) continue;
        if (scalar.is_plain_load() &&
            stride_of(graph_.type_of(scalar.source).offset_of(scalar.indices), chain_.columns) ==
                stride_of(place_among(scalar.axes, whole_.variables()).offset(), chain_.columns))
          continue;
        Stage stage = whole_stage(chain_.maps[0], scalar.axes);
        const Place place = place_among(scalar.axes, stage.axes);
        const ScalarId value = ir::BodyCopier(whole_.body, stage.compute.body, stage.axes)(factor);
        stage.compute.stores.push_back(
            {gathered_[factor] = place.add_tensor(graph_, scalar.type), place.indices, {}, value});
        written_.before.push_back(std::move(stage.compute));
      }
    }
  }

  std::vector<Expr> place_of_sum(size_t fold, const Stage& stage) const {
    return place_of_sum(chain_.sinks[plan_.folds[fold].sink], stage.axes, part()).indices;
  }
  ScalarId load_sum(size_t fold, Stage& stage) const {
    return stage.compute.body.load(sums_[fold], type_of(plan_.folds[fold].term), place_of_sum(fold, stage));
  }
  ScalarOp combiner_of(const Fold& fold) const { return *whole_.reductions[fold.reduction].combiner; }

  // Whether the sink only stores this sum, as it lies, to memory that nothing else uses.
  bool sums_in_place(const Fold& fold) const {
    const Member& sink = chain_.sinks[fold.sink];
    const ir::Store& store = sink.stores[0];
    if (fold.online || sink.reductions.size() > 1 || sink.stores.size() > 1 || !store.is_plain() ||
        !store.guard.always())
      return false;
    const ir::Tensor& tensor = graph_.tensors[store.tensor];
    const Place place = place_of_sum(sink, whole_.variables(), 0);
    return whole_.body[store.value].kind == ir::Scalar::Kind::kReduced &&
           place.offset() == tensor.type.offset_of(store.indices) && place.count() == tensor.type.count() &&
           std::ranges::count(graph_.tensors, tensor.storage, &ir::Tensor::storage) == 1;
  }

  void add_sums(const Fold& fold) {
    const Member& sink = chain_.sinks[fold.sink];
    Stage clear = whole_stage(sink, {});
    Place place = place_of_sum(sink, whole_.variables(), 0);
    for (size_t i = 0; i < place.sizes.size(); ++i)
      place.indices[i] = clear.compute.add_axis(ir::Axis::of(place.sizes[i]));
    const ElementType type = type_of(fold.term);
    const TensorId tensor = sums_.emplace_back(place.add_tensor(graph_, type));
    // A GPU's block rather keeps the sums of its rows to itself.
    if (!(on_gpu_ && written_.sweep.rows) && sums_in_place(fold)) {
      graph_.tensors[tensor].storage = graph_.tensors[sink.stores[0].tensor].storage;
      written_.finishes[fold.sink] = std::nullopt;
    }
    clear.compute.stores.push_back(
        {tensor, place.indices, {}, clear.compute.body.constant(type, identity_bits(combiner_of(fold), type))});
    written_.before.push_back(std::move(clear.compute));
  }

  // A tile is left out if it can be shown to change no sum, which takes the data into account: a zero times an
  // infinity is no zero, and a row that is masked whole takes its weights from the masked scores.
  void add_gate() {
    Stage gate = stage_of(chain_.maps[0], axis_bit(chain_.rows), axis_bit(chain_.rows));
    ir::Body& body = gate.compute.body;
    TileBounds bounds(
        graph_, chain_,
        {gate.axes, grid_.sizes[chain_.columns], most_along(chain_.columns), on_gpu_ && written_.sweep.rows}, body);
    if (!std::ranges::all_of(plan_.folds,
                             [&](const Fold& fold) { return chain_.is_masked(fold.term, axis_bit(chain_.columns)); }))
      return;
    for (ScalarId exponential : exponentials_) {
      const std::optional<Bounds> x = bounds.of(plan_.folds[*plan_.maximum].term);
      if (!x) return;
      const ScalarId shift = shift_for(body, load_sum(*plan_.maximum, gate));
      const auto end = [&](ScalarId value) { return body.apply(kExp, {body.apply(kSubtract, {value, shift})}); };
      bounds.assume(exponential, Bounds{end(x->low), end(x->high)});
    }
    ScalarId is_idle = body.constant(ElementType::kBool, 1);
    for (size_t i = 0; i < plan_.folds.size(); ++i) {
      const std::optional<Bounds> term = bounds.of(plan_.folds[i].term);
      if (!term || (i != plan_.maximum && combiner_of(plan_.folds[i]) != kAdd)) return;
      const ScalarId zero = body.constant(type_of(plan_.folds[i].term), 0);
      const ScalarId changes_nothing =
          i == plan_.maximum
              ? body.apply(kLessEqual, {term->high, load_sum(i, gate)})
              : body.apply(kAnd, {body.apply(kEqual, {term->low, zero}), body.apply(kEqual, {term->high, zero})});
      is_idle = body.apply(kAnd, {is_idle, changes_nothing});
    }
    const ScalarId is_needed = body.convert(body.apply(kNot, {is_idle}), ElementType::kInt32);
    tiles_.gates = {store_in_scratch(gate, gate.compute.reduce(kMaximum, is_needed), 0)};
    add_stage(gate, {});
    std::ranges::move(bounds.take_tables(), std::back_inserter(written_.before));
  }

  // The maps run before the running maximum is known, so the folds work such a value out themselves.
  bool awaits_exponentials(ScalarId value) const {
    return std::ranges::any_of(chain_.needed_by(std::span(&value, 1)),
                               [&](ScalarId id) { return exponentials_.contains(id); });
  }

  // For each map, the values that later stages take from it: what it stored, and its products if they look past that.
  std::vector<std::set<ScalarId>> values_to_keep() const {
    std::vector<std::set<ScalarId>> kept(chain_.maps.size());
    std::map<ScalarId, size_t> makers;
    for (size_t i = 0; i < chain_.maps.size(); ++i) {
      for (const ir::Store& store : chain_.maps[i].stores) {
        if (chain_.is_large(store.value) && !awaits_exponentials(store.value)) makers.emplace(store.value, i);
      }
      for (ScalarId id = 0; id < whole_.body.size(); ++id) {
        const ir::Scalar& scalar = whole_.body[id];
        if (scalar.kind == ir::Scalar::Kind::kReduced &&
            std::ranges::count(chain_.maps[i].reductions, scalar.source) != 0)
          makers.emplace(id, i);
      }
    }
    std::vector<ScalarId> roots;
    roots.reserve(plan_.folds.size());
    for (const Fold& fold : plan_.folds) roots.push_back(fold.term);
    for (size_t reader = kept.size(); reader > 0; --reader) {
      std::set<ScalarId> boundary = exponentials_;
      for (const auto& [id, maker] : makers) {
        if (maker < reader) boundary.insert(id);
      }
      for (ScalarId id : chain_.needed_by(roots, boundary)) {
        if (boundary.contains(id) && !exponentials_.contains(id)) kept[makers.at(id)].insert(id);
      }
      roots.assign(kept[reader - 1].begin(), kept[reader - 1].end());
    }
    return kept;
  }

  void add_maps() {
    const std::vector<std::set<ScalarId>> kept = values_to_keep();
    for (size_t i = 0; i < kept.size(); ++i) {
      if (kept[i].empty()) continue;
      const Member& map = chain_.maps[i];
      Stage stage = stage_of(map, chain_.sides() | map.own_axes, map.own_axes);
      ir::BodyCopier copy = copier_for(stage);
      for (ScalarId id = 0; id < whole_.body.size(); ++id) {
        const ir::Scalar& scalar = whole_.body[id];
        if (scalar.kind != ir::Scalar::Kind::kReduced || std::ranges::count(map.reductions, scalar.source) == 0)
          continue;
        const ir::Reduction& product = whole_.reductions[scalar.source];
        copy.replace(id, stage.compute.reduce(*product.combiner, copy(product.term)));
      }
      std::map<ScalarId, TensorId> stored;
      for (ScalarId id : kept[i])
        stored[id] = store_in_scratch(stage, stage.compute.body.convert(copy(id), tile_type(id)), place_in_tile(stage));
      in_tile_.merge(stored);
      add_stage(stage, map.results,
                map.reductions.size() == 1 ? factors_of(whole_.reductions[map.reductions[0]].term)
                                           : std::span<const ScalarId>());
    }
  }

  void add_exponentials() {
    const Fold& fold = plan_.folds[*plan_.maximum];
    const Member& sink = chain_.sinks[fold.sink];
    Stage top = stage_of(sink, chain_.sides(), sink.summed);
    ir::Body& body = top.compute.body;
    const ScalarId before = load_sum(*plan_.maximum, top);
    const ScalarId after = body.apply(kMaximum, {before, top.compute.reduce(kMaximum, copier_for(top)(fold.term))});
    top.compute.stores.push_back({sums_[*plan_.maximum], place_of_sum(*plan_.maximum, top), {}, after});
    const TensorId shifts = store_in_scratch(top, shift_for(body, after), top.within[chain_.rows]);
    rescalings_ = store_in_scratch(top, rescaling(body, before, shift_for(body, after)), top.within[chain_.rows]);
    add_stage(top, sink.results);

    const Member& map = *std::ranges::find_if(chain_.maps, [&](const Member& candidate) {
      const std::vector<ScalarId> needed = chain_.needed_by(Compute{.stores = candidate.stores}.store_roots());
      return &candidate == &chain_.maps.back() || std::ranges::count(needed, *exponentials_.begin()) != 0;
    });
    Stage stage = stage_of(map, chain_.sides(), 0);
    ir::Body& each = stage.compute.body;
    const ElementType type = type_of(fold.term);
    const ScalarId shift = each.load(shifts, type, {stage.within[chain_.rows]});
    const ScalarId exponential = each.apply(kExp, {each.apply(kSubtract, {copier_for(stage)(fold.term), shift})});
    const ScalarId scaled = each.apply(kMultiply, {exponential, each.number(type, 1 / headroom_of(chain_))});
    const TensorId tensor = store_in_scratch(stage, each.convert(scaled, tile_type(fold.term)), place_in_tile(stage));
    for (ScalarId id : exponentials_) in_tile_[id] = tensor;
    add_stage(stage, map.results);
  }

  void add_fold(size_t number) {
    const Fold& fold = plan_.folds[number];
    const Member& sink = chain_.sinks[fold.sink];
    Stage stage = stage_of(sink, chain_.sides() | sink.own_axes, sink.summed);
    ir::Body& body = stage.compute.body;
    ScalarId before = load_sum(number, stage);
    if (fold.online)
      before = body.apply(kMultiply, {before, body.load(rescalings_, type_of(fold.term), {stage.within[chain_.rows]})});
    const ScalarId more = stage.compute.reduce(combiner_of(fold), copier_for(stage)(fold.term));
    stage.compute.stores.push_back(
        {sums_[number], place_of_sum(number, stage), {}, body.apply(combiner_of(fold), {before, more})});
    add_stage(stage, sink.results, factors_of(fold.term));
  }

  void add_finish(size_t number) {
    const Member& sink = chain_.sinks[number];
    Stage finish = whole_stage(sink, kept_by(sink));
    const bool is_shared = grid_.is_shared(sink.summed, chain_);
    const Expr part = finish.compute.add_axis(is_shared ? grid_.launch.parts : 1, true);
    ir::Body& body = finish.compute.body;
    std::map<int, ScalarId> totals;
    for (size_t i = 0; i < plan_.folds.size(); ++i) {
      const Fold& fold = plan_.folds[i];
      if (fold.sink != number) continue;
      ScalarId total = body.load(sums_[i], type_of(fold.term), place_of_sum(sink, finish.axes, part).indices);
      if (is_shared) total = finish.compute.reduce(combiner_of(fold), total);
      if (fold.online) total = body.apply(kMultiply, {total, scale_of(*fold.online, finish)});
      totals[fold.reduction] = total;
    }
    ir::BodyCopier copy(whole_.body, body, finish.axes);
    replace_sums(copy, whole_, [&](int i) { return totals.at(i); });
    copy_stores({.stores = sink.stores}, finish.compute, copy);
    written_.finishes[number] = std::move(finish.compute);
  }

  ScalarId scale_of(const OnlineTerm& online, Stage& finish) const {
    ir::Body& body = finish.compute.body;
    ir::BodyCopier copy(whole_.body, body, finish.axes);
    const ScalarId shift = copy(whole_.body[whole_.body[online.exponential].operands[0]].operands[1]);
    const ScalarId rest = rescaling(body, load_sum(*plan_.maximum, finish), shift);
    copy.replace(online.exponential, body.apply(kMultiply, {rest, body.number(body[rest].type, headroom_of(chain_))}));
    return copy(online.scale);
  }

  ir::Graph& graph_;
  const ProductChain& chain_;
  const Compute& whole_;
  const SweepPlan& plan_;
  kernel::DotSet dots_;
  bool skips_tiles_;
  bool on_gpu_ = false;
  TileGrid grid_;
  WrittenSweep written_;
  SlicedChain& tiles_;
  std::set<ScalarId> exponentials_;        // of the online terms
  std::vector<TensorId> sums_;             // by fold
  std::map<ScalarId, TensorId> in_tile_;   // the values that stages have left there
  std::map<ScalarId, TensorId> gathered_;  // the factors of the columns
  TensorId rescalings_ = 0;
};

}  // namespace

WrittenSweep write_sweep(ir::Graph& graph, const ProductChain& chain, const SweepPlan& plan, const Machine& machine,
                         int64_t side) {
  return SweepWriter(graph, chain, plan, machine, side).run();
}

}  // namespace steppe::schedule
