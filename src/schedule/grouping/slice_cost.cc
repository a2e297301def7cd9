#include "schedule/grouping/slice_cost.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "schedule/analysis/blocks.h"

namespace steppe::schedule {
namespace {

using Member = RowChain::Member;

// Of arithmetic and waiting for memory, this share of the shorter is not hidden behind the longer.
constexpr double kExposedShare = 0.5;
// A stored line is fetched, and later written back.
constexpr double kStoreMisses = 2;
// For each member of each slice: the call, and the first and last trips of its loops.
constexpr double kStageCycles = 200;
// For a line of a factor that a slice takes anew, and so must pack or read in short rows again.
constexpr double kFactorCycles = 3;
// A slice has no blocks, so it fetches a factor's element again for each register tile, which has about this many uses.
constexpr double kUsesInTile = 16;
// Nor does it prefetch the next block, or pick its cuts for the sake of its tiles.
constexpr double kProductSlowdown = 1.03;
// The last slice ends late by this share of one.
constexpr double kLateShare = 0.25;

double arithmetic_cycles(const Member& member, const Machine& machine) {
  const double lanes =
      machine.vector_bytes / std::max<double>(size_of(ElementType::kFloat32), member.work->touches[0].bytes);
  return member.work->instructions / (lanes * machine.vectors_per_cycle);
}

// What one run of a member needs of one tensor.
struct Use {
  ir::TensorId tensor = 0;
  double bytes = 0;  // in whole lines
  double whole_bytes = 0;
  bool is_store = false;
  bool keeps_rows = true;
  double terms = 0;  // for each element, if it is a factor
};

// `cut` is empty for all rows. A slice takes `size` parts along its last axis.
std::vector<Use> uses_of(const Member& member, std::span<const int64_t> cut, int64_t size) {
  const ir::Compute& compute = *member.compute;
  std::vector<Use> uses;
  for (const Touch& touch : member.work->touches) {
    Use use{touch.tensor, touch.reached_bytes, touch.reached_bytes, touch.is_store,
            member.depth_of(touch) >= cut.size()};
    double run = touch.reached_bytes;
    if (member.work->is_product && (touch.axes & compute.reduction_axes()) != 0)
      use.terms = compute.volume(~touch.axes);
    for (size_t i = 0; i < cut.size(); ++i) {
      const int axis = member.row_axes[i];
      const double share = static_cast<double>(i + 1 == cut.size() ? size : 1) / static_cast<double>(cut[i]);
      (index::contains(touch.axes, axis) ? use.bytes : use.terms) *= share;
      if (touch.strides[axis] != 0) {
        run = std::min(run, share * static_cast<double>(std::abs(touch.strides[axis]) * compute.axes[axis].typical() *
                                                        touch.bytes));
      }
    }
    // Short runs waste part of a line, and start a stream anew.
    use.bytes = std::min(touch.reached_bytes, use.bytes * (1 + (2 * kLineBytes / run)));
    const auto same = std::ranges::find(uses, touch.tensor, &Use::tensor);
    if (same == uses.end()) {
      uses.push_back(use);
    } else {
      same->bytes = std::max(same->bytes, use.bytes);
    }
  }
  return uses;
}

// The uses of each member in one pass through the chain.
class Pass {
 public:
  Pass(const RowChain& chain, std::optional<Slicing> slicing) {
    for (const Member& member : chain.members()) {
      uses_.push_back(slicing ? uses_of(member, *member.cut_into(slicing->parts), slicing->size)
                              : uses_of(member, {}, 1));
    }
  }

  std::span<const Use> operator[](size_t member) const { return uses_[member]; }

  // The last member before this one that has the same part of the tensor.
  std::optional<size_t> last_user(size_t member, const Use& use) const {
    for (size_t earlier = member; use.keeps_rows && earlier-- > 0;) {
      const auto same = std::ranges::find(uses_[earlier], use.tensor, &Use::tensor);
      if (same != uses_[earlier].end() && same->keeps_rows) return earlier;
    }
    return std::nullopt;
  }

