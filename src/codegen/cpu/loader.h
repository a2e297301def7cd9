#pragma once

#include <string_view>

#include "codegen/cpu/jit.h"

namespace steppe::codegen {

// Links an object file from run_backend into this process. Safe to call from many threads.
NativeCode load_object(std::string_view object, const char* entry_name);

}  // namespace steppe::codegen
