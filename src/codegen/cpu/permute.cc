#include "codegen/cpu/permute.h"

#include <algorithm>
#include <string>
#include <vector>

namespace steppe::codegen {
namespace {

using kernel::Isa;

LLVMValueRef number(const Emitter& emitter, int lanes, int64_t value) {
  return emitter.constant({ElementType::kInt32, lanes}, {&value, 1});
}

// Of 32-bit words. The instructions look at the low bits of a place only.
LLVMValueRef permute_words(const Emitter& emitter, LLVMValueRef places, std::vector<LLVMValueRef> vectors) {
  LLVMBuilderRef ir = emitter.ir();
  const int lanes = lanes_of(places);
  const bool is_avx512 = emitter.isa() == Isa::kAvx512 && lanes >= 4 && lanes <= 16;
  if (vectors.size() == 2 && is_avx512) {
    return emitter.intrinsic("llvm.x86.avx512.vpermi2var.d." + std::to_string(32 * lanes), {},
                             {vectors[0], places, vectors[1]});
  }
  if (vectors.size() == 2) {
    LLVMValueRef is_first = LLVMBuildIsNull(ir, LLVMBuildAnd(ir, places, number(emitter, lanes, lanes), ""), "");
    LLVMValueRef first = permute_words(emitter, places, {vectors[0]});
    return LLVMBuildSelect(ir, is_first, first, permute_words(emitter, places, {vectors[1]}), "");
  }
  if (is_avx512 && lanes == 16) return emitter.intrinsic("llvm.x86.avx512.permvar.si.512", {}, {vectors[0], places});
  if (emitter.isa() >= Isa::kAvx2 && lanes == 8)
    return emitter.intrinsic("llvm.x86.avx2.permd", {}, {vectors[0], places});
  LLVMValueRef inside = LLVMBuildAnd(ir, places, number(emitter, lanes, lanes - 1), "");
  return emitter.from_lanes(
      lanes, [&](int lane) { return LLVMBuildExtractElement(ir, vectors[0], emitter.lane(inside, lane), ""); });
}

// The places of both words of each 64-bit element.
LLVMValueRef places_of_halves(const Emitter& emitter, LLVMValueRef places) {
  const int words = 2 * lanes_of(places);
  std::vector<int64_t> elements(words);
  std::vector<int64_t> halves(words);
  for (int i = 0; i < words; ++i) {
    elements[i] = i / 2;
    halves[i] = i % 2;
  }
  LLVMValueRef twice = emitter.shuffle(places, places, elements);
  return LLVMBuildAdd(emitter.ir(), LLVMBuildAdd(emitter.ir(), twice, twice, ""),
                      emitter.constant({ElementType::kInt32, words}, halves), "");
}

}  // namespace

LLVMValueRef emit_permute(const Emitter& emitter, kernel::Type type, LLVMValueRef places,
                          std::span<const LLVMValueRef> vectors) {
  LLVMBuilderRef ir = emitter.ir();
  const int bytes = size_of(type.element);
  LLVMTypeRef words = emitter.integer_type(32, type.lanes * std::max(1, bytes / 4));
  std::vector<LLVMValueRef> sources;
  sources.reserve(vectors.size());
  for (LLVMValueRef vector : vectors)
    sources.push_back(LLVMBuildCast(ir, bytes < 4 ? LLVMZExt : LLVMBitCast, vector, words, ""));
  LLVMValueRef result = permute_words(emitter, bytes == 8 ? places_of_halves(emitter, places) : places, sources);
  return LLVMBuildCast(ir, bytes < 4 ? LLVMTrunc : LLVMBitCast, result, emitter.type(type), "");
}

}  // namespace steppe::codegen
