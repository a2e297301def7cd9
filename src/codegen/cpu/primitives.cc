#include "codegen/cpu/primitives.h"

#include <string>

#include "base/error.h"
#include "codegen/cpu/library.h"

namespace steppe::codegen {
namespace {

using enum ScalarOp;
using Operands = std::span<const LLVMValueRef>;

LLVMValueRef convert(const Emitter& emitter, LLVMValueRef value, ElementType from, kernel::Type to) {
  LLVMBuilderRef ir = emitter.ir();
  LLVMTypeRef result = emitter.type(to);
  if (from == ElementType::kFloat16 || to.element == ElementType::kFloat16) {
    LLVMTypeRef half = LLVMHalfTypeInContext(emitter.context());
    if (to.lanes > 1) half = LLVMVectorType(half, to.lanes);
    if (from == ElementType::kFloat16) return LLVMBuildFPExt(ir, LLVMBuildBitCast(ir, value, half, ""), result, "");
    return LLVMBuildBitCast(ir, LLVMBuildFPTrunc(ir, value, half, ""), result, "");
  }
  const LLVMOpcode cast = LLVMGetCastOpcode(value, static_cast<LLVMBool>(is_signed_integer(from)), result,
                                            static_cast<LLVMBool>(is_signed_integer(to.element)));
  return LLVMBuildCast(ir, cast, value, result, "");
}

LLVMValueRef call_pure(const Emitter& emitter, const std::string& name, std::vector<LLVMValueRef> arguments) {
  LLVMValueRef callee = LLVMGetNamedFunction(emitter.module(), name.c_str());
  if (callee == nullptr) {
    std::vector<LLVMTypeRef> types(arguments.size(), LLVMTypeOf(arguments[0]));
    callee = LLVMAddFunction(emitter.module(), name.c_str(), LLVMFunctionType(types[0], types.data(), types.size(), 0));
    // "memory" with the value 0 says that it touches none.
    for (const char* attribute : {"memory", "nounwind", "willreturn", "nosync"}) {
      emitter.add_attribute(callee, attribute);
    }
  }
  return emitter.call(callee, arguments);
}

// Splits or widens the operands to the function's lanes.
LLVMValueRef call_library(const Emitter& emitter, ScalarOp op, kernel::Type type, Operands operands) {
  const LibraryFunction function = library_function(op, type, emitter.isa());
  const int lanes = function.type.lanes;
  std::vector<LLVMValueRef> parts;
  for (int first = 0; first < type.lanes; first += lanes) {
    std::vector<LLVMValueRef> arguments;
    for (LLVMValueRef operand : operands) {
      arguments.push_back(convert(emitter, emitter.slice(operand, first, lanes), type.element, function.type));
    }
    LLVMValueRef part = call_pure(emitter, function.name, std::move(arguments));
    parts.push_back(convert(emitter, part, function.type.element, {type.element, lanes}));
  }
  return emitter.slice(emitter.concatenate(parts), 0, type.lanes);
}

LLVMValueRef on_floats(const Emitter& emitter, ScalarOp op, kernel::Type type, Operands operands) {
  LLVMBuilderRef ir = emitter.ir();
  LLVMValueRef a = operands.front();
  LLVMValueRef b = operands.back();
  const auto intrinsic = [&](std::string_view name) {
    return emitter.intrinsic(name, {LLVMTypeOf(a)}, {operands.begin(), operands.end()});
  };
  switch (op) {
    case kAbs: return intrinsic("llvm.fabs");
    case kNegate: return LLVMBuildFNeg(ir, a, "");
    case kFloor: return intrinsic("llvm.floor");
    case kCeil: return intrinsic("llvm.ceil");
    case kRoundEven: return intrinsic("llvm.roundeven");
    case kSqrt: return intrinsic("llvm.sqrt");
    case kAdd: return LLVMBuildFAdd(ir, a, b, "");
    case kSubtract: return LLVMBuildFSub(ir, a, b, "");
    case kMultiply: return LLVMBuildFMul(ir, a, b, "");
    case kDivide: return LLVMBuildFDiv(ir, a, b, "");
    case kEqual: return LLVMBuildFCmp(ir, LLVMRealOEQ, a, b, "");
    case kNotEqual: return LLVMBuildFCmp(ir, LLVMRealUNE, a, b, "");
    case kLess: return LLVMBuildFCmp(ir, LLVMRealOLT, a, b, "");
    case kLessEqual: return LLVMBuildFCmp(ir, LLVMRealOLE, a, b, "");
    case kMultiplyAdd: return intrinsic("llvm.fmuladd");
    default: return call_library(emitter, op, type, operands);
  }
}

LLVMValueRef on_integers(const Emitter& emitter, ScalarOp op, bool is_signed, Operands operands) {
  LLVMBuilderRef ir = emitter.ir();
  LLVMValueRef a = operands.front();
  LLVMValueRef b = operands.back();
  LLVMTypeRef type = LLVMTypeOf(a);
  const auto defined_everywhere = [&] { return LLVMConstNull(emitter.integer_type(1)); };
  switch (op) {
    case kAbs: return emitter.intrinsic("llvm.abs", {type}, {a, defined_everywhere()});
    case kNegate: return LLVMBuildNeg(ir, a, "");
    case kNot: return LLVMBuildNot(ir, a, "");
    case kPopcount: return emitter.intrinsic("llvm.ctpop", {type}, {a});
    case kCountLeadingZeros: return emitter.intrinsic("llvm.ctlz", {type}, {a, defined_everywhere()});
    case kAdd: return LLVMBuildAdd(ir, a, b, "");
    case kSubtract: return LLVMBuildSub(ir, a, b, "");
    case kMultiply: return LLVMBuildMul(ir, a, b, "");
    case kDivide: return LLVMBuildBinOp(ir, is_signed ? LLVMSDiv : LLVMUDiv, a, b, "");
    case kMinimum: return emitter.intrinsic(is_signed ? "llvm.smin" : "llvm.umin", {type}, {a, b});
    case kMaximum: return emitter.intrinsic(is_signed ? "llvm.smax" : "llvm.umax", {type}, {a, b});
    case kAnd: return LLVMBuildAnd(ir, a, b, "");
    case kOr: return LLVMBuildOr(ir, a, b, "");
    case kXor: return LLVMBuildXor(ir, a, b, "");
    case kShiftLeft: return LLVMBuildShl(ir, a, b, "");
    case kShiftRightArithmetic: return LLVMBuildAShr(ir, a, b, "");
    case kShiftRightLogical: return LLVMBuildLShr(ir, a, b, "");
    case kEqual: return LLVMBuildICmp(ir, LLVMIntEQ, a, b, "");
    case kNotEqual: return LLVMBuildICmp(ir, LLVMIntNE, a, b, "");
    case kLess: return LLVMBuildICmp(ir, is_signed ? LLVMIntSLT : LLVMIntULT, a, b, "");
    case kLessEqual: return LLVMBuildICmp(ir, is_signed ? LLVMIntSLE : LLVMIntULE, a, b, "");
    default: STEPPE_BUG("not a primitive op of integers");
  }
}

}  // namespace

LLVMValueRef emit_primitive(const Emitter& emitter, ScalarOp op, ElementType from, kernel::Type result,
                            Operands operands) {
  if (op == kConvert) return convert(emitter, operands[0], from, result);
  if (op == kBitcast) return LLVMBuildBitCast(emitter.ir(), operands[0], emitter.type(result), "");
  if (op == kSelect) return LLVMBuildSelect(emitter.ir(), operands[0], operands[1], operands[2], "");
  if (is_float(from)) return on_floats(emitter, op, result, operands);
  return on_integers(emitter, op, is_signed_integer(from), operands);
}

LLVMValueRef emit_may_go_on(const Emitter& emitter) {
  constexpr const char* kName = "steppe_may_go_on";
  // As the value of "memory": it reads and writes only what the module cannot reach.
  constexpr uint64_t kInaccessibleMemory = 12;
  LLVMValueRef callee = LLVMGetNamedFunction(emitter.module(), kName);
  if (callee == nullptr) {
    callee = LLVMAddFunction(emitter.module(), kName, LLVMFunctionType(emitter.integer_type(64), nullptr, 0, 0));
    emitter.add_attribute(callee, "memory", kInaccessibleMemory);
    for (const char* attribute : {"nounwind", "cold"}) emitter.add_attribute(callee, attribute);
  }
  return emitter.call(callee, {});
}

}  // namespace steppe::codegen
