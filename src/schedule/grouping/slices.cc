#include "schedule/grouping/slices.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/launch.h"
#include "schedule/analysis/rows.h"
#include "schedule/grouping/varying_slices.h"

namespace steppe::schedule {
namespace {

using ir::Compute;
using ir::Expr;
using ir::TensorId;

constexpr size_t kLongestChain = 12;
constexpr int kSlicesPerThread = 4;
// A kernel that takes more steps for each element that it touches is bound by arithmetic.
constexpr double kMostReuse = 2;
// One that gathers from its rows has no blocks to gain from.
constexpr double kMostTaps = 16;
constexpr int64_t kMostTries = 4096;
// A slice of a contraction must use each element that all slices share about this often.
constexpr double kLeastRows = 32;
// More often if those do not stay in the cache, and then they may fill it only so many times.
constexpr double kLeastRowsIfUncached = 128;
constexpr double kMostCaches = 16;
// A convolution with more terms may have a better algorithm.
constexpr double kMostWindowTerms = 64;
// A tensor this much larger than the others of a contraction, as the scores of an attention are, is never stored whole.
constexpr double kLeastExpansion = 8;

struct Member {
  const Compute* compute = nullptr;
  std::vector<Touch> touches;
  std::vector<int> row_axes;
  bool is_product = false;  // a contraction that is bound by arithmetic

  // How many of the row axes a touch follows.
  size_t depth_of(const Touch& touch) const {
    return std::ranges::mismatch(row_axes, touch.row_axes).in1 - row_axes.begin();
  }
};

// In bytes.
struct Traffic {
  double by_rows = 0;    // of the whole tensors
  double busiest = 0;    // the most of that in one member
  double handed_on = 0;  // the most that one member takes from those before it
  double uncut = 0;      // the same among the members that no finer slices could cut, as a window spans their rows
  double repeated = 0;   // what each slice of the products reads that others read too
  bool has_expanded_tensor = false;
};

// The rows are cut into `parts`, and a slice takes `size` of those along the grid's last axis, every `step` parts. So
// where no good count divides the rows, slices overlap a little, and both store the same values there.
struct Slicing {
  int64_t parts = 1;
  int64_t size = 1;
  int64_t step = 1;

  int64_t count() const { return parts / step; }
};

class Chain {
 public:
  Chain(ir::Graph& graph, const Machine& machine)
      : graph_(graph), machine_(machine), cache_(static_cast<double>(machine.cache_bytes)) {}

  // After a failure only `paying_length` may be asked.
  bool try_add(const Compute& compute) {
    if (compute.sequential_axes() != 0 || !add_member(compute)) return false;
    const std::optional<Slicing> slicing = choose_slicing();
    if (!slicing) return false;
    slicing_ = *slicing;
    if (has_varying_sizes()) {
      varying_ = varying_slices();
      if (!varying_) return false;
    }
    const double shared = shared_bytes(members_.size() - 1);
    if (members_.size() > 1 && shared == 0 && !has_products()) return false;
    if (shared > cache_ && all_are_linked() && !overflows_needlessly()) paying_ = members_.size();
    return true;
  }

  // Whether the tensors that are far larger than the others have had their last readers, so that more members could
  // only hinder.
  bool is_complete(const std::map<TensorId, int>& accesses) const {
    const auto bytes_of = [&](TensorId tensor) { return graph_.type_of(tensor).byte_size(); };
    if (std::ranges::none_of(members_, expands)) return false;
    const int64_t largest = bytes_of(std::ranges::max(written_, {}, bytes_of));
    return std::ranges::all_of(written_, [&](TensorId tensor) {
      return 4 * bytes_of(tensor) < largest || touch_counts_.at(tensor) == accesses.at(tensor);
    });
  }

  // Up to the last compute that finds much of its data in the cache.
  size_t paying_length() const { return paying_; }

