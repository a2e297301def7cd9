#pragma once

#include <cstdint>
#include <string_view>

namespace steppe::pjrt {

struct DeviceCounts {
  std::int64_t replicas = 1;
  std::int64_t partitions = 1;
};

// From XLA's serialized CompileOptionsProto, whose other fields mean nothing to Steppe. Throws InputError if it is
// malformed.
DeviceCounts read_device_counts(std::string_view compile_options);

}  // namespace steppe::pjrt
