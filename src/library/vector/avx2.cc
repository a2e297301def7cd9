#include "library/vector/kernels_of_width.h"

namespace steppe::library {

Kernels avx2_kernels() { return kernels_of_width<32>(); }

}  // namespace steppe::library