  SlicedChain slice(const std::map<TensorId, int>& accesses) {
    SlicedChain chain{.bytes = static_cast<int64_t>(traffic_of(slicing_.parts).by_rows)};
    int64_t outer = 1;
    for (int64_t level : levels_of(slicing_.parts)) chain.grid.push_back(level / std::exchange(outer, level));
    std::map<TensorId, int> inside;
    for (const Member& member : members_) count_accesses(*member.compute, inside);
    for (TensorId tensor : written_) {
      if (inside[tensor] != accesses.at(tensor) || inside[tensor] == 1) continue;
      const Expr elements = row_of(tensor) * (varying_ ? varying_->most_rows() : slicing_.size);
      private_[tensor] =
          chain.private_tensors.emplace_back(graph_.add_flat_tensor(graph_.type_of(tensor).element, elements));
      graph_.tensors.back().values = graph_.tensors[tensor].values;
    }
    const Expr first_row = varying_ ? varying_->first_row() : number_along(chain.grid, 0, chain.grid.size());
    for (const Member& member : members_) {
      add_slice(member,
                varying_ ? varying_->box_of({member.compute, cuttable_axes(member)}) : box_of(member, chain.grid),
                first_row, chain);
    }
    chain.grid.back() = last_count(chain.grid);
    if (varying_) {
      chain.grid = varying_->typical_grid();
      chain.cuts = varying_->cuts();
    }
    return chain;
  }

 private:
  bool has_varying_sizes() const {
    return std::ranges::any_of(members_, [](const Member& member) { return member.compute->varying_axes() != 0; });
  }

  std::optional<VaryingSlices> varying_slices() const {
    std::vector<RowWalk> walks;
    walks.reserve(members_.size());
    for (const Member& member : members_) walks.push_back({member.compute, cuttable_axes(member)});
    return VaryingSlices::of(walks, static_cast<double>(slicing_.parts) / static_cast<double>(slicing_.size));
  }

  // The elements of a tensor that the chain hands on, in one of the parts that its rows are cut into.
  Expr row_of(TensorId tensor) const {
    return *exact_quotient(graph_.type_of(tensor).count(), varying_ ? varying_->rows() : slicing_.parts);
  }

  bool add_member(const Compute& compute) {
    Member member{&compute, touches_of(graph_, compute)};
    const auto link = std::ranges::find_if(
        member.touches, [&](const Touch& touch) { return !touch.is_store && written_.contains(touch.tensor); });
    member.row_axes = (link == member.touches.end() ? member.touches[0] : *link).row_axes;
    if (member.row_axes.empty()) return false;
    double largest = 0;
    double most_reuse = kMostReuse;
    for (const Touch& touch : member.touches) {
      if (member.depth_of(touch) == 0) continue;
      largest = std::max(largest, static_cast<double>(graph_.type_of(touch.tensor).element_count()));
      if (touch.is_gather) most_reuse = kMostTaps;
    }
    member.is_product = compute.volume() > most_reuse * largest;
    const ir::AxisSet summed = compute.reduction_axes();
    const bool has_large_window =
        compute.is_convolution && std::popcount(summed) > 1 && compute.volume(summed) > kMostWindowTerms;
    if (member.is_product && (!compute.is_contraction() || has_large_window)) return false;
    for (const Touch& touch : member.touches) {
      ++touch_counts_[touch.tensor];
      if (touch.is_store) written_.insert(touch.tensor);
    }
    members_.push_back(std::move(member));
    return true;
  }

  bool has_products() const { return std::ranges::any_of(members_, &Member::is_product); }

  // The row axes along which all that it hands on or takes over follows it.
  std::span<const int> cuttable_axes(const Member& member) const {
    size_t depth = member.row_axes.size();
    for (const Touch& touch : member.touches) {
      const bool is_passed = written_.contains(touch.tensor) && touch_counts_.at(touch.tensor) > 1;
      if (is_passed || (touch.is_store && !member.is_product)) depth = std::min(depth, member.depth_of(touch));
    }
    return std::span(member.row_axes).first(depth);
  }

  int64_t cuttable_rows(const Member& member) const {
    int64_t rows = 1;
    for (int axis : cuttable_axes(member)) rows *= member.compute->axes[axis].typical();
    return rows;
  }

  std::optional<std::vector<int64_t>> cut_of(const Member& member, int64_t slices) const {
    return cut_rows(*member.compute, cuttable_axes(member), slices);
  }

  // How many slices there are down to each axis of the grid. None if the members' boxes make no one grid.
  std::set<int64_t> levels_of(int64_t slices) const {
    std::set<int64_t> levels;
    for (const Member& member : members_) {
      const auto cut = cut_of(member, slices);
      if (!cut) return {};
      int64_t level = 1;
      for (int64_t parts : *cut) levels.insert(level *= parts);
    }
    const auto crosses = [](int64_t outer, int64_t inner) { return inner % outer != 0; };
    return std::ranges::adjacent_find(levels, crosses) == levels.end() ? levels : std::set<int64_t>{};
  }

