// The ops of VHLO, the versioned form in which StableHLO is serialized.
#pragma once

#include <array>
#include <string_view>
#include <vector>

namespace steppe::stablehlo::bytecode {

using Version = std::array<unsigned, 3>;

// The table has every op from version 1.0.0 to this one.
inline constexpr Version kNewestVersion = {1, 25, 3};

struct VhloOp {
  std::string_view name;  // without its version
  // Bytecode stores an op's attributes without their names, in this order.
  std::vector<std::string_view> attributes;
};

// By a name such as "gather_v2". Gives null if there is none.
const VhloOp* find_vhlo_op(std::string_view versioned_name);

}  // namespace steppe::stablehlo::bytecode
