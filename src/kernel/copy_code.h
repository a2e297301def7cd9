#pragma once

#include "kernel/builder.h"

namespace steppe::kernel {

// Gives what stands for an instruction. `copy` is the original with its operands translated.
using Rewrite = std::function<Value(const Instruction& original, Instruction copy)>;

// Appends a function's loops and branches to a builder, and has `rewrite` append all its other instructions.
void copy_code(const Function& source, Builder& builder, const Rewrite& rewrite);

}  // namespace steppe::kernel
