// out[y, x] = f(in[row(y), g(x)]) sees y only through the row that it picks. So f can be computed once for each row
// of the source, and the taps of a resize or a warp that differ in their rows alone share that work.
#include <algorithm>
#include <utility>

#include "ir/axis_sizes.h"
#include "ir/ranges.h"
#include "optimize/checked_rewrite.h"
#include "optimize/passes.h"
#include "optimize/table.h"

namespace steppe::optimize {
namespace {

using ir::AxisSet;
using ir::Compute;
using ir::Scalar;
using ir::ScalarId;
using Scalars = std::vector<ScalarId>;

constexpr double kMinVolume = 4096;
constexpr double kMinGain = 1.5;
// A load whose last index is data has to pick its lanes.
constexpr int kPickCost = 4;
constexpr int kStoreCost = 2;
constexpr size_t kMaxOperands = 256;
// A row's sum is formed before the row's weight meets it. So it is scaled down by this, and no value overflows in it
// as long as the weights within the row add up to no more. Rows' weights have the same limit, or they could magnify
// what underflowed. With larger weights the sum is taken as it stands.
constexpr double kHeadroom = 8;

bool is_float_op(const Scalar& scalar, ScalarOp op) { return scalar.is(op) && is_float(scalar.type); }

// The operands of a tree of one op, from left to right. It opens only the nodes that `may_open`.
Scalars leaves_of(const ir::Body& body, ScalarId root, ScalarOp op, const std::function<bool(ScalarId)>& may_open) {
  Scalars leaves{root};
  for (size_t i = 0; i < leaves.size() && leaves.size() < kMaxOperands;) {
    const Scalar& scalar = body[leaves[i]];
    if (is_float_op(scalar, op) && may_open(leaves[i])) {
      leaves[i] = scalar.operands[0];
      leaves.insert(leaves.begin() + static_cast<std::ptrdiff_t>(i) + 1, scalar.operands[1]);
    } else {
      ++i;
    }
  }
  return leaves;
}

ScalarId combine(ir::Body& body, ScalarOp op, const Scalars& operands) {
  ScalarId result = operands[0];
  for (ScalarId operand : std::span(operands).subspan(1)) result = body.apply(op, {result, operand});
  return result;
}

// How a scalar varies with one axis: not at all, only through the shift that picks its row, or in other ways.
struct Dependence {
  static constexpr ScalarId kNone = -1;
  static constexpr ScalarId kMixed = -2;

  ScalarId shift = kNone;
  int64_t rows = 0;

  bool has_row() const { return shift >= 0; }
  auto operator<=>(const Dependence&) const = default;
};

Dependence both(Dependence first, Dependence second) {
  if (first.shift == Dependence::kNone || first == second) return second;
  return second.shift == Dependence::kNone ? first : Dependence{Dependence::kMixed};
}

Dependence dependence_of_load(const ir::Graph& graph, const Compute& compute, const Scalar& load, AxisSet axis) {
  AxisSet direct = load.guard.axes();
  for (const ir::Expr& expr : load.indices) direct |= expr.axes();
  Dependence result{(direct & axis) != 0 || !load.guard.always() ? Dependence::kMixed : Dependence::kNone};
  for (const auto& [dimension, shift] : load.shifts()) {
    if ((compute.body[shift].axes & axis) == 0) continue;
    const bool is_row = compute.body[shift].axes == axis && load.indices[dimension] == 0;
    result = both(result, {is_row ? shift : Dependence::kMixed, graph.type_of(load.source).shape[dimension]});
  }
  return result;
}

std::vector<Dependence> dependences(const ir::Graph& graph, const Compute& compute, AxisSet axis) {
  std::vector<Dependence> result(compute.body.size());
  for (ScalarId id = 0; id < compute.body.size(); ++id) {
    const Scalar& scalar = compute.body[id];
    if ((scalar.axes & axis) == 0) continue;
    if (scalar.kind == Scalar::Kind::kArithmetic) {
      for (ScalarId operand : scalar.operands) result[id] = both(result[id], result[operand]);
    } else {
      result[id] = scalar.kind == Scalar::Kind::kLoad ? dependence_of_load(graph, compute, scalar, axis)
                                                      : Dependence{Dependence::kMixed};
    }
  }
  return result;
}

// Those that end in an index, whose rounding must stay as written.
std::vector<bool> find_coordinates(const Compute& compute) {
  Scalars rounded;
  for (const Scalar& scalar : compute.body.scalars()) {
    const bool may_be_index = scalar.is(ScalarOp::kConvert) && is_integer(scalar.type) && size_of(scalar.type) >= 4;
    if (may_be_index || scalar.kind == Scalar::Kind::kLoad)
      rounded.insert(rounded.end(), scalar.operands.begin(), scalar.operands.end());
  }
  std::vector<bool> is_coordinate(compute.body.size());
  for (ScalarId id : compute.body.needed_by(rounded)) is_coordinate[id] = true;
  return is_coordinate;
}

struct Regrouped {
  Compute compute;
  std::map<AxisSet, ScalarId> weights;  // the largest in size of those that must not pass kHeadroom, by their axes
};

// Adds up the terms of each row first, and takes the factors that vary with the axis alone out of that sum.
class Regrouper {
 public:
  Regrouper(const ir::Graph& graph, const Compute& compute, AxisSet axis)
      : from_(compute),
        axis_(axis),
        dependences_(dependences(graph, compute, axis)),
        is_coordinate_(find_coordinates(compute)),
        to_{.axes = compute.axes, .sources = compute.sources},
        copy_(from_.body, to_.body, to_.variables()) {}