  double all_bytes(double Use::* field = &Use::bytes) const { return bytes_of(0, uses_.size() - 1, field); }

  double bytes_of(size_t first, size_t last, double Use::* field = &Use::bytes) const {
    double bytes = 0;
    for (size_t member = first; member <= last; ++member) {
      for (const Use& use : uses_[member]) {
        const std::optional<size_t> earlier = last_user(member, use);
        if (!earlier || *earlier < first) bytes += use.*field;
      }
    }
    return bytes;
  }

 private:
  std::vector<std::vector<Use>> uses_;
};

double misses_of(const Use& use) { return (use.is_store ? kStoreMisses : 1) * use.bytes / kLineBytes; }

// For a line that an earlier launch used, so many bytes of all threads ago.
double miss_after_launch(const Machine& machine, double bytes) {
  if (machine.launch_cycles == 0) return machine.miss_cycles(bytes / machine.threads);
  return machine.own_cache.miss_cycles + machine.shared_cache.cycles_after(bytes);
}

}  // namespace

double unsliced_cycles(const RowChain& chain, const Machine& machine) {
  const Pass pass(chain, std::nullopt);
  const double first_use = miss_after_launch(machine, pass.all_bytes());
  double cycles = 0;
  for (size_t i = 0; i < chain.members().size(); ++i) {
    double waiting = 0;
    for (const Use& use : pass[i]) {
      const std::optional<size_t> last = pass.last_user(i, use);
      waiting += misses_of(use) * (last ? miss_after_launch(machine, pass.bytes_of(*last, i)) : first_use);
    }
    const double work = overlap(arithmetic_cycles(chain.members()[i], machine), waiting, kExposedShare);
    // The others wait for one thread, or all for the barrier.
    cycles += work + std::min(work * (machine.threads - 1), machine.barrier_cycles * machine.threads);
  }
  return cycles + (static_cast<double>(chain.members().size() - 1) * machine.launch_cycles * machine.threads);
}

double sliced_cycles(const RowChain& chain, Slicing slicing, const Machine& machine) {
  const Pass pass(chain, slicing);
  const auto slices = static_cast<double>(slicing.count());
  const double share = static_cast<double>(slicing.size) / static_cast<double>(slicing.parts);
  const double first_use = miss_after_launch(machine, pass.all_bytes(&Use::whole_bytes));
  double cycles = 0;
  for (size_t i = 0; i < chain.members().size(); ++i) {
    const Member& member = chain.members()[i];
    double arithmetic = share * arithmetic_cycles(member, machine) * (member.work->is_product ? kProductSlowdown : 1);
    // Scratch is shared by lifetime, so little more than the neighbours' data comes between two slices' uses.
    const double next_use = machine.miss_cycles(pass.bytes_of(i == 0 ? 0 : i - 1, i));
    double waiting = 0;
    for (const Use& use : pass[i]) {
      const std::optional<size_t> last = pass.last_user(i, use);
      const double fresh = chain.is_private(use.tensor) ? 0 : std::min(1.0, use.whole_bytes / (slices * use.bytes));
      const double again = use.keeps_rows ? next_use : machine.miss_cycles(pass.all_bytes());
      waiting +=
          misses_of(use) * (last ? machine.miss_cycles(pass.bytes_of(*last, i)) : std::lerp(again, first_use, fresh));
      if (use.terms == 0) continue;
      const double lines = use.bytes / kLineBytes;
      if (!use.keeps_rows) arithmetic += (1 - fresh) * lines * kFactorCycles;
      waiting += std::max(0.0, (use.terms / kUsesInTile) - 1) * lines * machine.miss_cycles(use.bytes);
    }
    cycles += kStageCycles + overlap(arithmetic, waiting, kExposedShare);
  }
  return cycles *
             (static_cast<double>(round_up(slicing.count(), machine.threads)) + (kLateShare * (machine.threads - 1))) +
         (machine.barrier_cycles * machine.threads);
}

}  // namespace steppe::schedule
