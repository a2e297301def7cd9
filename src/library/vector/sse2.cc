#include "library/vector/kernels_of_width.h"

namespace steppe::library {

Kernels sse2_kernels() { return kernels_of_width<16>(); }

}  // namespace steppe::library
