// The kernel cache's files, which any number of processes and threads may share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/cpu/fingerprint.h"

namespace steppe::compiler {

// The files hold code that will run, so only those that no other user could have written are read.
class DiskCache {
 public:
  static constexpr std::int64_t kDefaultLimit = std::int64_t{256} << 20;

  struct Usage {
    std::int64_t entries = 0;
    std::int64_t bytes = 0;  // in whole blocks
  };

  // Touches nothing yet. The files go in a folder of their own under `root`.
  explicit DiskCache(const std::filesystem::path& root, std::int64_t limit = kDefaultLimit);

  const std::filesystem::path& folder() const { return folder_; }
  std::int64_t limit() const { return limit_; }

  // A failure of these is logged, and counts as a missing entry.
  std::optional<std::string> load(const codegen::Fingerprint& key) const;
  void store(const codegen::Fingerprint& key, std::string_view contents) const;

  // These throw Error. `clear` leaves any file that is not the cache's, and gives what it removed.
  Usage usage() const;
  Usage clear() const;
  // The same for the graphs that `steppe.torch` keeps beside the kernels.
  Usage usage_of_traces() const;
  Usage clear_traces() const;

 private:
  std::filesystem::path folder_;
  std::int64_t limit_;
};

}  // namespace steppe::compiler
