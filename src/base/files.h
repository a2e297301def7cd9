#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/whole_file.h"

namespace steppe {

// These throw InputError, also for more than `most_bytes`. A file of known size is refused before it is read.
std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes);
std::string read_stream(std::FILE* stream, std::string_view name, std::int64_t most_bytes);

// A folder of the user's. Readers of a file see the old one or the whole new one. Throws Error.
class OutputFolder {
 public:
  // Removes what killed writers left in it.
  explicit OutputFolder(std::filesystem::path path);

  void write(const std::string& name, const FillFile& fill) const;
  void write(const std::string& name, std::initializer_list<std::string_view> pieces) const;

 private:
  std::filesystem::path path_;
  Descriptor folder_;
  std::error_code why_not_open_;
};

// The same for a single file.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

}  // namespace steppe
