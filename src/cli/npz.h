// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "steppe/array.h"

namespace steppe::cli {

struct NamedArray {
  std::string name;
  Array array;
};

bool is_zip(std::string_view contents);

// Gives the arrays in the archive's order, named without ".npy". Throws InputError, starting with `name`, also if they
// unpack to more than `most_bytes`.
std::vector<NamedArray> decode_npz(std::string_view contents, std::string_view name, int64_t most_bytes = INT64_MAX);

// Stores them uncompressed in an empty file, which stays open. Returns false if it fails.
bool write_npz(std::FILE* file, std::span<const NamedArray> arrays);

}  // namespace steppe::cli