  // Of the tensors that a member takes by rows, those that one before it touches.
  double shared_bytes(size_t position) const {
    std::map<TensorId, double> shared;
    for (const Touch& touch : members_[position].touches) {
      const auto has_it = [&](const Member& earlier) {
        return std::ranges::count(earlier.touches, touch.tensor, &Touch::tensor) != 0;
      };
      if (members_[position].depth_of(touch) > 0 && std::ranges::any_of(std::span(members_).first(position), has_it))
        shared[touch.tensor] = touch.bytes;
    }
    double bytes = 0;
    for (const auto& [tensor, size] : shared) bytes += size;
    return bytes;
  }

  bool all_are_linked() const {
    return std::ranges::all_of(members_, [&](const Member& member) {
      return std::ranges::any_of(member.touches, [&](const Touch& touch) {
        return member.depth_of(touch) > 0 &&
               touch_counts_.at(touch.tensor) > std::ranges::count(member.touches, touch.tensor, &Touch::tensor);
      });
    });
  }

  // Into how many parts the slices cut a touch.
  static double parts_of(const Member& member, const Touch& touch, const std::vector<int64_t>& cut) {
    double parts = 1;
    for (size_t i = 0; i < cut.size(); ++i)
      parts *= index::contains(touch.axes, member.row_axes[i]) ? static_cast<double>(cut[i]) : 1;
    return parts;
  }

  // Without `slices`, as if only the outermost row axes were cut.
  Traffic traffic_of(std::optional<int64_t> slices) const {
    Traffic traffic;
    std::set<TensorId> counted;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Member& member = members_[i];
      const std::vector<int64_t> cut = slices ? *cut_of(member, *slices) : std::vector<int64_t>{2};
      std::map<TensorId, double> own;
      for (const Touch& touch : member.touches) {
        const double parts = parts_of(member, touch, cut);
        if (member.is_product ? parts < volume(cut) : member.depth_of(touch) == 0) {
          traffic.repeated += member.is_product ? touch.bytes / parts : 0;
        } else if (own.emplace(touch.tensor, touch.bytes).second && counted.insert(touch.tensor).second) {
          traffic.by_rows += touch.bytes;
        }
      }
      double bytes = 0;
      for (const auto& [tensor, size] : own) bytes += size;
      traffic.busiest = std::max(traffic.busiest, bytes);
      traffic.handed_on = std::max(traffic.handed_on, shared_bytes(i));
      if (cuttable_rows(member) == slices) traffic.uncut = std::max(traffic.uncut, shared_bytes(i));
      traffic.has_expanded_tensor = traffic.has_expanded_tensor || expands(member);
    }
    return traffic;
  }

  static bool expands(const Member& member) {
    const Compute& compute = *member.compute;
    const double outputs = compute.volume(compute.output_axes());
    return member.is_product && !compute.is_convolution &&
           std::ranges::all_of(compute.factors(), [&](ir::ScalarId factor) {
             return kLeastExpansion * compute.volume(compute.body[factor].axes) <= outputs;
           });
  }

  bool suits(const Member& member, Slicing slicing, bool is_forced) const {
    const int64_t slices = slicing.parts;
    const std::vector<int64_t> cut = *cut_of(member, slices);
    double largest = 0;
    for (const Touch& touch : member.touches) largest = std::max(largest, touch.bytes);
    return std::ranges::all_of(member.touches, [&](const Touch& touch) {
      const double parts = parts_of(member, touch, cut);
      if (!member.is_product)
        return has_products() || member.depth_of(touch) > 0 || touch.bytes * kSlicesPerThread <= largest;
      const bool is_factor = (touch.axes & member.compute->reduction_axes()) != 0;
      const double uses =
          member.compute->volume(~touch.axes) * parts * static_cast<double>(slicing.size) / static_cast<double>(slices);
      return !is_factor || parts == static_cast<double>(slices) ||
             (touch.bytes / parts <= cache_ / 2
                  ? uses >= kLeastRows
                  : is_forced && uses >= kLeastRowsIfUncached && touch.bytes / parts <= kMostCaches * cache_);
    });
  }

