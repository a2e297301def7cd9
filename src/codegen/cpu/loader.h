#pragma once

#include <string_view>

#include "codegen/cpu/jit.h"
#include "steppe/error.h"

namespace steppe::codegen {

class MatricesRefused : public Error {
 public:
  using Error::Error;
};

// Needs: an image that this build's link_image made, in any process. Safe to call from many threads. All code becomes
// runnable here, so this asks for the matrix registers if the image uses them, and may throw MatricesRefused.
NativeCode load_image(std::string_view image);

}  // namespace steppe::codegen
