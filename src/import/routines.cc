#include "import/routines.h"

namespace steppe::import {

std::optional<std::vector<ir::TensorId>> import_routine(const ops::Builder& /*builder*/, const Enclosure& /*enclosure*/,
                                                        const stablehlo::Op& /*op*/,
                                                        const std::vector<ir::TensorId>& /*operands*/) {
  return std::nullopt;
}

}  // namespace steppe::import
