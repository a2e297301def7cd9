#include "schedule/cpu/plan_cache.h"

#include <algorithm>
#include <utility>

namespace steppe::schedule::cpu {

std::optional<PlanCache::Entry> PlanCache::find(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  newer_.insert(older_.extract(key));
  const auto entry = newer_.find(key);
  if (entry == newer_.end()) return std::nullopt;
  if (std::holds_alternative<Ranking>(entry->second)) return entry->second;
  TiledLaunch launch = std::get<TiledLaunch>(entry->second);
  const std::vector<ir::TensorId>& earlier = entry->first.tensors();
  for (EmittedStage& nest : launch.lowered.code) {
    for (ir::TensorId& tensor : nest.tensors) {
      if (!is_scratch(tensor)) tensor = key.tensors().at(std::ranges::find(earlier, tensor) - earlier.begin());
    }
  }
  return launch;
}

void PlanCache::add(PlanKey key, Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (newer_.size() >= capacity_) older_ = std::exchange(newer_, {});
  newer_.emplace(std::move(key), std::move(entry));
}

}  // namespace steppe::schedule::cpu
