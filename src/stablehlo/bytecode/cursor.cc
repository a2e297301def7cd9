#include "stablehlo/bytecode/cursor.h"

#include <bit>
#include <cstring>

#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {

static_assert(std::endian::native == std::endian::little);

void Cursor::expect_end() {
  item_offset_ = offset_;
  if (!at_end()) fail_corrupt("{} has {} left over", name_, counted(remaining(), "byte"));
}

std::string_view Cursor::bytes(uint64_t count) {
  item_offset_ = offset_;
  if (count > rest_.size()) {
    fail("the bytecode is cut short or corrupt: {} has {} left, expected {} or more", name_,
         counted(remaining(), "byte"), count);
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  offset_ += count;
  return taken;
}

Cursor Cursor::part(uint64_t size, const char* name) {
  const size_t start = offset_;
  return {bytes(size), start, name};
}

// The first byte's trailing zeros count the bytes after it.
uint64_t Cursor::varint() {
  const int size = at_end() ? 1 : 1 + std::countr_zero(static_cast<std::uint8_t>(rest_[0]));
  const std::string_view encoded = bytes(size);
  uint64_t value = 0;
  if (size == 9) {
    std::memcpy(&value, &encoded[1], 8);
    return value;
  }
  for (int i = 0; i < size; ++i) value |= uint64_t{static_cast<std::uint8_t>(encoded[i])} << (8 * i);
  return value >> size;
}

int64_t Cursor::signed_varint() {
  const auto [magnitude, negative] = flagged();
  return static_cast<int64_t>(negative ? ~magnitude : magnitude);
}

Cursor::Flagged Cursor::flagged() {
  const uint64_t value = varint();
  return {value >> 1, (value & 1) != 0};
}

size_t Cursor::check_count(uint64_t count, std::string_view noun) const {
  if (count > remaining()) {
    fail_corrupt("got {}, but {} has only {} left", counted(count, noun), name_, counted(remaining(), "byte"));
  }
  return count;
}

size_t Cursor::check_index(uint64_t index, size_t size, std::string_view noun) const {
  if (index >= size) fail_corrupt("got {} {}, expected a number below {}", noun, index, size);
  return index;
}

void Cursor::throw_error(std::string_view prefix, std::string_view message) const {
  throw SourceError({}, "byte {}: {}{}", item_offset_, prefix, message);
}

}  // namespace steppe::stablehlo::bytecode
