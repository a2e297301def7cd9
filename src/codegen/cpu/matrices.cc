#include "codegen/cpu/matrices.h"

#include <array>

#include "base/error.h"

namespace steppe::codegen {
namespace {

using kernel::Opcode;

constexpr int64_t kWordBytes = 4;

LLVMValueRef tile(const Emitter& emitter, int64_t number) { return LLVMConstInt(emitter.integer_type(8), number, 0); }

// The 64 bytes that ldtilecfg reads: the palette, then each tile's bytes in a row as 16 bits, then each one's rows.
void configure(const Emitter& emitter, kernel::MatrixShape shape) {
  constexpr size_t kRowBytesAt = 16;
  constexpr size_t kRowsAt = 48;
  std::array<int64_t, 64> bytes{1};
  for (int matrix = 0; matrix < kernel::kMatrices; ++matrix) {
    bytes.at(kRowBytesAt + (size_t{2} * matrix)) = shape.columns_of(matrix) * kWordBytes;
    bytes.at(kRowsAt + matrix) = shape.rows_of(matrix);
  }
  const kernel::Type type{ElementType::kUInt8, static_cast<int>(bytes.size())};
  LLVMValueRef slot = LLVMBuildAlloca(emitter.prologue(), emitter.type(type), "");
  LLVMBuildStore(emitter.ir(), emitter.constant(type, bytes), slot);
  emitter.intrinsic("llvm.x86.ldtilecfg", {}, {slot});
}

}  // namespace

void emit_matrix_step(const Emitter& emitter, const kernel::Instruction& instruction) {
  const std::vector<int64_t>& numbers = instruction.immediates;
  switch (instruction.opcode) {
    case Opcode::kShapeMatrices: configure(emitter, {numbers[0], numbers[1]}); break;
    case Opcode::kZeroMatrix: emitter.intrinsic("llvm.x86.tilezero", {}, {tile(emitter, numbers[0])}); break;
    case Opcode::kMultiplyMatrices:
      emitter.intrinsic("llvm.x86." + std::string(row_of(static_cast<kernel::Dot>(numbers[3])).name), {},
                        {tile(emitter, numbers[0]), tile(emitter, numbers[1]), tile(emitter, numbers[2])});
      break;
    case Opcode::kReleaseMatrices: emitter.intrinsic("llvm.x86.tilerelease", {}, {}); break;
    default: STEPPE_BUG("not a matrix instruction");
  }
}

void emit_matrix_access(const Emitter& emitter, const kernel::Instruction& instruction, LLVMValueRef pointer,
                        LLVMValueRef stride) {
  emitter.intrinsic(instruction.opcode == Opcode::kLoadMatrix ? "llvm.x86.tileloadd64" : "llvm.x86.tilestored64", {},
                    {tile(emitter, instruction.immediates[2]), pointer,
                     LLVMBuildMul(emitter.ir(), stride, emitter.index(kWordBytes), "")});
}

}  // namespace steppe::codegen
