#include "codegen/cpu/emitter.h"

#include <llvm-c/Analysis.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "base/error.h"

namespace steppe::codegen {
namespace {

LLVMTypeRef with_lanes(LLVMTypeRef scalar, int lanes) { return lanes == 1 ? scalar : LLVMVectorType(scalar, lanes); }

int bits_in_register(ElementType element) { return element == ElementType::kBool ? 1 : 8 * size_of(element); }

}  // namespace

int lanes_of(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? static_cast<int>(LLVMGetVectorSize(type)) : 1;
}

Emitter::Emitter(kernel::Isa isa)
    : isa_(isa),
      context_(LLVMContextCreate(), LLVMContextDispose),
      module_(LLVMModuleCreateWithNameInContext(kEntryName, context())),
      prologue_(LLVMCreateBuilderInContext(context()), LLVMDisposeBuilder),
      body_(LLVMCreateBuilderInContext(context()), LLVMDisposeBuilder) {
  std::array parameters{pointer_type(), pointer_type(), pointer_type()};
  function_ = LLVMAddFunction(
      module_, kEntryName, LLVMFunctionType(LLVMVoidTypeInContext(context()), parameters.data(), parameters.size(), 0));
  add_attribute(function_, "nounwind");
  LLVMBasicBlockRef entry = new_block();
  LLVMBasicBlockRef body = new_block();
  LLVMPositionBuilderAtEnd(prologue(), entry);
  LLVMPositionBuilderBefore(prologue(), LLVMBuildBr(prologue(), body));
  LLVMPositionBuilderAtEnd(ir(), body);
}

LLVMTypeRef Emitter::type(kernel::Type type) const {
  if (type.element == ElementType::kFloat32) return with_lanes(LLVMFloatTypeInContext(context()), type.lanes);
  if (type.element == ElementType::kFloat64) return with_lanes(LLVMDoubleTypeInContext(context()), type.lanes);
  return integer_type(bits_in_register(type.element), type.lanes);
}

LLVMTypeRef Emitter::integer_type(int bits, int lanes) const {
  return with_lanes(LLVMIntTypeInContext(context(), bits), lanes);
}

LLVMValueRef Emitter::constant(kernel::Type type, std::span<const int64_t> bits) const {
  STEPPE_INVARIANT(bits.size() == 1 || bits.size() == static_cast<size_t>(type.lanes));
  const int width = bits_in_register(type.element);
  const uint64_t mask = ~uint64_t{0} >> static_cast<unsigned>(64 - width);
  std::vector<LLVMValueRef> lanes;
  lanes.reserve(type.lanes);
  for (int64_t lane : bits) {
    LLVMValueRef integer = LLVMConstInt(integer_type(width), static_cast<uint64_t>(lane) & mask, 0);
    lanes.push_back(LLVMConstBitCast(integer, this->type({type.element, 1})));
  }
  LLVMValueRef first = lanes[0];
  lanes.resize(type.lanes, first);
  return type.lanes == 1 ? first : LLVMConstVector(lanes.data(), type.lanes);
}

LLVMValueRef Emitter::call(LLVMValueRef callee, std::span<LLVMValueRef> arguments) const {
  return LLVMBuildCall2(ir(), LLVMGlobalGetValueType(callee), callee, arguments.data(), arguments.size(), "");
}

LLVMValueRef Emitter::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                                std::vector<LLVMValueRef> arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  STEPPE_INVARIANT(id != 0);
  return call(LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size()), arguments);
}

void Emitter::add_attribute(LLVMValueRef function, std::string_view name, uint64_t value) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(context(), kind, value));
}

void Emitter::branch(LLVMValueRef condition, LLVMBasicBlockRef if_true, LLVMBasicBlockRef if_false,
                     unsigned true_weight, unsigned false_weight) const {
  const auto weight = [&](unsigned value) { return LLVMValueAsMetadata(LLVMConstInt(integer_type(32), value, 0)); };
  set_metadata(LLVMBuildCondBr(ir(), condition, if_true, if_false), "prof",
               node({text("branch_weights"), weight(true_weight), weight(false_weight)}));
}

