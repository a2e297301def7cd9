#include "codegen/cpu/matrix_permission.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "kernel/host.h"

namespace steppe::codegen {

std::error_code request_matrix_registers() {
  constexpr long kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  constexpr long kTileData = 18;
  if ((kernel::host_dots(kernel::host_isa()) & kernel::kMatrixDots) == 0 ||
      syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0)
    return {};
  return {errno, std::generic_category()};
}

}  // namespace steppe::codegen