  Regrouped run() && {
    copy_.replace_with([this](ScalarId id) { return regroup(id); });
    copy_stores(from_, to_, copy_);
    return {std::move(to_), std::move(weights_)};
  }

 private:
  struct Term {
    ScalarId value = 0;
    Scalars weights;  // that are the same in all rows
  };

  struct Group {
    Dependence row;
    Scalars weights;
    std::vector<Term> terms;
  };

  std::optional<ScalarId> regroup(ScalarId id) {
    if (!is_float_op(from_.body[id], ScalarOp::kAdd) || dependences_[id].shift != Dependence::kMixed ||
        is_coordinate_[id])
      return std::nullopt;
    std::vector<Group> groups;
    Scalars others;
    for (ScalarId term : leaves_of(from_.body, id, ScalarOp::kAdd, [](ScalarId) { return true; })) {
      std::optional<Group> group = group_of(term);
      if (!group) {
        others.push_back(copy_(term));
        continue;
      }
      const auto same = std::ranges::find_if(
          groups, [&](const Group& other) { return other.row == group->row && other.weights == group->weights; });
      if (same == groups.end()) {
        groups.push_back(*std::move(group));
      } else {
        same->terms.push_back(group->terms[0]);
      }
    }
    if (std::ranges::none_of(groups, [](const Group& group) { return group.terms.size() > 1; })) return std::nullopt;
    const bool is_scaled = std::ranges::any_of(groups, [](const Group& group) { return !group.weights.empty(); });
    Scalars rows;
    for (const Group& group : groups) rows.push_back(sum_of(group, is_scaled));
    const ScalarId sum = combine(to_.body, ScalarOp::kAdd, rows);
    others.push_back(is_scaled ? product_of({sum, like(sum, kHeadroom)}) : sum);
    return combine(to_.body, ScalarOp::kAdd, others);
  }

  // If the term is one row's value times weights. Those three kinds keep their own brackets.
  std::optional<Group> group_of(ScalarId term) {
    const auto is_row_weight = [&](ScalarId id) { return from_.body[id].axes == axis_; };
    const auto is_mixed = [&](ScalarId id) {
      return dependences_[id].shift == Dependence::kMixed && !is_row_weight(id);
    };
    Group group{.terms = {{}}};
    for (ScalarId factor : leaves_of(from_.body, term, ScalarOp::kMultiply, is_mixed)) {
      if (is_row_weight(factor)) {
        group.weights.push_back(copy_(factor));
      } else if (dependences_[factor].shift == Dependence::kNone) {
        group.terms[0].weights.push_back(copy_(factor));
      } else if (dependences_[factor].has_row() && !group.row.has_row()) {
        group.row = dependences_[factor];
        group.terms[0].value = copy_(factor);
      } else {
        return std::nullopt;
      }
    }
    std::ranges::sort(group.weights);
    return group.row.has_row() ? std::optional(group) : std::nullopt;
  }

