// A ragged dot as a dense one for each group, with masks.
#include <algorithm>

#include "legalize/elementwise.h"
#include "legalize/expansions.h"

namespace steppe::legalize {
namespace {

using enum ElementType;

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int64_t place_of(const Integers& list, int64_t item) { return std::ranges::find(list, item) - list.begin(); }
Integers first(const Integers& list, int64_t count) { return {list.begin(), list.begin() + count}; }

// The axes, once one more is put in front.
Integers shifted(Integers axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

// The sum of the sizes before each along the last axis.
Value starts_of(Value sizes) {
  Integers shape = sizes.shape();
  const int64_t last = std::ssize(shape);
  shape.push_back(shape.back());
  const Value is_before = sizes.builder->iota({kInt64, shape}, last) < sizes.builder->iota({kInt64, shape}, last - 1);
  return sum(select(is_before, broadcast(sizes, shape, axes_except(shape.size(), {last - 1})), 0), {last});
}

// Zeroes the elements whose place along `ragged` is outside the group that `group` counts. Unless the sizes have one
// axis, they also vary along `leading`.
Value masked(Value x, Value group_sizes, int64_t ragged, int64_t group, const Integers& leading) {
  const Value sizes = convert(group_sizes, kInt64);
  const Integers dimensions = joined(sizes.shape().size() == 1 ? Integers{} : leading, {group});
  const Value place = x.builder->iota({kInt64, x.shape()}, ragged) - broadcast(starts_of(sizes), x.shape(), dimensions);
  return select((place >= 0) & (place < broadcast(sizes, x.shape(), dimensions)), x, 0);
}

struct Side {
  Value value;
  Integers batching, contracting;

  Integers free_axes() const { return axes_except(value.shape().size(), joined(batching, contracting)); }
};

Value dot(const TensorType& result, const Side& lhs, const Side& rhs) {
  return lhs.value.builder->add("dot_general", result, {lhs.value, rhs.value},
                                {{"lhs_batching_dimensions", lhs.batching},
                                 {"rhs_batching_dimensions", rhs.batching},
                                 {"lhs_contracting_dimensions", lhs.contracting},
                                 {"rhs_contracting_dimensions", rhs.contracting},
                                 {"precision_config", std::vector<std::string>(2, "HIGHEST")}});
}

// A copy for each group along a new batching axis, with only the group's stretch of contracting axis `index`.
Side by_group(const Side& side, Value sizes, int64_t index) {
  const Integers shape = joined({sizes.shape().back()}, side.value.shape());
  const Value copies = broadcast(side.value, shape, axes_except(shape.size(), {0}));
  const Integers batching = shifted(side.batching);
  const Integers contracting = shifted(side.contracting);
  return {masked(copies, sizes, contracting[index], 0, joined(batching, first(contracting, index))),
          joined({0}, batching), contracting};
}

}  // namespace

Values expand_ragged_dot(const Site& site) {
  const Op& op = site.op;
  const Side lhs{site.operands[0], op.integers("lhs_batching_dimensions"), op.integers("lhs_contracting_dimensions")};
  const Side rhs{site.operands[1], op.integers("rhs_batching_dimensions"), op.integers("rhs_contracting_dimensions")};
  const Value sizes = site.operands[2];
  const TensorType& result = site.results[0];
  const int64_t ragged = op.integers("lhs_ragged_dimensions")[0];
  if (std::ranges::count(lhs.batching, ragged) != 0) return {dot(result, lhs, rhs)};
  if (const int64_t index = place_of(lhs.contracting, ragged); index < std::ssize(lhs.contracting)) {
    return {dot(result, by_group(lhs, sizes, index), by_group(rhs, sizes, index))};
  }
  // Each row meets every group's matrix, and keeps one product.
  const int64_t rows = std::ssize(lhs.batching) + place_of(lhs.free_axes(), ragged);
  const int64_t group = std::ssize(lhs.batching) + std::ssize(lhs.free_axes()) +
                        place_of(rhs.free_axes(), op.integers("rhs_group_dimensions")[0]);
  TensorType products = result;
  products.shape.insert(products.shape.begin() + group, sizes.shape().back());
  return {sum(masked(dot(products, lhs, rhs), sizes, rows, group, axes_except(rows, {})), {group})};
}

}  // namespace steppe::legalize
