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
    return builder_.finish(source_.threads);
  }

 private:
  Value rewrite(const Instruction& original, Instruction copy) {
    const auto first = [&] { return Term(builder_, copy.operands[0]); };
    if (copy.opcode == Opcode::kFloorDivide) return floor_divide(first(), copy.immediates[0]).value();
    if (copy.opcode == Opcode::kReduceLanes) return reduce_lanes(copy.op, first()).value();
    const bool is_native = available_.pair_products && copy.type.lanes >= 4 && copy.type.lanes <= 16;
    if (copy.opcode == Opcode::kAddPairProducts && !is_native) return add_pair_products(copy);
    if (!available_.matrices && matrices_.expand(copy)) return -1;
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

  Value add_pair_products(const Instruction& instruction) {
    Value sums = instruction.operands[0];
    for (int side : {1, 0}) {
      std::vector<int64_t> lanes(instruction.type.lanes);
      for (int i = 0; i < instruction.type.lanes; ++i) lanes[i] = (2 * i) + side;
      const auto widen = [&](Value pairs) {
        if (const kernel::Type type = builder_.type_of(pairs); type.element == ElementType::kUInt32) {
          const Value mask = builder_.constant(type, side == 0 ? 16 : 0xffff0000);
          return builder_.bitcast(builder_.apply(side == 0 ? ScalarOp::kShiftLeft : ScalarOp::kAnd, {pairs, mask}),
                                  ElementType::kFloat32);
        }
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
  MatrixVariables matrices_{builder_, [this](const Instruction& sum) { return add_pair_products(sum); }};
};

}  // namespace

kernel::Function expand(const kernel::Function& function, Instructions available) {
  return Expander(function, available).run();
}

}  // namespace steppe::codegen
