#include "codegen/expand/matrices.h"

namespace steppe::codegen {
namespace {

using kernel::Instruction;
using kernel::kMatrixSide;
using kernel::Opcode;
using kernel::Value;

int lanes_in(int64_t matrix) {
  return matrix >= kernel::kFirstLeftMatrix && matrix < kernel::kFirstRightMatrix ? 1 : kMatrixSide;
}

}  // namespace

bool MatrixVariables::expand(const Instruction& instruction) {
  const std::vector<int64_t>& numbers = instruction.immediates;
  switch (instruction.opcode) {
    case Opcode::kShapeMatrices: declare({numbers[0], numbers[1]}, static_cast<kernel::Dot>(numbers[2])); return true;
    case Opcode::kLoadMatrix:
    case Opcode::kStoreMatrix: access(instruction); return true;
    case Opcode::kZeroMatrix:
      for (Value row : variables_.at(numbers[0])) builder_.write(row, builder_.constant(row_type(), 0));
      return true;
    case Opcode::kMultiplyMatrices: multiply(numbers[0], numbers[1], numbers[2]); return true;
    case Opcode::kReleaseMatrices: return true;
    default: return false;
  }
}

void MatrixVariables::declare(kernel::MatrixShape shape, kernel::Dot dot) {
  dot_ = dot;
  shape_ = shape;
  for (int matrix = 0; matrix < kernel::kMatrices; ++matrix) {
    std::vector<Value>& variables = variables_.at(matrix);
    variables.resize(shape.rows_of(matrix) * shape.columns_of(matrix) / lanes_in(matrix));
    for (Value& variable : variables)
      variable = builder_.variable(builder_.constant({row_type().element, lanes_in(matrix)}, 0));
  }
}

void MatrixVariables::access(const Instruction& instruction) {
  const int64_t matrix = instruction.immediates[2];
  auto variable = variables_.at(matrix).begin();
  Value offset = instruction.operands[0];
  for (int64_t row = 0; row < shape_.rows_of(matrix); ++row) {
    for (int64_t column = 0; column < shape_.columns_of(matrix); column += lanes_in(matrix), ++variable) {
      const kernel::Address address{static_cast<int>(instruction.immediates[0]), offset,
                                    instruction.immediates[1] + column};
      if (instruction.opcode == Opcode::kLoadMatrix) {
        builder_.write(*variable, builder_.load(address, lanes_in(matrix)));
      } else {
        builder_.store(address, builder_.read(*variable));
      }
    }
    offset = builder_.apply(ScalarOp::kAdd, {offset, instruction.operands[1]});
  }
}

void MatrixVariables::multiply(int64_t sums, int64_t left, int64_t right) {
  const auto words = [&](Value variable) {
    return builder_.bitcast(builder_.splat(builder_.read(variable), kMatrixSide), ElementType::kUInt32);
  };
  auto word = variables_.at(left).begin();
  for (Value sum : variables_.at(sums)) {
    for (Value row : variables_.at(right)) {
      builder_.write(sum, add_dot_({.type = row_type(),
                                    .operands = {builder_.read(sum), words(*word++), words(row)},
                                    .immediates = {static_cast<int64_t>(dot_)}}));
    }
  }
}

}  // namespace steppe::codegen
