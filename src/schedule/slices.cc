#include "schedule/slices.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "base/launch.h"
#include "ir/ranges.h"
#include "schedule/cpu/nest.h"

namespace steppe::schedule {
namespace {

using ir::Compute;
using ir::Expr;
using ir::TensorId;

constexpr size_t kLongestChain = 12;
constexpr int kSlicesPerThread = 4;
// A kernel that takes more steps for each element that it touches is bound by arithmetic, and needs its own blocks.
constexpr double kMostReuse = 2;
// One that gathers from its rows has no blocks to gain from.
constexpr double kMostTaps = 16;
constexpr int64_t kMostTries = 4096;

// How a compute touches tensors, going by one of its axes.
struct Rows {
  int axis = 0;
  std::set<TensorId> by_rows;  // each step of the axis keeps to its own part of these
  std::set<TensorId> otherwise;
};

bool keeps_to_rows(const ir::Graph& graph, const Compute& compute, int axis, TensorId tensor, const Expr& offset,
                   const ir::Interval& shift = {0, 0}) {
  const int64_t extent = compute.axes[axis].extent;
  const int64_t row = offset.coefficient(axis);
  const Expr within = offset - index::axis(axis, extent) * row;
  return row > 0 && row * extent == graph.type_of(tensor).element_count() && !index::contains(within.axes(), axis) &&
         within.range().low + shift.low >= 0 && within.range().high + shift.high < row;
}

std::optional<Rows> rows_of(const ir::Graph& graph, const Compute& compute) {
  if (compute.sequential_axes() != 0) return std::nullopt;
  for (int axis = 0; axis < compute.axis_count(); ++axis) {
    const auto stores_rows = [&](const ir::Store& store) {
      return store.is_plain() && keeps_to_rows(graph, compute, axis, store.tensor, store.indices[0]);
    };
    if (compute.axes[axis].is_reduction || !std::ranges::all_of(compute.stores, stores_rows)) continue;
    Rows rows{axis};
    for (const ir::Store& store : compute.stores) rows.by_rows.insert(store.tensor);
    double most_reuse = kMostReuse;
    ir::Ranges ranges(graph, compute);
    for (ir::ScalarId id : compute.loads()) {
      const ir::Scalar& load = compute.body[id];
      const bool is_row = keeps_to_rows(graph, compute, axis, load.source, load.indices[0],
                                        load.is_plain_load() ? ir::Interval{0, 0} : ranges[load.operands[0]]);
      if (is_row && !load.is_plain_load()) most_reuse = kMostTaps;
      (is_row ? rows.by_rows : rows.otherwise).insert(load.source);
    }
    int64_t largest = 0;
    for (TensorId tensor : rows.by_rows) largest = std::max(largest, graph.type_of(tensor).element_count());
    const bool has_large_others = std::ranges::any_of(rows.otherwise, [&](TensorId tensor) {
      return graph.type_of(tensor).element_count() * kSlicesPerThread > largest;
    });
    if (has_large_others || compute.volume() > most_reuse * static_cast<double>(largest)) return std::nullopt;
    return rows;
  }
  return std::nullopt;
}

// The fewest that fit in the cache and keep the threads busy. Failing that, single rows if what they share fits.
std::optional<int64_t> count_slices(int64_t rows, int64_t bytes, int64_t shared_bytes, SliceLimits limits) {
  const int64_t wanted =
      std::max<int64_t>(ceil_div(bytes, limits.cache_bytes / 4), int64_t{kSlicesPerThread} * limits.threads);
  for (int64_t slices = wanted; slices <= std::min({rows, 16 * wanted, wanted + kMostTries}); ++slices) {
    if (rows % slices == 0) return slices;
  }
  const bool rows_fit =
      rows < wanted && rows >= int64_t{kSlicesPerThread} * limits.threads && shared_bytes / rows <= limits.cache_bytes;
  return rows_fit ? std::optional(rows) : std::nullopt;
}

class Chain {
 public:
  Chain(ir::Graph& graph, SliceLimits limits) : graph_(graph), limits_(limits) {}

