#include "pjrt/compile_options.h"

#include <fmt/core.h>

#include "steppe/error.h"

namespace steppe::pjrt {
namespace {

using std::uint64_t;

// Field numbers, from xla/pjrt/proto/compile_options.proto.
constexpr uint64_t kBuildOptions = 3;
constexpr uint64_t kReplicas = 4;
constexpr uint64_t kPartitions = 5;

enum WireType : std::uint8_t { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };

std::string_view take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) {
    throw InputError(
        fmt::format("the compile options are cut: a field needs {} bytes, but {} remain", size, rest.size()));
  }
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = static_cast<unsigned char>(take(rest, 1)[0]);
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return value;
  }
  throw InputError("the compile options have a number of more than 64 bits");
}

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;
};

Field take_field(std::string_view& rest) {
  const uint64_t tag = take_varint(rest);
  const uint64_t number = tag / 8;
  switch (tag % 8) {
    case kVarint: return {.number = number, .integer = take_varint(rest)};
    case kEightBytes: return {.number = number, .bytes = take(rest, 8)};
    case kSized: return {.number = number, .bytes = take(rest, take_varint(rest))};
    case kFourBytes: return {.number = number, .bytes = take(rest, 4)};
    default:
      throw InputError(fmt::format("field {} of the compile options has the unknown wire type {}", number, tag % 8));
  }
}

}  // namespace

DeviceCounts read_device_counts(std::string_view compile_options) {
  DeviceCounts counts;
  while (!compile_options.empty()) {
    Field outer = take_field(compile_options);
    while (outer.number == kBuildOptions && !outer.bytes.empty()) {
      const Field field = take_field(outer.bytes);
      if (field.number == kReplicas) counts.replicas = static_cast<std::int64_t>(field.integer);
      if (field.number == kPartitions) counts.partitions = static_cast<std::int64_t>(field.integer);
    }
  }
  return counts;
}

}  // namespace steppe::pjrt
