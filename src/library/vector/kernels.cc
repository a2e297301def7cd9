#include "library/vector/kernels.h"

#include "kernel/host.h"

namespace steppe::library {

Kernels host_kernels() {
  switch (kernel::allowed_isa()) {
    case kernel::Isa::kAvx512: return avx512_kernels();
    case kernel::Isa::kAvx2: return avx2_kernels();
    default: return sse2_kernels();
  }
}

}  // namespace steppe::library
