#include <algorithm>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using Integers = std::vector<int64_t>;

// Gather and scatter have the same dimension numbers under different names.
struct SlicingNames {
  std::string_view window;
  std::string_view collapsed;
  std::string_view operand_batching;
  std::string_view indices_batching;
  std::string_view index_map;
};

constexpr SlicingNames kGatherNames = {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                       "start_indices_batching_dims", "start_index_map"};
constexpr SlicingNames kScatterNames = {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                        "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

// The slices are a gather's result or a scatter's updates.
struct Slicing {
  Integers window_axes;   // of the slices
  Integers dropped_axes;  // of the operand, which the slices lack
  Integers batch_extents;

  Integers slices_shape(const Integers& window_extents) const {
    Integers shape = batch_extents;
    for (size_t i = 0; i < window_axes.size(); ++i) shape.insert(shape.begin() + window_axes[i], window_extents[i]);
    return shape;
  }
};

const Integers& sorted_axes(const OpChecker& checker, std::string_view name, size_t rank) {
  const Integers& axes = checker.axes(name, rank);
  if (!std::ranges::is_sorted(axes)) checker.fail("{} is {}, expected ascending axes", name, spell(axes));
  return axes;
}

void check_batching(OpChecker& checker, const SlicingNames& names, const Integers& operand, const Integers& indices) {
  const Integers& operand_axes = checker.op().integers(names.operand_batching);
  checker.integers(names.indices_batching, operand_axes.size());
  const Integers& indices_axes = checker.axes(names.indices_batching, indices.size());
  for (size_t i = 0; i < operand_axes.size(); ++i) {
    if (indices_axes[i] == checker.op().integer("index_vector_dim")) {
      checker.fail("{} is {}, expected axes other than index_vector_dim", names.indices_batching, spell(indices_axes));
    }
    if (indices[indices_axes[i]] != operand[operand_axes[i]]) {
      checker.fail("batching axis {} of the indices has size {}, expected {} as axis {} of the operand",
                   indices_axes[i], indices[indices_axes[i]], operand[operand_axes[i]], operand_axes[i]);
    }
  }
}

Slicing check_slicing(OpChecker& checker, const SlicingNames& names, const Integers& operand,
                      const TensorType& indices) {
  for (const std::string_view name :
       {names.window, names.collapsed, names.operand_batching, names.indices_batching, names.index_map}) {
    checker.set_default(name, Integers());
  }
  checker.set_default("index_vector_dim", int64_t{0});
  checker.default_flag("indices_are_sorted");
  checker.expect_elements("the tensor of indices", indices, Elements::kInteger);

  const int64_t vector_axis = checker.integer("index_vector_dim", 0, std::ssize(indices.shape));
  const int64_t components = vector_axis < std::ssize(indices.shape) ? indices.shape[vector_axis] : 1;
  const Integers& batching = sorted_axes(checker, names.operand_batching, operand.size());
  const auto beside_batching = [&](std::string_view name, Integers axes) {
    axes.insert(axes.end(), batching.begin(), batching.end());
    checker.expect_axes(fmt::format("{} and {}", name, names.operand_batching), axes, operand.size());
    return axes;
  };
  beside_batching(names.index_map, checker.integers(names.index_map, components));
  check_batching(checker, names, operand, indices.shape);

  Slicing slicing{
      .dropped_axes = beside_batching(names.collapsed, sorted_axes(checker, names.collapsed, operand.size())),
      .batch_extents = without_axes(indices.shape, {&vector_axis, 1})};
  const size_t window_rank = checker.integers(names.window, operand.size() - slicing.dropped_axes.size()).size();
  slicing.window_axes = sorted_axes(checker, names.window, window_rank + slicing.batch_extents.size());
  return slicing;
}

void expect_within(const OpChecker& checker, std::string_view what, const Integers& sizes, const Integers& limits) {
  const auto fits = [](int64_t size, int64_t limit) { return size >= 0 && size <= limit; };
  if (!std::ranges::equal(sizes, limits, fits)) {
    checker.fail("got {} for {}, expected sizes from 0 up to {}", spell(sizes), what, spell(limits));
  }
}

// The operands from `first` on: a scalar for each axis of operand 0.
void check_start_indices(OpChecker& checker, size_t first) {
  const size_t count = checker.op().operands.size();
  if (count < first) checker.fail("got {}, expected {} or more", counted(count, "operand"), first);
  const size_t rank = checker.operand(0).shape.size();
  if (count != first + rank) {
    checker.fail("got {}, expected {} with a start index for each axis", counted(count, "operand"), first + rank);
  }
  for (size_t i = first; i < count; ++i) {
    checker.expect_elements("a start index", checker.operand(i), Elements::kInteger);
    checker.expect_operand(i, {checker.operand(first).element, {}});
  }
}

bool accumulates_narrow_floats(const Region& region, ElementType type) {
  if (!is_float(type) || bit_width(type) >= 32 || region.ops.size() != 1) return false;
  const Op& op = region.ops[0];
  if (op.results != region.results) return false;
  if (op.name == "subtract") return op.operands == region.arguments;
  return (op.name == "add" || op.name == "multiply") && std::ranges::is_permutation(op.operands, region.arguments);
}

}  // namespace