  bool works(Slicing slicing, const Traffic& rough) const {
    const int64_t slices = slicing.count();
    const auto suited = [&](const Member& member) { return suits(member, slicing, rough.has_expanded_tensor); };
    if (levels_of(slicing.parts).empty() || !std::ranges::all_of(members_, suited)) return false;
    const auto count = static_cast<double>(slices);
    if (!has_products()) return slices >= int64_t{kSlicesPerThread} * machine_.threads;
    constexpr double kLeastBalance = 0.8;
    if (count < kLeastBalance * static_cast<double>(round_up(slices, machine_.threads))) return false;
    // What does not stay in the cache from slice to slice must cost less than the rows that do.
    const Traffic traffic = traffic_of(slicing.parts);
    const double shared_room = static_cast<double>(machine_.shared_cache_bytes) / (2 * machine_.threads);
    return rough.has_expanded_tensor ||
           (traffic.busiest / count <= std::max(2 * cache_, traffic.uncut > 0 ? shared_room : 0) &&
            (traffic.repeated <= cache_ / 2 || traffic.repeated <= 2 * traffic.handed_on / count));
  }

  // Slices may overflow into the shared cache for a tensor that would else go to main memory. For any other, a shorter
  // chain with finer slices does better.
  bool overflows_needlessly() const {
    const Traffic traffic = traffic_of(slicing_.parts);
    return has_products() && !traffic.has_expanded_tensor &&
           traffic.busiest > 2 * std::max(cache_ * static_cast<double>(slicing_.count()), traffic.uncut);
  }

  std::optional<Slicing> choose_slicing() const {
    const Traffic rough = traffic_of(std::nullopt);
    if (rough.by_rows <= cache_) return std::nullopt;
    const double filling = has_products() ? 2 * rough.busiest / cache_ : 4 * rough.by_rows / cache_;
    const int64_t wanted =
        std::max(static_cast<int64_t>(std::ceil(filling)), int64_t{kSlicesPerThread} * machine_.threads);
    const std::optional<int64_t> even = count_slices(wanted, rough);
    if (rough.has_expanded_tensor && 2 * even.value_or(0) < wanted) {
      const std::optional<Slicing> uneven = overlapping_slices(wanted, rough);
      if (uneven && uneven->count() > 2 * even.value_or(0)) return uneven;
    }
    return even ? std::optional(Slicing{*even}) : std::nullopt;
  }

  // The most up to `wanted`. None if a tensor changes, as then a row cannot be done twice.
  std::optional<Slicing> overlapping_slices(int64_t wanted, const Traffic& rough) const {
    constexpr int64_t kRowsForEachRepeated = 8;
    std::set<TensorId> seen;
    for (const Member& member : members_) {
      for (const Touch& touch : std::views::reverse(member.touches)) {
        if (!seen.insert(touch.tensor).second && touch.is_store) return std::nullopt;
      }
    }
    int64_t parts = 1;
    for (int axis : cuttable_axes(members_[0])) {
      const std::set<int64_t> levels = levels_of(parts *= members_[0].compute->axes[axis].typical());
      if (levels.empty()) continue;
      const int64_t outer = levels.size() == 1 ? 1 : *std::next(levels.rbegin());
      const int64_t rows = parts / outer;
      const auto most = std::min({ceil_div(wanted, outer), rows / static_cast<int64_t>(kLeastRows), kMostTries});
      for (int64_t count = most; count > 1; --count) {
        const Slicing slicing{parts, (rows / count) + (rows % count), rows / count};
        if (rows % count * kRowsForEachRepeated <= slicing.step && works(slicing, rough)) return slicing;
      }
    }
    return std::nullopt;
  }

  // The fewest that fit in the cache and keep the threads busy. Failing that, the most that there can be.
  std::optional<int64_t> count_slices(int64_t wanted, const Traffic& rough) const {
    int64_t rows = 0;
    for (const Member& member : members_) rows = std::gcd(rows, cuttable_rows(member));
    for (int64_t slices = wanted; slices <= std::min({rows, 16 * wanted, wanted + kMostTries}); ++slices) {
      if (rows % slices == 0 && works({slices}, rough)) return slices;
    }
    if (!has_products()) {
      const bool rows_fit = rows < wanted && rough.handed_on / static_cast<double>(rows) <= cache_;
      return rows_fit && works({rows}, rough) ? std::optional(rows) : std::nullopt;
    }
    for (int64_t slices = std::min({rows, wanted - 1, kMostTries}); slices > 1; --slices) {
      if (rows % slices == 0 && works({slices}, rough)) return slices;
    }
    return std::nullopt;
  }

  int64_t last_count(const std::vector<int64_t>& parts) const {
    return ((parts.back() - slicing_.size) / slicing_.step) + 1;
  }

