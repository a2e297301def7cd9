#pragma once

#include "codegen/cpu/emitter.h"

namespace steppe::codegen {

// Needs: an expanded function and a fresh emitter. Gives: the emitter's module, complete and verified.
void translate(const kernel::Function& function, Emitter& emitter);

}  // namespace steppe::codegen