void check_gather(OpChecker& checker) {
  const TensorType& operand = checker.operand(0);
  const Slicing slicing = check_slicing(checker, kGatherNames, operand.shape, checker.operand(1));
  const Integers& sizes = checker.op().integers("slice_sizes");
  expect_within(checker, "slice_sizes", sizes, operand.shape);
  for (const int64_t axis : slicing.dropped_axes) {
    if (sizes[axis] > 1) {
      checker.fail("slice_sizes is {}, expected at most 1 for the collapsed or batching axis {}", spell(sizes), axis);
    }
  }
  checker.expect_result({operand.element, slicing.slices_shape(without_axes(sizes, slicing.dropped_axes))});

  // The specification lets such a gather read outside its operand.
  for (const int64_t axis : checker.op().integers(kGatherNames.collapsed)) {
    if (sizes[axis] == 0 && checker.result().element_count() != 0) {
      checker.fail("slice_sizes is {}, expected 1 for the collapsed axis {} of a result with elements", spell(sizes),
                   axis);
    }
  }
}

void check_scatter(OpChecker& checker) {
  const Op& op = checker.op();
  const size_t count = op.results.size();
  if (count == 0 || op.operands.size() != (2 * count) + 1) {
    checker.fail("got {} and {}, expected the indices, and an input and updates for each of 1 or more results",
                 counted(op.operands.size(), "operand"), counted(count, "result"));
  }
  checker.default_flag("unique_indices");
  const Integers& shape = checker.operand(0).shape;
  const Slicing slicing = check_slicing(checker, kScatterNames, shape, checker.operand(count));

  const TensorType& updates = checker.operand(count + 1);
  const size_t rank = slicing.window_axes.size() + slicing.batch_extents.size();
  if (updates.shape.size() != rank) checker.fail("the updates have type {}, expected rank {}", spell(updates), rank);
  Integers window;
  for (const int64_t axis : slicing.window_axes) window.push_back(updates.shape[axis]);
  expect_within(checker, "the window of the updates", window, without_axes(shape, slicing.dropped_axes));
  for (size_t i = 0; i < count; ++i) {
    checker.expect_operand(i, {checker.operand(i).element, shape});
    checker.expect_operand(count + 1 + i, {checker.operand(i).element, slicing.slices_shape(window)});
  }
  checker.expect_combined(shape, "update computation", op.regions[0]);
  checker.op().attributes.erase("accumulator");
  if (count == 1 && accumulates_narrow_floats(op.regions[0], checker.result().element))
    checker.set("accumulator", op.regions[0].ops[0].name);
}

void check_dynamic_slice(OpChecker& checker) {
  check_start_indices(checker, 1);
  const Integers& sizes = checker.op().integers("slice_sizes");
  expect_within(checker, "slice_sizes", sizes, checker.operand(0).shape);
  checker.expect_result({checker.operand(0).element, sizes});
}

void check_dynamic_update_slice(OpChecker& checker) {
  check_start_indices(checker, 2);
  const TensorType& operand = checker.operand(0);
  const Integers& sizes = checker.operand(1).shape;
  checker.expect_operand(1, {operand.element, sizes});
  expect_within(checker, "the shape of the update", sizes, operand.shape);
  checker.expect_result(operand);
}

}  // namespace steppe::stablehlo