  // The number of the slice's first part, among those of a range of the grid's axes.
  Expr number_along(const std::vector<int64_t>& parts, size_t begin, size_t end) const {
    Expr number;
    for (size_t i = begin; i < end; ++i) {
      const bool is_last = i + 1 == parts.size();
      const Expr slice =
          block_symbol(origin_slot(static_cast<int>(i)), {0, (is_last ? last_count(parts) : parts[i]) - 1});
      number = number * parts[i] + slice * (is_last ? slicing_.step : 1);
    }
    return number;
  }

  VaryingSlices::Box box_of(const Member& member, const std::vector<int64_t>& grid) const {
    const std::vector<int64_t> cut = *cut_of(member, slicing_.parts);
    const size_t count = member.compute->axes.size();
    VaryingSlices::Box box{std::vector<Expr>(count), member.compute->axes, std::vector<uint64_t>(count)};
    for (size_t i = 0, end = 0; i < cut.size(); ++i) {
      const int axis = member.row_axes[i];
      const size_t begin = end;
      for (int64_t left = cut[i]; left > 1; left /= grid[end++]) box.grid_axes[axis] |= uint64_t{1} << end;
      box.axes[axis].extent /= cut[i];
      box.origins[axis] = number_along(grid, begin, end) * box.axes[axis].extent;
      if (i + 1 == cut.size()) box.axes[axis].extent *= slicing_.size;
    }
    return box;
  }

  void add_slice(const Member& member, VaryingSlices::Box box, const Expr& first_row, SlicedChain& chain) const {
    const Compute& whole = *member.compute;
    auto& [axes, sizes, grid_axes] = box;
    Compute& part = chain.computes.emplace_back(Compute{.sources = whole.sources});
    for (size_t axis = 0; axis < sizes.size(); ++axis) axes[axis] += part.add_axis(sizes[axis]);
    copy_with_private_tensors(whole, part, axes, first_row);

    std::array<uint64_t, 2>& factor_axes = chain.factor_axes.emplace_back();
    const std::vector<ir::ScalarId> factors = whole.factors();
    for (size_t i = 0; i < factors.size(); ++i) {
      for (int axis = 0; axis < whole.axis_count(); ++axis)
        factor_axes[i] |= index::contains(whole.body[factors[i]].axes, axis) ? grid_axes[axis] : 0;
    }
  }

  void copy_with_private_tensors(const Compute& whole, Compute& part, const std::vector<Expr>& axes,
                                 const Expr& number) const {
    ir::BodyCopier copy(whole.body, part.body, axes);
    copy.replace_with([&](ir::ScalarId id) -> std::optional<ir::ScalarId> {
      const ir::Scalar& load = whole.body[id];
      if (load.kind != ir::Scalar::Kind::kLoad || !private_.contains(load.source)) return std::nullopt;
      const Expr offset = copy(load.indices)[0] - number * row_of(load.source);
      return part.body.load(private_.at(load.source), load.type, {offset}, copy(load.guard), copy(load.shifts()));
    });
    copy_reductions(whole, part, copy);
    copy_stores(whole, part, copy);
    for (ir::Store& store : part.stores) {
      if (!private_.contains(store.tensor)) continue;
      store.indices[0] = store.indices[0] - number * row_of(store.tensor);
      store.tensor = private_.at(store.tensor);
    }
  }

  ir::Graph& graph_;
  const Machine& machine_;
  double cache_;
  std::vector<Member> members_;
  std::set<TensorId> written_;
  std::map<TensorId, int64_t> touch_counts_;
  std::map<TensorId, TensorId> private_;
  Slicing slicing_;
  std::optional<VaryingSlices> varying_;
  size_t paying_ = 0;
};

}  // namespace

void count_accesses(const Compute& compute, std::map<TensorId, int>& counts) {
  for (ir::ScalarId load : compute.loads()) ++counts[compute.body[load].source];
  for (const ir::Store& store : compute.stores) ++counts[store.tensor];
}

std::optional<SlicedChain> slice_chain(ir::Graph& graph, std::span<const Compute> computes,
                                       const std::map<TensorId, int>& accesses, const Machine& machine) {
  if (computes.size() < 2) return std::nullopt;
  Chain longest(graph, machine);
  for (const Compute& compute : computes.first(std::min(computes.size(), kLongestChain))) {
    if (!longest.try_add(compute) || longest.is_complete(accesses)) break;
  }
  if (longest.paying_length() == 0) return std::nullopt;
  Chain chain(graph, machine);
  for (const Compute& compute : computes.first(longest.paying_length())) chain.try_add(compute);
  return chain.slice(accesses);
}

}  // namespace steppe::schedule
