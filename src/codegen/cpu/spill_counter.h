#pragma once

#include <memory>

#include "base/spills.h"

namespace llvm {
class Pass;
}

namespace steppe::codegen {

// A pass that adds to `total`. Needs: registers are allocated before it runs.
std::unique_ptr<llvm::Pass> make_spill_counter(Spills& total);

}  // namespace steppe::codegen
