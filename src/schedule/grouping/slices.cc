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
    for (const Touch& touch : member.work->touches) bytes += touch.bytes;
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
  for (int64_t count = 2, end = 0; count <= most; count = end) {
    const int64_t next = count + std::max<int64_t>(1, count / 3);
    end = next;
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
  for (size_t length = 1; length <= std::min(computes.size(), kLongestChain); ++length) {
    chain.add(computes[length - 1], work[length - 1]);
    if (chain.rows() == 1) break;
    if (!chain.is_linked() || bytes_of(chain) <= machine.own_cache.bytes) continue;
    const double unsliced = unsliced_cycles(chain, machine);
    for (const Slicing& slicing : slicings_of(chain, machine)) {
      const double saved = unsliced - sliced_cycles(chain, slicing, machine) + later[length].saved;
      if (saved > best.saved && (!chain.has_varying_sizes() || chain.varying_slices(slicing)))
        best = {saved, chain, slicing};
    }
  }
  return best;
}

}  // namespace

std::map<size_t, SlicedChain> slice_chains(ir::Graph& graph, std::span<const ir::Compute> computes,
                                           const AccessCounts& accesses, const Machine& machine) {
  if (computes.size() < 2) return {};
  std::vector<RowWork> work;
  work.reserve(computes.size());
  for (const ir::Compute& compute : computes) work.push_back(row_work_of(graph, compute));
  std::vector<Choice> best(computes.size() + 1);
  for (size_t first = computes.size(); first-- > 0;) {
    best[first] = choose(computes.subspan(first), std::span(work).subspan(first), std::span(best).subspan(first),
                         accesses, machine);
  }
  std::map<size_t, SlicedChain> chains;
  for (size_t first = 0; first < computes.size();) {
    const auto& [saved, chain, slicing] = best[first];
    if (chain) chains.emplace(first, cut_chain(graph, *chain, slicing));
    first += chain ? chain->members().size() : 1;
  }
  return chains;
}

}  // namespace steppe::schedule
