// Linux gives AMX's registers only to a process that asks, and from then on refuses it small signal stacks.
#pragma once

#include <system_error>

namespace steppe::codegen {

// For all threads and for forks. It gives no error on a processor without them, where vectors stand in.
std::error_code request_matrix_registers();

}  // namespace steppe::codegen
