#pragma once

#include <cstdint>
#include <string>

namespace steppe::test {

// StableHLO text for a graph of up to about 25 ops of all kinds and types, on up to 50,000 elements.
std::string random_program(std::uint64_t seed);

}  // namespace steppe::test
