#pragma once

#include <span>
#include <string_view>

#include "stablehlo/op_list.h"

namespace steppe::stablehlo {

// Reads text or bytecode, and verifies it. Gives a module whose ops are all supported and meet the specification's
// constraints, and whose calls do not recurse. Throws SourceError otherwise.
Module read_module(std::string_view source);

// The same, but a module whose arguments have dynamic sizes is left as it was read, for `at_sizes`.
Module read_maybe_dynamic(std::string_view source);
bool has_dynamic_arguments(const Module& module);

// What those sizes are in some arguments, which must fit the module's.
std::vector<int64_t> dynamic_sizes_in(const Module& module, std::span<const TensorType> arguments);
// With a symbol's number for each of those. Gives a verified module. May throw FixedSizesNeeded too.
Module at_sizes(const Module& module, index::Assumptions& assumptions, std::span<const int> symbols);
// With all its sizes fixed to those of these arguments.
Module read_module(std::string_view source, std::span<const TensorType> arguments);

}  // namespace steppe::stablehlo
