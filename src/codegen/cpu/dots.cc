#include "codegen/cpu/dots.h"

#include <fmt/format.h>

#include "base/error.h"

namespace steppe::codegen {

using kernel::Dot;

std::string features_for(kernel::DotSet dots) {
  // Or LLVM splits `vpdpwssd` in two.
  std::string features = "+fast-dpwssd";
  for (Dot dot : kernel::list_of(dots)) features += fmt::format(",+{}", row_of(dot).feature);
  return features;
}

LLVMValueRef emit_dot(const Emitter& emitter, Dot dot, kernel::Type type, std::span<const LLVMValueRef> operands) {
  const kernel::DotInstruction& row = row_of(dot);
  LLVMTypeRef narrow =
      is_float(row.left) ? LLVMBFloatTypeInContext(emitter.context()) : emitter.integer_type(32 / row.terms);
  LLVMTypeRef terms = LLVMVectorType(narrow, static_cast<unsigned>(row.terms * type.lanes));
  LLVMValueRef left = LLVMBuildBitCast(emitter.ir(), operands[1], terms, "");
  LLVMValueRef right = LLVMBuildBitCast(emitter.ir(), operands[2], terms, "");
  const int bits = 32 * type.lanes;
  switch (dot) {
    case Dot::kVdpbf16ps:
      return emitter.intrinsic(fmt::format("llvm.x86.avx512bf16.dpbf16ps.{}", bits), {}, {operands[0], left, right});
    case Dot::kVpdpbusd:
    case Dot::kVpdpwssd:
      return emitter.intrinsic(fmt::format("llvm.x86.avx512.{}.{}", row.name, bits), {}, {operands[0], left, right});
    case Dot::kVpmaddwd: {
      const char* name = bits == 128   ? "llvm.x86.sse2.pmadd.wd"
                         : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                                       : "llvm.x86.avx512.pmaddw.d.512";
      return LLVMBuildAdd(emitter.ir(), operands[0], emitter.intrinsic(name, {}, {left, right}), "");
    }
    default: STEPPE_BUG("not a dot instruction in vectors");
  }
}

}  // namespace steppe::codegen
