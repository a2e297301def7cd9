#include "library/vector/kernels_of_width.h"

namespace steppe::library {

Kernels avx512_kernels() { return kernels_of_width<64>(); }

}  // namespace steppe::library
