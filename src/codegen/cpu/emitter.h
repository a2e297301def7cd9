// Writes LLVM IR through the C interface, whose headers are light.
#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "kernel/function.h"
#include "kernel/target.h"

namespace steppe::codegen {

constexpr const char* kEntryName = "steppe_kernel";

// Owns a module with one function of NativeCode's signature, and appends to that function.
// One lane is a scalar, bool is i1, and float16 and bfloat16 are i16.
class Emitter {
 public:
  explicit Emitter(kernel::Isa isa);

  kernel::Isa isa() const { return isa_; }
  LLVMContextRef context() const { return context_.get(); }
  LLVMModuleRef module() const { return module_; }
  LLVMValueRef function() const { return function_; }
  LLVMBuilderRef ir() const { return body_.get(); }
  // Appends to the code that runs once, before all else.
  LLVMBuilderRef prologue() const { return prologue_.get(); }

  LLVMTypeRef type(kernel::Type type) const;
  LLVMTypeRef integer_type(int bits, int lanes = 1) const;
  LLVMTypeRef pointer_type() const { return LLVMPointerTypeInContext(context(), 0); }

  // One value for all lanes, or one for each.
  LLVMValueRef constant(kernel::Type type, std::span<const int64_t> bits) const;
  LLVMValueRef index(int64_t value) const { return constant(kernel::kIndexType, {&value, 1}); }

  LLVMValueRef call(LLVMValueRef callee, std::span<LLVMValueRef> arguments) const;
  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                         std::vector<LLVMValueRef> arguments) const;
  void add_attribute(LLVMValueRef function, std::string_view name, uint64_t value = 0) const;
  void set_metadata(LLVMValueRef instruction, std::string_view kind, LLVMMetadataRef node) const;
  LLVMMetadataRef node(std::vector<LLVMMetadataRef> parts) const;
  LLVMMetadataRef text(std::string_view text) const;

  LLVMValueRef lane(LLVMValueRef vector, int lane) const;
  LLVMValueRef from_lanes(int lanes, const std::function<LLVMValueRef(int lane)>& scalar) const;
  LLVMValueRef splat(LLVMValueRef scalar, int lanes) const;
  // As kShuffle, for scalars too.
  LLVMValueRef shuffle(LLVMValueRef first, LLVMValueRef second, std::span<const int64_t> lanes) const;
  // Lanes past the vector's end start again from its first.
  LLVMValueRef slice(LLVMValueRef vector, int first, int lanes) const;
  // Needs a power-of-two number of equal parts.
  LLVMValueRef concatenate(std::span<const LLVMValueRef> parts) const;

  LLVMBasicBlockRef current_block() const { return LLVMGetInsertBlock(ir()); }
  // With the odds of its two ways, which tell register allocation where spills hurt least.
  void branch(LLVMValueRef condition, LLVMBasicBlockRef if_true, LLVMBasicBlockRef if_false, unsigned true_weight,
              unsigned false_weight) const;
  LLVMBasicBlockRef new_block() const { return LLVMAppendBasicBlockInContext(context(), function_, ""); }
  void continue_in(LLVMBasicBlockRef block) const;
  LLVMValueRef phi(LLVMTypeRef type, LLVMValueRef first, LLVMBasicBlockRef from) const;
  static void add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from);

  // Ends the function. Throws InternalError if it is not valid.
  void finish();

 private:
  using Builder = std::unique_ptr<LLVMOpaqueBuilder, decltype(&LLVMDisposeBuilder)>;

  kernel::Isa isa_;
  std::unique_ptr<LLVMOpaqueContext, decltype(&LLVMContextDispose)> context_;  // frees the module too
  LLVMModuleRef module_;
  LLVMValueRef function_ = nullptr;
  Builder prologue_;
  Builder body_;
};

int lanes_of(LLVMValueRef value);

}  // namespace steppe::codegen
