#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "codegen/cpu/fingerprint.h"
#include "codegen/cpu/jit.h"

namespace steppe::compiler {

// Keeps the most recently used code loaded, for any thread. What it drops lives on in the programs that use it.
class MemoryCache {
 public:
  static constexpr size_t kDefaultLimit = size_t{64} << 20;

  explicit MemoryCache(size_t limit = kDefaultLimit) : limit_(limit) {}

  std::optional<codegen::NativeCode> find(const codegen::Fingerprint& key);
  void add(const codegen::Fingerprint& key, const codegen::NativeCode& code);

 private:
  using Entries = std::list<std::pair<codegen::Fingerprint, codegen::NativeCode>>;

  std::mutex mutex_;
  Entries entries_;  // the most recently used first
  std::map<codegen::Fingerprint, Entries::iterator> index_;
  size_t bytes_ = 0;
  size_t limit_;
};

}  // namespace steppe::compiler
