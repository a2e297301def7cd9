#include "codegen/expand/expand.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "codegen/expand/arithmetic.h"
#include "codegen/expand/convert.h"

namespace steppe::codegen {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using kernel::Value;

class Expander {
 public:
  Expander(const kernel::Function& source, Instructions available)
      : source_(source), available_(available), values_(source.code.size(), -1) {}

  kernel::Function run() {
    for (const kernel::Buffer& buffer : source_.buffers) builder_.add_buffer(buffer);
    copy_region();
    STEPPE_INVARIANT(next_ == source_.code.size());
    return builder_.finish();
  }

 private:
  // Stops at the kElse or kEnd that closes the region.
  void copy_region() {
    while (next_ < source_.code.size() && source_.code[next_].opcode < Opcode::kElse) {
      const size_t position = next_++;
      Instruction instruction = source_.code[position];
      for (Value& operand : instruction.operands) {
        operand = values_.at(operand);
        STEPPE_INVARIANT(operand >= 0);
      }
      if (instruction.opcode == Opcode::kLoop) {
        copy_loop(position, instruction);
      } else if (instruction.opcode == Opcode::kIf) {
        copy_branch(instruction);
      } else {
        values_[position] = rewrite(source_.code[position], std::move(instruction));
      }
    }
  }

  bool skip(Opcode opcode) {
    STEPPE_INVARIANT(next_ < source_.code.size());
    const bool found = source_.code[next_].opcode == opcode;
    if (found) ++next_;
    return found;
  }

  void copy_loop(size_t position, const Instruction& loop) {
    builder_.loop(loop.operands[0], loop.operands[1], loop.immediates[0], [&](Value counter) {
      values_[position] = counter;
      copy_region();
    });
    STEPPE_INVARIANT(skip(Opcode::kEnd));
  }

  void copy_branch(const Instruction& branch) {
    const auto copy_else = [&] {
      if (skip(Opcode::kElse)) copy_region();
    };
    builder_.branch(branch.operands[0], [&] { copy_region(); }, copy_else, branch.immediates[0] != 0);
    STEPPE_INVARIANT(skip(Opcode::kEnd));
  }

  Value rewrite(const Instruction& original, Instruction copy) {
    const auto first = [&] { return Term(builder_, copy.operands[0]); };
    if (copy.opcode == Opcode::kFloorDivide) return floor_divide(first(), copy.immediates[0]).value();
    if (copy.opcode == Opcode::kReduceLanes) return reduce_lanes(copy.op, first()).value();
    const bool is_native = available_.pair_products && copy.type.lanes >= 4 && copy.type.lanes <= 16;
    if (copy.opcode == Opcode::kAddPairProducts && !is_native) return add_pair_products(copy);
    if (copy.opcode != Opcode::kArithmetic) return builder_.append(std::move(copy));

    const ElementType to = copy.type.element;
    if (copy.op == ScalarOp::kConvert) return convert(first(), to, available_).value();
    if (copy.op == ScalarOp::kBitcast) {
      STEPPE_INVARIANT(size_of(to) == size_of(first().element()));
      const bool has_bool = to == ElementType::kBool || first().element() == ElementType::kBool;
      return (has_bool ? convert(first(), to, available_) : first().as(to)).value();
    }
    std::vector<Argument> arguments;
    arguments.reserve(original.operands.size());
    for (Value operand : original.operands) arguments.push_back({Term(builder_, values_[operand]), constant(operand)});
    return arithmetic(copy.op, arguments, available_).value();
  }

  Value add_pair_products(const Instruction& instruction) {
    Value sums = instruction.operands[0];
    for (int side : {1, 0}) {
      std::vector<int64_t> lanes(instruction.type.lanes);
      for (int i = 0; i < instruction.type.lanes; ++i) lanes[i] = (2 * i) + side;
      const auto widen = [&](Value pairs) {
        return convert(Term(builder_, builder_.shuffle(pairs, pairs, lanes)), ElementType::kFloat32, available_)
            .value();
      };
      sums = builder_.apply(ScalarOp::kMultiplyAdd,
                            {widen(instruction.operands[1]), widen(instruction.operands[2]), sums});
    }
    return sums;
  }

  std::optional<uint64_t> constant(Value value) const {
    const Instruction& instruction = source_.code[value];
    if (instruction.opcode != Opcode::kConstant || instruction.immediates.size() != 1) return std::nullopt;
    return static_cast<uint64_t>(instruction.immediates[0]);
  }

  const kernel::Function& source_;
  Instructions available_;
  kernel::Builder builder_;
  std::vector<Value> values_;  // what each of the source's became
  size_t next_ = 0;
};

}  // namespace

kernel::Function expand(const kernel::Function& function, Instructions available) {
  return Expander(function, available).run();
}

}  // namespace steppe::codegen
