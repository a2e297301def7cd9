#include "schedule/launches/memory_plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/arithmetic.h"
#include "base/element_type.h"
#include "steppe/error.h"

namespace steppe::schedule {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kLargestArena = int64_t{1} << 62U;

// Best fit, with neighbouring gaps joined.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [gap, offset] = *fit;
      remove(offset);
      if (gap > bytes) add(offset + bytes, gap - bytes);
      return offset;
    }
    const int64_t offset = absorb_gap_before(size_);
    size_ = offset + bytes;
    if (size_ > kLargestArena) throw InputError("the program's temporaries need more than 2^62 bytes");
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += remove(end);
    const int64_t start = absorb_gap_before(offset);
    add(start, end - start);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  int64_t absorb_gap_before(int64_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return offset;
    const auto [start, bytes] = *std::prev(next);
    return start + bytes == offset ? offset - remove(start) : offset;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> temporaries) {
  std::vector<std::tuple<int, bool, size_t>> events;  // when, whether it ends, which
  for (size_t i = 0; i < temporaries.size(); ++i) {
    events.emplace_back(temporaries[i].first, false, i);
    events.emplace_back(temporaries[i].last, true, i);
  }
  std::ranges::sort(events);
  MemoryPlan plan{.offsets = std::vector<int64_t>(temporaries.size())};
  Arena arena;
  for (const auto& [when, ends, which] : events) {
    const int64_t bytes = round_up(temporaries[which].bytes, kAlignment);
    if (ends) {
      arena.give_back(plan.offsets[which], bytes);
    } else {
      plan.offsets[which] = arena.take(bytes);
    }
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace steppe::schedule
