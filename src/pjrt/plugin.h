#pragma once

#include <exception>

namespace steppe::pjrt {

// The PJRT_Api struct through which JAX uses Steppe. It lasts as long as the process.
const void* api() noexcept;

// It sees each exception that is not Steppe's own, before that becomes an error of PJRT. For the whole process.
void set_foreign_error_handler(void (*handler)(const std::exception& error));

}  // namespace steppe::pjrt