  // Without any row's weight the terms stay whole, and need neither scale nor limit.
  ScalarId sum_of(const Group& group, bool is_scaled) {
    Scalars terms;
    Scalars sizes;
    for (auto [value, factors] : group.terms) {
      sizes.push_back(factors.empty() ? like(value, 1) : to_.body.apply(ScalarOp::kAbs, {product_of(factors)}));
      if (is_scaled) factors.push_back(like(value, 1 / kHeadroom));
      factors.push_back(value);
      terms.push_back(product_of(factors));
    }
    const ScalarId sum = combine(to_.body, ScalarOp::kAdd, terms);
    if (is_scaled) limit(combine(to_.body, ScalarOp::kAdd, sizes));
    if (group.weights.empty()) return sum;
    const ScalarId weight = product_of(group.weights);
    limit(to_.body.apply(ScalarOp::kAbs, {weight}));
    return product_of({weight, sum});
  }

  void limit(ScalarId size) {
    size = to_.body.convert(size, ElementType::kFloat32);
    const auto [largest, is_new] = weights_.try_emplace(to_.body[size].axes, size);
    if (!is_new) largest->second = to_.body.apply(ScalarOp::kMaximum, {largest->second, size});
  }

  ScalarId like(ScalarId value, double number) { return to_.body.number(to_.body[value].type, number); }
  ScalarId product_of(const Scalars& factors) { return combine(to_.body, ScalarOp::kMultiply, factors); }

  const Compute& from_;
  AxisSet axis_;
  std::vector<Dependence> dependences_;
  std::vector<bool> is_coordinate_;
  Compute to_;
  ir::BodyCopier copy_;
  std::map<AxisSet, ScalarId> weights_;
};

// Of the scalars that vary with all the compute's axes. The others become small tables.
double work_of(const Compute& compute, std::span<const ScalarId> roots) {
  int cost = kStoreCost;
  for (ScalarId id : compute.body.needed_by(roots)) {
    const Scalar& scalar = compute.body[id];
    if (scalar.axes != compute.output_axes()) continue;
    const bool picks = scalar.kind == Scalar::Kind::kLoad && scalar.shifts().contains(std::ssize(scalar.indices) - 1);
    cost += scalar.kind != Scalar::Kind::kLoad ? cost_of(scalar) : picks ? kPickCost : 1;
  }
  return cost * compute.volume();
}

// The compute in two passes along one axis, if all the values that could share a table do.
class Separation {
 public:
  Separation(const ir::Graph& graph, Regrouped regrouped, int axis)
      : compute_(std::move(regrouped.compute)),
        weights_(std::move(regrouped.weights)),
        axis_(axis),
        dependences_(dependences(graph, compute_, index::axis_bit(axis))) {
    find_rows();
    if (rows_.size() < 2) return;
    const int64_t count = dependences_[rows_[0]].rows;
    table_ = {.axes = compute_.axes, .sources = compute_.sources};
    table_.axes[axis].extent = count;
    if (count < 2 || table_.volume() > 2 * largest_table(graph, compute_)) return;
    std::vector<ScalarId> values;
    values.reserve(rows_.size());
    for (ScalarId row : rows_) values.push_back(dependences_[row].rows == count ? copy_into_table(row) : -1);
    if (std::ranges::count(values, values[0]) == std::ssize(values)) value_ = values[0];
  }

  std::optional<double> work() const {
    if (!value_) return std::nullopt;
    // Finding the row is work that stays, and may itself take gathers, as in a binary search.
    const double per_row =
        work_of(compute_, std::span(rows_).first(1)) - work_of(compute_, std::array{dependences_[rows_[0]].shift});
    const double lookup = (axis_ == compute_.axis_count() - 1 ? kPickCost : 1) * compute_.volume();
    return work_of(table_, std::array{*value_}) + work_of(compute_, compute_.roots()) -
           ((per_row - lookup) * static_cast<double>(rows_.size()));
  }

  // An int32 that is 1 if some weight is too large, or is not finite. Nothing if there are no weights.
  std::optional<ir::TensorId> add_check(ir::Graph& graph) const {
    std::optional<ir::TensorId> fails;
    for (const auto& [axes, largest] : weights_) {
      Table table(compute_, 0, axes);
      Compute& check = table.compute();
      ScalarId value = exceeds_anywhere(check, table.copier()(largest), kHeadroom);
      if (fails) value = check.body.apply(ScalarOp::kMaximum, {value, graph.load(check, *fails, {})});
      fails = table.finish(graph, value);
    }
    return fails;
  }

