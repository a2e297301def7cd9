#pragma once

#include <exception>

namespace steppe::pjrt {

// The PJRT_Api struct through which JAX uses Steppe. It lasts as long as the process.
const void* api() noexcept;

// It sees each exception that ends a compilation or a call, and says whether it has arranged for the process's owner to
// raise that again. For the whole process.
void set_interrupt_forwarder(bool (*forward)(const std::exception& error));

}  // namespace steppe::pjrt
