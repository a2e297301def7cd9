// The graph's one op: elementwise arithmetic, data movement, reductions, dots and convolutions are all computes.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "index/sizes.h"
#include "ir/body_copier.h"

namespace steppe::ir {

struct Axis {
  int64_t extent = 1;
  bool is_reduction = false;
  // An output axis whose points may store to one element. All such axes run in row-major order.
  bool is_sequential = false;
  // Where it ends, if that varies from call to call. `extent` is then the most that it can be. From `bind_sizes` on.
  std::optional<Expr> size;

  static Axis of(const Expr& size, bool is_reduction = false) {
    return {size.range().high, is_reduction, false, size.is_constant() ? std::nullopt : std::optional(size)};
  }

  Expr end() const { return size.value_or(extent); }
  // What plans are priced at.
  int64_t typical() const { return size ? std::clamp<int64_t>(index::typical(*size), 2, extent) : extent; }
};

// With a combiner, the terms combine in any order, starting from its identity. Without one this is an ordered fold:
// it starts from `initial`, `term` gives the next value, and the reduction axes run in row-major order.
struct Reduction {
  std::optional<ScalarOp> combiner;
  ScalarId term = 0;
  ScalarId initial = 0;
};

struct Store {
  TensorId tensor = 0;
  std::vector<Expr> indices;
  Condition guard;
  ScalarId value = 0;
  Shifts shifts;
  std::optional<ScalarId> predicate;  // the store is made only where this is true

  bool is_plain() const { return shifts.empty() && !predicate; }
};

// The op of the user's program that some work comes from.
struct Source {
  Location location;
  std::string op;

  auto operator<=>(const Source&) const = default;
};

// At each point of the output axes: run the reductions over the reduction axes, then make the stores. No two points
// store to the same element, unless they differ only along sequential axes. A point may load an element that it stores
// to, and gets the old value. Every load's own guard keeps it inside its tensor.
// A scan is a fold whose stores' indices vary with the reduction axes: it stores after each step.
struct Compute {
  std::vector<Axis> axes;
  Body body;
  // Terms outside it do not exist.
  Condition domain;
  // Terms outside it are products with a convolution's padding. They may be left out, or added.
  Condition unpadded;
  // The sum may be formed from transforms of its factors, which changes its rounding and the reach of a NaN.
  bool may_transform = false;
  bool allows_tf32 = false;     // its float32 factors may be rounded to 11 bits
  bool is_convolution = false;  // then its second factor is the kernel
  std::vector<Reduction> reductions;
  std::vector<Store> stores;
  std::vector<Source> sources;

  // An axis of one element is just the index 0, and is not added.
  Expr add_axis(int64_t extent, bool is_reduction = false) { return add_axis({extent, is_reduction}); }
  Expr add_axis(Axis axis);
  std::vector<Expr> add_axes(std::span<const int64_t> extents, bool is_reduction = false);
  // Gives its final value.
  ScalarId reduce(ScalarOp combiner, ScalarId term);

  int axis_count() const { return static_cast<int>(axes.size()); }
  // Each axis as an expression.
  std::vector<Expr> variables() const;
  AxisSet reduction_axes() const;
  AxisSet output_axes() const;
  AxisSet sequential_axes() const;
  // Those that have a `size`.
  AxisSet varying_axes() const;
  // The number of its points; the typical number along some axes.
  Expr points() const;
  double volume(AxisSet of = ~AxisSet{0}) const;
  bool is_ordered() const { return !reductions.empty() && !reductions[0].combiner; }

  bool is_scan() const;
  bool reads_what_it_stores() const;
  // Whether data picks any of its addresses, or switches a store off.
  bool follows_data() const;
  // Two if it is one sum of products, else none.
  std::vector<ScalarId> factors() const;
  // Whether it is such a sum, and a factor's values serve several terms, as in a dot or a convolution.
  bool is_contraction() const;

  // The reductions' terms and initial values; the stores' values, shifts and predicates; both.
  std::vector<ScalarId> term_roots() const;
  std::vector<ScalarId> store_roots() const;
  std::vector<ScalarId> roots() const;
  // Those that the roots need.
  std::vector<ScalarId> loads() const;
  std::vector<ScalarId> loads_for(std::span<const ScalarId> values) const;
};

// Gives `to` the reductions and conditions, or the stores, of `from`. `copy` goes from one's body to the other's.
void copy_reductions(const Compute& from, Compute& to, BodyCopier& copy);
void copy_stores(const Compute& from, Compute& to, BodyCopier& copy);

// The same work over other axes: values[i] is the old axis i in terms of the new ones. Drops unused scalars.
// It loads and stores only where `exists` holds.
Compute change_axes(const Compute& compute, std::vector<Axis> axes, std::vector<Expr> values,
                    const Condition& exists = {});

// Calls `visit` on each index and each margin.
void for_each_expr(const Compute& compute, const std::function<void(const Expr&)>& visit);

}  // namespace steppe::ir
