#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace steppe::stablehlo::bytecode {

// Reads MLIR's primitive encodings from one part of a file. Nothing reads past the part's end, and every failure is a
// SourceError that names the offset in the file.
class Cursor {
 public:
  struct Flagged {
    std::uint64_t value;
    bool flag;
  };

  Cursor() = default;
  // `name` is a literal such as "the file".
  Cursor(std::string_view bytes, size_t offset, const char* name)
      : rest_(bytes), offset_(offset), item_offset_(offset), name_(name) {}

  size_t offset() const { return offset_; }
  size_t remaining() const { return rest_.size(); }
  bool at_end() const { return rest_.empty(); }
  void expect_end();

  std::uint8_t byte() { return bytes(1)[0]; }
  std::string_view bytes(std::uint64_t count);
  Cursor part(std::uint64_t size, const char* name);

  std::uint64_t varint();
  std::int64_t signed_varint();
  Flagged flagged();

  // Of items that follow and take a byte or more each, so a count is never larger than the file.
  size_t count(std::string_view noun) { return check_count(varint(), noun); }
  size_t check_count(std::uint64_t count, std::string_view noun) const;

  // Into a table of `size` entries.
  size_t index(size_t size, std::string_view noun) { return check_index(varint(), size, noun); }
  size_t check_index(std::uint64_t index, size_t size, std::string_view noun) const;

  // These name the offset of the item that was read last. The first is for what no writer would produce.
  template <typename... Args>
  [[noreturn]] void fail_corrupt(fmt::format_string<Args...> format, Args&&... args) const {
    throw_error("the bytecode is corrupt: ", fmt::format(format, std::forward<Args>(args)...));
  }
  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw_error("", fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  [[noreturn]] void throw_error(std::string_view prefix, std::string_view message) const;

  std::string_view rest_;
  size_t offset_ = 0;
  size_t item_offset_ = 0;
  const char* name_ = "";
};

}  // namespace steppe::stablehlo::bytecode
