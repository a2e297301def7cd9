#pragma once

#include <cstdint>
#include <string>

namespace steppe::test {

// StableHLO text for a graph of up to about 25 ops of all kinds and types, on up to 50,000 elements.
std::string random_program(std::uint64_t seed);

// These mix such ops with gather, scatter and dynamic slices; with reduce_window and select_and_scatter; and with sort,
// top_k and map. They need a scatter to apply its updates in row-major order.
std::string random_indexed_program(std::uint64_t seed);
std::string random_windowed_program(std::uint64_t seed);
std::string random_sorting_program(std::uint64_t seed);

// Chains of everyday ops at real sizes, whose results are often indices. Exact on whole numbers.
std::string random_chain(std::uint64_t seed);

// A dot or convolution with an operand that is a broadcast, so that its sum may be factored.
std::string random_factored_sum(std::uint64_t seed);

// Loops and branches, nested up to three deep, around ops of all kinds but the sorting ones.
std::string random_control_program(std::uint64_t seed);

}  // namespace steppe::test
