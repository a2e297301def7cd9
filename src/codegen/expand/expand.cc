#include "codegen/expand/expand.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "codegen/expand/arithmetic.h"
#include "codegen/expand/convert.h"
#include "codegen/expand/matrices.h"
#include "kernel/copy_code.h"

namespace steppe::codegen {
namespace {

using kernel::Instruction;
using kernel::Opcode;
using kernel::Value;

class Expander {
 public:
  Expander(const kernel::Function& source, Instructions available) : source_(source), available_(available) {}

  kernel::Function run() {
    for (const kernel::Buffer& buffer : source_.buffers) builder_.add_buffer(buffer);
    copy_code(source_, builder_,
              [&](const Instruction& original, Instruction copy) { return rewrite(original, std::move(copy)); });
    return builder_.finish(source_.threads, source_.shared_bytes);
  }

 private:
  Value rewrite(const Instruction& original, Instruction copy) {
    const auto first = [&] { return Term(builder_, copy.operands[0]); };
    if (copy.opcode == Opcode::kFloorDivide) return floor_divide(first(), copy.immediates[0]).value();
    if (copy.opcode == Opcode::kReduceLanes) return reduce_lanes(copy.op, first()).value();
    if (copy.opcode == Opcode::kAddDot) return add_dot(std::move(copy));
    if ((available_.dots & kernel::kMatrixDots) == 0 && matrices_.expand(copy)) return -1;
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
    for (size_t i = 0; i < copy.operands.size(); ++i) {
      arguments.push_back({Term(builder_, copy.operands[i]), constant(original.operands[i])});
    }
    return arithmetic(copy.op, arguments, available_).value();
  }

  Value add_dot(Instruction instruction) {
    const auto dot = static_cast<kernel::Dot>(instruction.immediates[0]);
    const kernel::DotInstruction& row = row_of(dot);
    const int lanes = instruction.type.lanes;
    if ((available_.dots & bit_of(dot)) != 0 && lanes >= 4 && lanes <= available_.dot_lanes)
      return builder_.append(std::move(instruction));
    Term sums(builder_, instruction.operands[0]);
    for (int term = row.terms - 1; term >= 0; --term) {
      const auto factor = [&](size_t operand, ElementType narrow) {
        return convert(term_of(Term(builder_, instruction.operands[operand]), narrow, term), row.sum, available_);
      };
      const Term left = factor(1, row.left);
      const Term right = factor(2, row.right);
      sums = is_float(row.sum) ? multiply_add(left, right, sums) : sums + left * right;
    }
    return sums.value();
  }

  // One term of each word.
  Term term_of(Term words, ElementType narrow, int term) {
    const int bytes = size_of(narrow);
    if (words.element() == ElementType::kUInt32)
      return (words >> (8 * bytes * term)).to(unsigned_of_size(bytes)).as(narrow);
    std::vector<int64_t> lanes;
    for (int lane = term; lane < words.type().lanes; lane += 4 / bytes) lanes.push_back(lane);
    return words.with(builder_.shuffle(words.value(), words.value(), lanes));
  }

  std::optional<uint64_t> constant(Value value) const {
    const Instruction& instruction = source_.code[value];
    if (instruction.opcode != Opcode::kConstant || instruction.immediates.size() != 1) return std::nullopt;
    return static_cast<uint64_t>(instruction.immediates[0]);
  }

  const kernel::Function& source_;
  Instructions available_;
  kernel::Builder builder_;
  MatrixVariables matrices_{builder_, [this](const Instruction& sum) { return add_dot(sum); }};
};

}  // namespace

kernel::Function expand(const kernel::Function& function, Instructions available) {
  return Expander(function, available).run();
}

}  // namespace steppe::codegen
