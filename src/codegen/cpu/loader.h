#pragma once

#include <string_view>

#include "codegen/cpu/jit.h"

namespace steppe::codegen {

// Needs: an image that this build's link_image made, in any process. Safe to call from many threads.
NativeCode load_image(std::string_view image);

}  // namespace steppe::codegen
