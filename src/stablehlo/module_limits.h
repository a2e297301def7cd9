// What a verified module stays within, so that its users need no overflow or recursion checks of their own.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::stablehlo {

constexpr std::size_t kMaxRank = 32;

// Bounds a tensor's bytes, and the elements of a padded or dilated one. An empty axis counts as 1, since the
// strides of the others must fit too.
constexpr std::int64_t kMaxSize = std::int64_t{1} << 56;

// Of window strides and dilations, so that the product of two fits.
constexpr std::int64_t kMaxWindowStep = std::int64_t{1} << 30;

// Of regions and modules in the source.
constexpr int kMaxNesting = 64;

// Of calls and regions together.
constexpr int kMaxCallDepth = 200;

// Ops plus operands of a function with all its calls inlined.
constexpr std::int64_t kMaxInlinedSize = std::int64_t{1} << 23;

}  // namespace steppe::stablehlo
