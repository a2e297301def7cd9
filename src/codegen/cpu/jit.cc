#include "codegen/cpu/jit.h"

#include <algorithm>

#include "base/error.h"
#include "codegen/cpu/backend.h"
#include "codegen/cpu/linker.h"
#include "codegen/cpu/loader.h"
#include "codegen/cpu/translate.h"
#include "codegen/expand/expand.h"
#include "kernel/host.h"

namespace steppe::codegen {
namespace {

MachineCode generate(const kernel::Function& function, kernel::Isa isa, Output output) {
  const bool has_avx2 = isa >= kernel::Isa::kAvx2;
  Emitter emitter(isa);
  translate(expand(function, {.rounding = has_avx2,
                              .float16_conversion = has_avx2,
                              .dots = kernel::host_dots(isa),
                              .dot_lanes = 4 << static_cast<unsigned>(isa),
                              .scaling = isa == kernel::Isa::kAvx512,
                              .fast_paths = has_avx2}),
            emitter);
  return run_backend(emitter.module(), isa, output);
}

}  // namespace

std::string compile_image(const kernel::Function& function, kernel::Isa isa) {
  STEPPE_INVARIANT(isa <= kernel::host_isa());
  const MachineCode code = generate(function, isa, Output::kObjectFile);
  const bool uses_matrices =
      std::ranges::count(function.code, kernel::Opcode::kShapeMatrices, &kernel::Instruction::opcode) > 0;
  return link_image(code.bytes, kEntryName, code.spills, uses_matrices);
}

NativeCode compile_function(const kernel::Function& function, kernel::Isa isa) {
  return load_image(compile_image(function, isa));
}

std::string assembly_of(const kernel::Function& function, kernel::Isa isa) {
  return generate(function, isa, Output::kAssembly).bytes;
}

}  // namespace steppe::codegen
