#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/descriptor.h"

namespace steppe::compiler {

// An open folder that belongs to this user, and that no other may write to. It follows no link inside it. Failures are
// Errors that name the file and the cause.
class PrivateFolder {
 public:
  struct File {
    std::string name;
    std::int64_t bytes = 0;
    std::chrono::nanoseconds modified{};
  };

  // Gives nothing if it does not exist.
  static std::optional<PrivateFolder> open(const std::filesystem::path& path);
  // Makes it and its parents if need be.
  static PrivateFolder create(const std::filesystem::path& path);

  // Gives nothing if it does not exist. Sets its time to now if it is older than `stale`.
  std::optional<std::string> read(const std::string& name, std::int64_t most_bytes, std::chrono::seconds stale) const;
  // Readers see the old file or all of the new one, unless the power is cut.
  void replace(const std::string& name, std::string_view contents) const;
  // Appends that many bytes, and gives the new size.
  std::int64_t grow(const std::string& name, std::int64_t bytes) const;
  // It need not exist.
  void remove(const std::string& name) const;
  // The regular files.
  std::vector<File> files() const;

 private:
  PrivateFolder(std::filesystem::path path, Descriptor folder) : path_(std::move(path)), folder_(std::move(folder)) {}
  Descriptor open_file(const std::string& name, int flags) const;

  std::filesystem::path path_;
  Descriptor folder_;
};

}  // namespace steppe::compiler
