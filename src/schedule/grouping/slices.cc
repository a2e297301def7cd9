#include "schedule/grouping/slices.h"

#include <algorithm>

#include "schedule/grouping/slice_cost.h"

namespace steppe::schedule {
namespace {

// These bound the search.
constexpr size_t kLongestChain = 12;
constexpr int64_t kMostTries = 64;
constexpr double kSmallestShareOfCache = 1.0 / 16;

double bytes_of(const RowChain& chain) {
  double most = 0;
  for (const RowChain::Member& member : chain.members()) {
    double bytes = 0;
    for (const Touch& touch : member.work->touches) bytes += touch.reached_bytes;
    most = std::max(most, bytes);
  }
  return most;
}

// Into `count` slices or a few more, with the least overlap.
std::optional<Slicing> overlapping(const RowChain& chain, int64_t count, int64_t end) {
  int64_t parts = 1;
  const RowChain::Member& first = chain.members()[0];
  for (int axis : first.row_axes) {
    parts *= first.compute->axes[axis].typical();
    const std::vector<int64_t> grid = parts > count ? chain.grid_of(parts) : std::vector<int64_t>{};
    if (grid.empty()) continue;
    const int64_t rows = grid.back();
    const int64_t outer = parts / rows;
    std::optional<Slicing> best;
    for (int64_t along = (count + outer - 1) / outer; along * outer < end && along < rows; ++along) {
      const Slicing slicing{parts, (rows / along) + (rows % along), rows / along};
      if (!best || slicing.size * best->step < best->size * slicing.step) best = slicing;
    }
    return best;
  }
  return std::nullopt;
}

// One for each step of a ladder of counts, and at last a row for each.
std::vector<Slicing> slicings_of(const RowChain& chain, const Machine& machine) {
  const int64_t rows = chain.rows();
  const auto finest = static_cast<int64_t>(bytes_of(chain) / (kSmallestShareOfCache * machine.own_cache.bytes));
  const int64_t most = std::min(rows, std::max<int64_t>(finest, 4 * machine.threads));
  const bool can_overlap = chain.can_repeat_rows() || chain.has_varying_sizes();
  std::vector<Slicing> all;
  for (int64_t count = 2, next = 0; count <= most; count = next) {
    next = count + std::max<int64_t>(1, count / 3);
    int64_t even = count;
    while (even < next && (rows % even != 0 || chain.grid_of(even).empty())) ++even;
    if (even < next) {
      all.push_back({even});
    } else if (const auto uneven =
                   can_overlap ? overlapping(chain, count, std::min(next, count + kMostTries)) : std::nullopt) {
      all.push_back(*uneven);
    }
  }
  if (!chain.grid_of(rows).empty()) all.push_back({rows});
  return all;
}

// Whether it has two products without weights, which all slices would read, and keeps the results of the first to
// itself.
bool hides_a_product(const RowChain& chain) {
  const auto is_batched = [](const RowChain::Member& member) {
    return member.work->is_product && std::ranges::all_of(member.compute->factors(), [&](ir::ScalarId factor) {
             return std::ranges::any_of(
                 member.row_axes, [&](int axis) { return index::contains(member.compute->body[factor].axes, axis); });
           });
  };
  const auto first = std::ranges::find_if(chain.members(), is_batched);
  return std::ranges::count_if(chain.members(), is_batched) > 1 && chain.is_private(first->work->touches[0].tensor);
}

struct Choice {
  double saved = 0;  // cycles, with the chains that follow
  std::optional<RowChain> chain;
  Slicing slicing;
};

// The best from one compute on. `later[i]` is the best from i computes further on.
Choice choose(std::span<const ir::Compute> computes, std::span<const RowWork> work, std::span<const Choice> later,
              const AccessCounts& accesses, const Machine& machine) {
  Choice best{later[1].saved};
  RowChain chain(accesses);
  double credit = 0;
  for (size_t length = 1; length <= std::min(computes.size(), kLongestChain); ++length) {
    chain.add(computes[length - 1], work[length - 1]);
    const bool is_small = bytes_of(chain) <= machine.own_cache.bytes;
    // Small computes lose nothing to the cache, but one thread can save their launches.
    const bool may_join = is_small && machine.launch_cycles > 0;
    if ((chain.rows() == 1 && !may_join) || chain.tensor_count() > machine.most_tensors) break;
    std::vector<Slicing> slicings;
    const bool may_save_barriers =
        machine.barrier_cycles > 0 && bytes_of(chain) >= kSmallestShareOfCache * machine.own_cache.bytes;
    if (chain.rows() > 1 && chain.is_linked() && (may_join || may_save_barriers || !is_small))
      slicings = slicings_of(chain, machine);
    if (may_join && length > 1) slicings.emplace_back();
    const double unsliced = slicings.empty() ? 0 : unsliced_cycles(chain, machine);
    // These prices know nothing of tensor cores, so they would part the products of an attention. The judge decides.
    if (machine.launch_cycles > 0 && credit == 0 && hides_a_product(chain)) credit = unsliced;
    for (const Slicing& slicing : slicings) {
      const double saved = credit + unsliced - sliced_cycles(chain, slicing, machine) + later[length].saved;
      if (saved > best.saved && (!chain.has_varying_sizes() || chain.varying_slices(slicing)))
        best = {saved, chain, slicing};
    }
  }
  return best;
}

}  // namespace

std::map<size_t, SlicedChain> slice_chains(ir::Graph& graph, std::span<const ir::Compute> computes,
                                           const AccessCounts& accesses, const Machine& machine,
                                           const ChainJudge& accepts) {
  if (computes.size() < 2) return {};
  std::vector<RowWork> work;
  work.reserve(computes.size());
  for (const ir::Compute& compute : computes) work.push_back(row_work_of(graph, compute));
  std::vector<Choice> best(computes.size() + 1);
  const auto choose_at = [&](size_t first, size_t most) {
    best[first] = choose(computes.subspan(first, most), std::span(work).subspan(first), std::span(best).subspan(first),
                         accesses, machine);
  };
  for (size_t first = computes.size(); first-- > 0;) choose_at(first, computes.size() - first);
  std::map<size_t, SlicedChain> chains;
  for (size_t first = 0; first < computes.size();) {
    const auto& [saved, rows, slicing] = best[first];
    if (!rows) {
      ++first;
      continue;
    }
    const size_t length = rows->members().size();
    SlicedChain chain = cut_chain(graph, *rows, slicing);
    if (accepts && !accepts(chain, computes.subspan(first, length))) {
      choose_at(first, length - 1);
      continue;
    }
    chains.emplace(first, std::move(chain));
    first += length;
  }
  return chains;
}

}  // namespace steppe::schedule
