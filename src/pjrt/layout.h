#pragma once

#include <cstddef>

#include "pjrt/abi.h"

namespace steppe::pjrt {

// The layout of every array of this rank. It lasts as long as the process.
const RowMajor* row_major(std::size_t rank);

}  // namespace steppe::pjrt
