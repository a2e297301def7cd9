#include "kernel/copy_code.h"

#include <utility>

#include "base/error.h"

namespace steppe::kernel {
namespace {

class Copier {
 public:
  Copier(const Function& source, Builder& builder, const Rewrite& rewrite)
      : source_(source), builder_(builder), rewrite_(rewrite), values_(source.code.size(), -1) {}

  void run() {
    copy_region();
    STEPPE_INVARIANT(next_ == source_.code.size());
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
        values_[position] = rewrite_(source_.code[position], std::move(instruction));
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
    const auto copy_body = [&](Value counter) {
      values_[position] = counter;
      copy_region();
    };
    const int64_t unrolled = loop.immediates.size() > 1 ? loop.immediates[1] : 0;
    builder_.loop(loop.operands[0], loop.operands[1], loop.immediates[0], copy_body, unrolled);
    STEPPE_INVARIANT(skip(Opcode::kEnd));
  }

  void copy_branch(const Instruction& branch) {
    const auto copy_else = [&] {
      if (skip(Opcode::kElse)) copy_region();
    };
    builder_.branch(branch.operands[0], [&] { copy_region(); }, copy_else, branch.immediates[0] != 0);
    STEPPE_INVARIANT(skip(Opcode::kEnd));
  }

  const Function& source_;
  Builder& builder_;
  const Rewrite& rewrite_;
  std::vector<Value> values_;  // what each of the source's became
  size_t next_ = 0;
};

}  // namespace

void copy_code(const Function& source, Builder& builder, const Rewrite& rewrite) {
  Copier(source, builder, rewrite).run();
}

}  // namespace steppe::kernel