  bool try_add(const Compute& compute) {
    const std::optional<Rows> rows = rows_of(graph_, compute);
    if (!rows) return false;
    int64_t shared_bytes = 0;
    int64_t bytes = bytes_;
    for (TensorId tensor : rows->by_rows)
      (by_rows_.contains(tensor) ? shared_bytes : bytes) += graph_.type_of(tensor).byte_size();
    const bool crosses_rows =
        std::ranges::any_of(compute.stores,
                            [&](const ir::Store& store) {
                              return otherwise_.contains(store.tensor) || rows->otherwise.contains(store.tensor);
                            }) ||
        std::ranges::any_of(rows->otherwise, [&](TensorId tensor) { return written_.contains(tensor); });
    const int64_t common_rows = std::gcd(rows_, compute.axes[rows->axis].extent);
    const std::optional<int64_t> slices =
        count_slices(common_rows, bytes, std::max(shared_bytes, shared_bytes_), limits_);
    if (crosses_rows || !slices || bytes <= limits_.cache_bytes || (!axes_.empty() && shared_bytes == 0)) return false;

    axes_.push_back(rows->axis);
    by_rows_.insert(rows->by_rows.begin(), rows->by_rows.end());
    otherwise_.insert(rows->otherwise.begin(), rows->otherwise.end());
    for (const ir::Store& store : compute.stores) written_.insert(store.tensor);
    bytes_ = bytes;
    shared_bytes_ = std::max(shared_bytes_, shared_bytes);
    rows_ = common_rows;
    slices_ = *slices;
    if (shared_bytes > limits_.cache_bytes) paying_ = axes_.size();
    return true;
  }

  // Up to the last compute that finds much of its data in the cache.
  size_t paying_length() const { return paying_; }

  SlicedChain slice(std::span<const Compute> computes, const std::map<TensorId, int>& accesses) {
    SlicedChain chain{.grid = {slices_}, .bytes = bytes_};
    std::map<TensorId, int> inside;
    for (const Compute& compute : computes) count_accesses(compute, inside);
    std::set<TensorId> stored;
    for (const Compute& compute : computes) {
      for (const ir::Store& store : compute.stores) {
        if (inside[store.tensor] != accesses.at(store.tensor) || !stored.insert(store.tensor).second) continue;
        const TensorType type = graph_.type_of(store.tensor);
        chain.private_tensors.push_back(graph_.add_tensor({type.element, {type.element_count() / slices_}}));
        private_[store.tensor] = chain.private_tensors.back();
        graph_.tensors.back().values = graph_.tensors[store.tensor].values;
      }
    }
    for (size_t i = 0; i < computes.size(); ++i) chain.computes.push_back(slice(computes[i], axes_[i]));
    return chain;
  }

 private:
  Compute slice(const Compute& whole, int row_axis) const {
    const Expr number = cpu::block_symbol(origin_slot(0), {0, slices_ - 1});
    Compute part{.sources = whole.sources};
    std::vector<Expr> axes;
    for (ir::Axis axis : whole.axes) {
      const bool is_row_axis = std::ssize(axes) == row_axis;
      axis.extent /= is_row_axis ? slices_ : 1;
      axes.push_back(part.add_axis(axis) + (is_row_axis ? number * axis.extent : 0));
    }
    const auto private_offset = [&](const Expr& offset, TensorId tensor) {
      return offset - number * graph_.type_of(tensor).element_count();
    };
    ir::BodyCopier copy(whole.body, part.body, axes);
    copy.replace_with([&](ir::ScalarId id) -> std::optional<ir::ScalarId> {
      const ir::Scalar& load = whole.body[id];
      if (load.kind != ir::Scalar::Kind::kLoad || !private_.contains(load.source)) return std::nullopt;
      const TensorId tensor = private_.at(load.source);
      return part.body.load(tensor, load.type, {private_offset(copy(load.indices)[0], tensor)}, copy(load.guard),
                            copy(load.shifts()));
    });
    copy_reductions(whole, part, copy);
    copy_stores(whole, part, copy);
    for (ir::Store& store : part.stores) {
      if (!private_.contains(store.tensor)) continue;
      store.tensor = private_.at(store.tensor);
      store.indices[0] = private_offset(store.indices[0], store.tensor);
    }
    return part;
  }

  ir::Graph& graph_;
  SliceLimits limits_;
  std::vector<int> axes_;  // each compute's axis of rows
  std::set<TensorId> by_rows_;
  std::set<TensorId> otherwise_;
  std::set<TensorId> written_;
  std::map<TensorId, TensorId> private_;
  int64_t bytes_ = 0;
  int64_t shared_bytes_ = 0;  // the most that one compute takes from those before it
  int64_t rows_ = 0;
  int64_t slices_ = 1;
  size_t paying_ = 0;
};

}  // namespace

void count_accesses(const Compute& compute, std::map<TensorId, int>& counts) {
  for (ir::ScalarId load : compute.loads()) ++counts[compute.body[load].source];
  for (const ir::Store& store : compute.stores) ++counts[store.tensor];
}

std::optional<SlicedChain> slice_chain(ir::Graph& graph, std::span<const Compute> computes,
                                       const std::map<TensorId, int>& accesses, SliceLimits limits) {
  Chain longest(graph, limits);
  for (size_t i = 0; i < std::min(computes.size(), kLongestChain) && longest.try_add(computes[i]); ++i) {
  }
  if (longest.paying_length() == 0) return std::nullopt;
  computes = computes.first(longest.paying_length());
  Chain chain(graph, limits);
  for (const Compute& compute : computes) chain.try_add(compute);
  return chain.slice(computes, accesses);
}

}  // namespace steppe::schedule
