#include "compiler/memory_cache.h"

namespace steppe::compiler {

std::optional<codegen::NativeCode> MemoryCache::find(const codegen::Fingerprint& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void MemoryCache::add(const codegen::Fingerprint& key, const codegen::NativeCode& code) {
  const std::scoped_lock lock(mutex_);
  if (index_.contains(key)) return;  // two threads compiled it at once
  entries_.emplace_front(key, code);
  bytes_ += code.bytes;
  index_.emplace(key, entries_.begin());
  for (; bytes_ > limit_; entries_.pop_back()) {
    bytes_ -= entries_.back().second.bytes;
    index_.erase(entries_.back().first);
  }
}

}  // namespace steppe::compiler
