// Plans for sizes that vary, kept beside the kernels, so that a process that starts again need not make them anew.
#pragma once

#include "compiler/pipeline.h"

namespace steppe::compiler::saved {

// As `compile_module`.
CompiledProgram recall_or_compile(stablehlo::Module module, const Settings& settings);

}  // namespace steppe::compiler::saved
