// NumPy's .npy format. bfloat16 is two raw bytes ("V2") and a tiny type is one ("V1"), which is how NumPy saves them.
#pragma once

#include <string>
#include <string_view>

#include "steppe/array.h"

namespace steppe::cli {

// A file does not say which tiny type it holds, so this one stands for them all.
constexpr ElementType kRawByte = ElementType::kUInt4;

ElementType as_saved(ElementType type);
// As to_string, for the type of a file.
std::string describe_saved(const TensorType& type);

// Takes either byte order and either axis order. Throws InputError, starting with `name`.
Array decode_npy(std::string_view contents, std::string_view name);

// A file is its header and then its data.
std::string npy_header(const TensorType& type);
std::string_view npy_data(const Array& array);

}  // namespace steppe::cli
