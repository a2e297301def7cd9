#include "library/vector/kernels.h"

#include "base/setting.h"

namespace steppe::library {

int host_vector_bytes() {
  __builtin_cpu_init();
  const std::string cap = setting("STEPPE_ISA");
  if (cap == "sse2" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return has_avx512 && cap != "avx2" ? 64 : 32;
}

Kernels host_kernels() {
  switch (host_vector_bytes()) {
    case 64: return avx512_kernels();
    case 32: return avx2_kernels();
    default: return sse2_kernels();
  }
}

}  // namespace steppe::library
