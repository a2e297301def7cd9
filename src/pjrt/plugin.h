#pragma once

namespace steppe::pjrt {

// The PJRT_Api struct through which JAX uses Steppe. It lasts as long as the process.
const void* api() noexcept;

}  // namespace steppe::pjrt
