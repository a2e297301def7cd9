// NumPy's .npy format. bfloat16 is two raw bytes ("V2"), which is how NumPy saves it.
#pragma once

#include <string>
#include <string_view>

#include "steppe/array.h"

namespace steppe::cli {

// Takes either byte order and either axis order. Throws InputError, starting with `name`.
Array decode_npy(std::string_view contents, std::string_view name);

// A file is its header and then its data.
std::string npy_header(const TensorType& type);
std::string_view npy_data(const Array& array);

}  // namespace steppe::cli