void Emitter::set_metadata(LLVMValueRef instruction, std::string_view kind, LLVMMetadataRef node) const {
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(context(), kind.data(), kind.size()),
                  LLVMMetadataAsValue(context(), node));
}

LLVMMetadataRef Emitter::node(std::vector<LLVMMetadataRef> parts) const {
  return LLVMMDNodeInContext2(context(), parts.data(), parts.size());
}

LLVMMetadataRef Emitter::text(std::string_view text) const {
  return LLVMMDStringInContext2(context(), text.data(), text.size());
}

LLVMValueRef Emitter::lane(LLVMValueRef vector, int lane) const {
  return lanes_of(vector) == 1 ? vector : LLVMBuildExtractElement(ir(), vector, index(lane), "");
}

LLVMValueRef Emitter::from_lanes(int lanes, const std::function<LLVMValueRef(int)>& scalar) const {
  LLVMValueRef first = scalar(0);
  if (lanes == 1) return first;
  LLVMValueRef vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(first), lanes));
  for (int i = 0; i < lanes; ++i) {
    vector = LLVMBuildInsertElement(ir(), vector, i == 0 ? first : scalar(i), index(i), "");
  }
  return vector;
}

LLVMValueRef Emitter::splat(LLVMValueRef scalar, int lanes) const {
  if (lanes == 1) return scalar;
  LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  LLVMValueRef first = LLVMBuildInsertElement(ir(), empty, scalar, index(0), "");
  return LLVMBuildShuffleVector(ir(), first, empty, LLVMConstNull(integer_type(32, lanes)), "");
}

LLVMValueRef Emitter::shuffle(LLVMValueRef first, LLVMValueRef second, std::span<const int64_t> lanes) const {
  const int width = lanes_of(first);
  const auto pick = [&](int i) {
    const int source = std::max(static_cast<int>(lanes[i]), 0);
    return lane(source < width ? first : second, source % width);
  };
  for (int64_t source : lanes) STEPPE_INVARIANT(source >= -1 && source < int64_t{2} * width);
  if (width == 1 || lanes.size() == 1) return from_lanes(static_cast<int>(lanes.size()), pick);
  std::vector<LLVMValueRef> mask;
  mask.reserve(lanes.size());
  for (int64_t source : lanes) {
    mask.push_back(source < 0 ? LLVMGetPoison(integer_type(32)) : LLVMConstInt(integer_type(32), source, 0));
  }
  return LLVMBuildShuffleVector(ir(), first, second, LLVMConstVector(mask.data(), mask.size()), "");
}

LLVMValueRef Emitter::slice(LLVMValueRef vector, int first, int lanes) const {
  if (first == 0 && lanes == lanes_of(vector)) return vector;
  std::vector<int64_t> sources(lanes);
  for (int i = 0; i < lanes; ++i) sources[i] = (first + i) % lanes_of(vector);
  return shuffle(vector, vector, sources);
}

LLVMValueRef Emitter::concatenate(std::span<const LLVMValueRef> parts) const {
  if (parts.size() == 1) return parts[0];
  LLVMValueRef low = concatenate(parts.first(parts.size() / 2));
  LLVMValueRef high = concatenate(parts.last(parts.size() / 2));
  std::vector<int64_t> sources(size_t{2} * lanes_of(low));
  std::iota(sources.begin(), sources.end(), 0);
  return shuffle(low, high, sources);
}

void Emitter::continue_in(LLVMBasicBlockRef block) const {
  LLVMMoveBasicBlockAfter(block, current_block());
  LLVMPositionBuilderAtEnd(ir(), block);
}

LLVMValueRef Emitter::phi(LLVMTypeRef type, LLVMValueRef first, LLVMBasicBlockRef from) const {
  LLVMValueRef result = LLVMBuildPhi(ir(), type, "");
  add_incoming(result, first, from);
  return result;
}

void Emitter::add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMAddIncoming(phi, &value, &from, 1);
}

void Emitter::finish() {
  LLVMBuildRetVoid(ir());
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(module_, LLVMReturnStatusAction, &message) != 0;
  const std::string reason = message;
  LLVMDisposeMessage(message);
  if (is_broken) STEPPE_BUG("an invalid kernel: " + reason);
}

}  // namespace steppe::codegen