  // The table, and what is left.
  std::array<Compute, 2> apply(ir::Graph& graph) {
    TensorType type{table_.body[*value_].type};
    for (const ir::Axis& axis : table_.axes) type.shape.push_back(axis.extent);
    const ir::TensorId tensor = graph.add_tensor(type);
    table_.stores = {{.tensor = tensor, .indices = table_.variables(), .value = *value_}};
    graph.tensors[tensor].values = ir::Ranges(graph, table_)[*value_];

    Compute rest{.axes = compute_.axes, .sources = compute_.sources};
    std::vector<ir::Expr> indices = rest.variables();
    indices[axis_] = 0;
    ir::BodyCopier copy(compute_.body, rest.body, rest.variables());
    for (ScalarId row : rows_)
      copy.replace(row, graph.load(rest, tensor, indices, {}, {{axis_, copy(dependences_[row].shift)}}));
    copy_stores(compute_, rest, copy);
    return {std::move(table_), std::move(rest)};
  }

 private:
  // The largest values of one row each.
  void find_rows() {
    for (ScalarId id : compute_.body.needed_by(compute_.roots())) {
      if (dependences_[id].has_row()) continue;
      for (ScalarId operand : compute_.body[id].operands) {
        const bool is_whole = dependences_[operand].has_row() && compute_.body[operand].axes == compute_.output_axes();
        if (is_whole && std::ranges::count(rows_, operand) == 0) rows_.push_back(operand);
      }
    }
  }

  ScalarId copy_into_table(ScalarId row) {
    ir::BodyCopier copy(compute_.body, table_.body, table_.variables());
    copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
      const Scalar& load = compute_.body[id];
      if (load.kind != Scalar::Kind::kLoad || !dependences_[id].has_row()) return std::nullopt;
      std::vector<ir::Expr> indices = copy(load.indices);
      ir::Shifts others;
      for (const auto& [dimension, shift] : load.shifts()) {
        if (shift == dependences_[id].shift) {
          indices[dimension] = table_.variables()[axis_];
        } else {
          others[dimension] = copy(shift);
        }
      }
      return table_.body.load(load.source, load.type, std::move(indices), {}, others);
    });
    return copy(row);
  }

  Compute compute_;
  std::map<AxisSet, ScalarId> weights_;
  int axis_;
  std::vector<Dependence> dependences_;
  Scalars rows_;
  Compute table_;
  std::optional<ScalarId> value_;
};

bool may_separate(const Compute& compute) {
  const auto gathers = std::ranges::count_if(compute.body.scalars(), [](const Scalar& scalar) {
    return scalar.kind == Scalar::Kind::kLoad && !scalar.operands.empty();
  });
  return gathers >= 4 && compute.reductions.empty() && compute.volume() >= kMinVolume &&
         std::ranges::all_of(compute.stores, &ir::Store::is_plain) && !compute.reads_what_it_stores();
}

void add_separated(ir::Graph& graph, const Compute& compute) {
  std::optional<Separation> best;
  double least = work_of(compute, compute.roots()) / kMinGain;
  for (int axis = 0; axis < compute.axis_count() && may_separate(compute); ++axis) {
    Separation separation(graph, Regrouper(graph, compute, index::axis_bit(axis)).run(), axis);
    if (const auto work = separation.work(); work && *work < least) {
      least = *work;
      best = std::move(separation);
    }
  }
  if (!best) {
    graph.add(compute);
    return;
  }
  const auto add_passes = [&](const std::array<Compute, 2>& passes) {
    for (const Compute& pass : passes) add_separated(graph, change_axes(pass, pass.axes, pass.variables()));
  };
  const std::optional<ir::TensorId> fails = best->add_check(graph);
  std::array<Compute, 2> passes = best->apply(graph);
  if (!fails) {
    add_passes(passes);
    return;
  }
  add_checked(graph, compute, compute.store_roots(), *fails, [&] {
    passes[1] = storing_apart(graph, passes[1], passes[1].store_roots());
    add_passes(passes);
    return writes_of(passes[1]);
  });
}

}  // namespace

ir::Graph separate_gathers(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* compute = std::get_if<Compute>(&node);
    if (compute != nullptr && may_separate(*compute) && !has_varying_sizes(graph, *compute)) {
      add_separated(graph, *compute);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return graph;
}

}  // namespace steppe::optimize
