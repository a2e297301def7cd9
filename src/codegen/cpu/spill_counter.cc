#include "codegen/cpu/spill_counter.h"

#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/MachineLoopInfo.h>
#include <llvm/CodeGen/PseudoSourceValue.h>
#include <llvm/IR/InstrTypes.h>

namespace steppe::codegen {
namespace {

class SpillCounter : public llvm::MachineFunctionPass {
 public:
  explicit SpillCounter(Spills& total) : MachineFunctionPass(identity), total_(total) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    llvm::MachineDominatorTree dominators(function);
    const llvm::MachineLoopInfo loops(dominators);
    for (const llvm::MachineBasicBlock& block : function) {
      const llvm::MachineLoop* loop = loops.getLoopFor(&block);
      if (loop == nullptr || !loop->isInnermost() || is_cold(block)) continue;
      for (const llvm::MachineInstr& instruction : block) count(instruction, function.getFrameInfo());
    }
    return false;
  }

 private:
  static inline char identity = 0;

  static bool is_cold(const llvm::MachineBasicBlock& block) {
    return block.getBasicBlock() != nullptr && llvm::any_of(*block.getBasicBlock(), [](const llvm::Instruction& each) {
             const auto* call = llvm::dyn_cast<llvm::CallBase>(&each);
             return call != nullptr && call->hasFnAttr(llvm::Attribute::Cold);
           });
  }

  void count(const llvm::MachineInstr& instruction, const llvm::MachineFrameInfo& frame) {
    constexpr int kNarrowestVectorBytes = 16;
    for (const llvm::MachineMemOperand* operand : instruction.memoperands()) {
      const auto* slot = llvm::dyn_cast_or_null<llvm::FixedStackPseudoSourceValue>(operand->getPseudoValue());
      if (slot == nullptr || !frame.isSpillSlotObjectIndex(slot->getFrameIndex())) continue;
      ++(frame.getObjectSize(slot->getFrameIndex()) >= kNarrowestVectorBytes ? total_.vector : total_.scalar);
      return;
    }
  }

  Spills& total_;
};

}  // namespace

std::unique_ptr<llvm::Pass> make_spill_counter(Spills& total) { return std::make_unique<SpillCounter>(total); }

}  // namespace steppe::codegen
