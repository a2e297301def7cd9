// Turns an object file into an image: code and constants in one piece that runs at any address.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/spills.h"

namespace steppe::codegen {

// An image starts with this. A 64-bit slot for each import follows, holding its position in library_symbols(), which
// the loader replaces by its address.
struct ImageHeader {
  std::uint32_t entry;  // an offset in the image
  std::uint32_t imports;
  Spills spills;
  std::uint64_t uses_matrices;  // as wide as a slot, so that the header has no padding
};

// Needs: an x86-64 ELF object from run_backend, without writable data.
std::string link_image(std::string_view object, std::string_view entry_name, Spills spills, bool uses_matrices);

}  // namespace steppe::codegen
