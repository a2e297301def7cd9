#include "ops/reshape.h"

#include <algorithm>

namespace steppe::ops {
namespace {

using Indices = std::vector<Expr>;

// Some dimensions of each shape that hold the same elements.
struct Run {
  Sizes from;
  Sizes to;

  // Whether an index of `from` follows from an offset by dividing by numbers.
  bool can_unflatten() const {
    const auto inner = std::ranges::find_if(from, [](const Expr& size) { return size != 1; });
    return inner == from.end() ||
           std::all_of(inner + 1, from.end(), [](const Expr& size) { return size.is_constant(); });
  }
};

// As short as can be.
std::vector<Run> runs_of(Sizes from, Sizes to) {
  std::vector<Run> runs;
  while (!from.empty() || !to.empty()) {
    size_t taken = 0;
    size_t given = 0;
    for (Expr left = 1, right = 1;
         (taken < from.size() || given < to.size()) && (left != right || taken + given == 0);) {
      if (given == to.size() || (taken < from.size() && typical(left) <= typical(right))) {
        left = left * from[taken++];
      } else {
        right = right * to[given++];
      }
    }
    runs.push_back({from.first(taken), to.first(given)});
    from = from.subspan(taken);
    to = to.subspan(given);
  }
  return runs;
}

bool can_unflatten(const Type& from, const Type& to) {
  const Indices left = from.sizes();
  const Indices right = to.sizes();
  return std::ranges::all_of(runs_of(left, right), &Run::can_unflatten);
}

// Those in `from` of the element at `indices` in `to`.
Indices indices_in(const Type& from, const Type& to, Sizes indices) {
  if (!from.varies() && !to.varies()) return index::unflatten(to.offset_of(indices), from.shape);
  const Indices left = from.sizes();
  const Indices right = to.sizes();
  Indices result;
  for (const Run& run : runs_of(left, right)) {
    const Expr offset = index::flatten(indices.first(run.to.size()), run.to);
    for (Expr& index : index::unflatten(offset, Type::of(from.element, run.from).shape))
      result.push_back(std::move(index));
    indices = indices.subspan(run.to.size());
  }
  return result;
}

TensorId merge(const Builder& builder, const Type& result, TensorId operand) {
  const Type from = builder.graph.type_of(operand);
  Compute compute = builder.start();
  const Indices indices = compute.add_axes(from.shape);
  const TensorId merged = builder.graph.add_tensor(result);
  compute.stores.push_back({merged, indices_in(result, from, indices), within(indices, from),
                            builder.graph.load(compute, operand, indices)});
  builder.graph.add(compute);
  return merged;
}

// Cuts the sizes of `from` where those of `to` end, if they divide.
std::optional<Factors> cut_into(Run run) {
  Factors factors;
  Expr rest = 1;
  for (Expr wanted : run.to) {
    std::vector<Expr>& own = factors.emplace_back();
    while (wanted != 1) {
      for (; rest == 1 && !run.from.empty(); run.from = run.from.subspan(1)) rest = run.from[0];
      const Expr factor = exact_quotient(wanted, rest) ? rest : wanted;
      const std::optional<Expr> left = exact_quotient(rest, factor);
      if (!left || factor == 1) return std::nullopt;
      own.push_back(factor);
      wanted = *exact_quotient(wanted, factor);
      rest = *left;
    }
    if (own.empty()) own.emplace_back(1);
  }
  return factors;
}

}  // namespace

TensorId reshape(const Builder& builder, const Type& result, TensorId operand) {
  const Type from = builder.graph.type_of(operand);
  if (from.varies() && from.element_count() > 0 && !can_unflatten(from, result)) {
    const bool only_merges = can_unflatten(result, from);
    if (only_merges) return merge(builder, result, operand);
    return reshape(builder, result, merge(builder, Type::of(from.element, Indices{from.count()}), operand));
  }
  return builder.define(result, [&](Compute& compute, const Indices& indices) {
    return builder.graph.load(compute, operand, indices_in(from, result, indices));
  });
}

Factors factors_for_view(Sizes from, Sizes to) {
  Factors factors;
  for (const Run& run : runs_of(from, to)) {
    const std::optional<Factors> cut = run.can_unflatten() || index::product(from) == 0 ? std::nullopt : cut_into(run);
    for (size_t i = 0; i < run.to.size(); ++i) factors.push_back(cut ? (*cut)[i] : Indices{run.to[i]});
  }
  return factors;
}

}  // namespace steppe::ops
