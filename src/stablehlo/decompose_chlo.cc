#include <algorithm>
#include <numeric>

#include "stablehlo/constraints.h"
#include "stablehlo/decomposition.h"

namespace steppe::stablehlo {
namespace {

using Integers = std::vector<int64_t>;

Integers consecutive(int64_t first, size_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

bool contains(const Integers& axes, int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

// A dot whose lhs is cut along one axis into groups of the given sizes. It becomes a dot_general of a masked lhs
// with a new first axis for the groups.
class RaggedDot {
 public:
  explicit RaggedDot(OpChecker& checker)
      : checker_(checker), ops_(checker), lhs_(checker.operand(0)), result_(checker.result()) {
    for (const std::string_view name :
         {"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
          "rhs_contracting_dimensions", "rhs_group_dimensions"}) {
      checker.set_default(name, Integers());
      checker.axes(name, checker.operand(name.starts_with("lhs") ? 0 : 1).shape.size());
    }
    checker.integers("lhs_ragged_dimensions", 1);
    ragged_ = checker.axes("lhs_ragged_dimensions", lhs_.shape.size())[0];
    checker.expect_elements("group_sizes", checker.operand(2), Elements::kInteger);
    if (checker.operand(2).shape.empty()) checker.fail("group_sizes has rank 0, expected an axis of groups");
    dot_ = {
        .name = "dot_general", .operands = {ops_.operand(0), ops_.operand(1)}, .attributes = checker.op().attributes};
  }

  void decompose() {
    const bool is_batch = contains(list("lhs_batching_dimensions"), ragged_);
    const bool is_contracted = contains(list("lhs_contracting_dimensions"), ragged_);
    const Integers rhs_group = checker_.integers("rhs_group_dimensions", is_batch || is_contracted ? 0 : 1);
    if (!is_batch) {
      dot_.operands[0] = masked_lhs(axes_of_sizes(is_contracted));
      for (int64_t& axis : list("lhs_batching_dimensions")) ++axis;
      for (int64_t& axis : list("lhs_contracting_dimensions")) ++axis;
      if (is_contracted) {
        give_rhs_a_batch_of_groups();
      } else {
        list("lhs_contracting_dimensions").push_back(0);
        list("rhs_contracting_dimensions").push_back(rhs_group[0]);
      }
    }
    ops_.finish({checker_.insert(dot_, result_)});
  }

 private:
  Integers& list(const std::string& name) { return std::get<Integers>(dot_.attributes.at(name)); }

  // The axes of the lhs that group_sizes has before its last: the batch, and those of its kind before the ragged one.
  Integers axes_of_sizes(bool is_contracted) {
    if (checker_.operand(2).shape.size() == 1) return {};
    Integers axes = list("lhs_batching_dimensions");
    const Integers& contracted = list("lhs_contracting_dimensions");
    for (const int64_t axis : is_contracted ? contracted : consecutive(0, lhs_.shape.size())) {
      if (axis == ragged_) break;
      if (!contains(axes, axis) && contains(contracted, axis) == is_contracted) axes.push_back(axis);
    }
    return axes;
  }

  ValueId masked_lhs(Integers axes) {
    const ValueId sizes = ops_.convert(ops_.operand(2), ElementType::kInt64);
    const ValueId ends = running_sums(sizes);
    for (int64_t& axis : axes) ++axis;
    axes.push_back(0);
    Integers shape = lhs_.shape;
    shape.insert(shape.begin(), ops_.type_of(sizes).shape.back());
    const ValueId place = ops_.iota({ElementType::kInt64, shape}, ragged_ + 1);
    const ValueId starts = ops_.apply("subtract", {ends, sizes});
    const ValueId inside = ops_.apply("and", {ops_.compare("GE", place, ops_.broadcast(starts, shape, axes)),
                                              ops_.compare("LT", place, ops_.broadcast(ends, shape, axes))});
    return masked(inside, ops_.broadcast(ops_.operand(0), shape, consecutive(1, lhs_.shape.size())));
  }

  ValueId masked(ValueId kept, ValueId x) {
    return ops_.apply("select", {kept, x, ops_.constant(splat(ops_.type_of(x), 0))});
  }

  ValueId running_sums(ValueId sizes) {
    TensorType square = ops_.type_of(sizes);
    const int64_t rank = std::ssize(square.shape);
    square.shape.push_back(square.shape.back());
    const ValueId term = ops_.iota(square, rank - 1);
    const ValueId counts = ops_.compare("LE", term, ops_.iota(square, rank));
    return ops_.sum(masked(counts, ops_.broadcast(sizes, square.shape, consecutive(0, rank))), {rank - 1});
  }

  void give_rhs_a_batch_of_groups() {
    Integers shape = checker_.operand(1).shape;
    shape.insert(shape.begin(), checker_.operand(2).shape.back());
    dot_.operands[1] = ops_.broadcast(ops_.operand(1), shape, consecutive(1, shape.size() - 1));
    for (int64_t& axis : list("rhs_batching_dimensions")) ++axis;
    for (int64_t& axis : list("rhs_contracting_dimensions")) ++axis;
    for (const char* name : {"lhs_batching_dimensions", "rhs_batching_dimensions"})
      list(name).insert(list(name).begin(), 0);
  }

  OpChecker& checker_;
  Decomposition ops_;
  TensorType lhs_;
  TensorType result_;
  int64_t ragged_ = 0;
  Op dot_;
};

}  // namespace

// Operands line up at their last axes, unless broadcast_dimensions places the one of lower rank.
void decompose_broadcasting(OpChecker& checker) {
  const Op& op = checker.op();
  const TensorType result = checker.result();
  const std::string stem = op.name.substr(op.name.find('_') + 1);
  Op plain = {.name = find_op(stem) != nullptr ? stem : "chlo." + stem, .attributes = op.attributes};
  plain.attributes.erase("broadcast_dimensions");
  Decomposition ops(checker);
  for (const ValueId operand : op.operands) {
    const size_t rank = ops.type_of(operand).shape.size();
    const bool is_placed = rank != 0 && rank < result.shape.size() && checker.has("broadcast_dimensions");
    const Integers axes = is_placed ? op.integers("broadcast_dimensions")
                                    : consecutive(std::ssize(result.shape) - static_cast<int64_t>(rank), rank);
    plain.operands.push_back(ops.type_of(operand).shape == result.shape ? operand
                                                                        : ops.broadcast(operand, result.shape, axes));
  }
  ops.finish({checker.insert(std::move(plain), result)});
}

void decompose_constant_like(OpChecker& checker) {
  Literal value = checker.op().literal("value");
  value.type.shape = checker.operand(0).shape;
  value.splat = true;
  Decomposition ops(checker);
  ops.finish({ops.constant(value)});
}

// Long multiplication in two digits. The upper digit of a signed number carries its sign.
void decompose_mulhi(OpChecker& checker) {
  check_elementwise(checker);
  Decomposition ops(checker);
  const TensorType type = checker.result();
  const int half = bit_width(type.element) / 2;
  const ValueId shift = ops.constant(splat(type, half));
  const ValueId mask = ops.constant(splat(type, (uint64_t{1} << half) - 1));
  const auto low = [&](ValueId x) { return ops.apply("and", {x, mask}); };
  const auto high = [&](ValueId x) {
    return ops.apply(is_signed_integer(type.element) ? "shift_right_arithmetic" : "shift_right_logical", {x, shift});
  };
  const auto multiply_add = [&](ValueId x, ValueId y, ValueId z) {
    return ops.apply("add", {ops.apply("multiply", {x, y}), z});
  };
  const ValueId x_low = low(ops.operand(0));
  const ValueId x_high = high(ops.operand(0));
  const ValueId y_low = low(ops.operand(1));
  const ValueId y_high = high(ops.operand(1));
  const ValueId carry = ops.apply("shift_right_logical", {ops.apply("multiply", {x_low, y_low}), shift});
  const ValueId first = multiply_add(x_high, y_low, carry);
  const ValueId second = multiply_add(x_low, y_high, low(first));
  ops.finish({multiply_add(x_high, y_high, ops.apply("add", {high(first), high(second)}))});
}

void decompose_ragged_dot(OpChecker& checker) { RaggedDot(checker).decompose(); }

}  // namespace steppe::stablehlo
