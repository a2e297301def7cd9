#include "stablehlo/bytecode/types.h"

#include <algorithm>
#include <limits>

#include "stablehlo/bytecode/codes.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {
namespace {

constexpr size_t kMaxTupleNodes = size_t{1} << 20;

std::optional<ElementType> real_type(const Entry& entry) {
  if (entry.dialect != Dialect::kVhlo) return std::nullopt;
  using enum ElementType;
  switch (entry.code) {
    case 0: return kBool;
    case 2: return kBFloat16;
    case 3: return kFloat16;
    case 4: return kFloat32;
    case 5: return kFloat64;
    case 6: return kFloat8E4M3FN;
    case 7: return kFloat8E5M2;
    case 9: return kInt64;  // index
    case 10: return kInt4;
    case 11: return kInt8;
    case 12: return kInt16;
    case 13: return kInt32;
    case 14: return kInt64;
    case 15: return kUInt4;
    case 16: return kUInt8;
    case 17: return kUInt16;
    case 18: return kUInt32;
    case 19: return kUInt64;
    case 27: return kFloat8E4M3FNUZ;
    case 28: return kFloat8E5M2FNUZ;
    case 29: return kFloat8E4M3B11FNUZ;
    case 31: return kInt2;
    case 32: return kUInt2;
    case 35: return kFloat8E4M3;
    case 36: return kFloat8E3M4;
    case 37: return kFloat4E2M1FN;
    case 38: return kFloat6E2M3FN;
    case 39: return kFloat6E3M2FN;
    case 40: return kFloat8E8M0FNU;
    default: return std::nullopt;
  }
}

[[noreturn]] void fail_type(const Entry& entry, std::string_view expected) {
  const Cursor& place = entry.fields;
  if (entry.dialect != Dialect::kVhlo)
    place.fail("unsupported type of another dialect than VHLO, expected {}", expected);
  switch (entry.code) {
    case vhlo::kEncodedTensorType: place.fail("unsupported tensor encoding or bounded dynamic shape");
    case vhlo::kUnrankedTensorType: place.fail("unsupported tensor of unknown rank");
    case vhlo::kQuantizedType:
    case vhlo::kPerAxisQuantizedType: place.fail("unsupported quantized type, expected {}", expected);
    case vhlo::kTensorFloat32Type: place.fail("unsupported type tf32, expected {}", expected);
    case vhlo::kWitnessType: place.fail("unsupported witness type, expected {}", expected);
    case vhlo::kBufferType: place.fail("unsupported buffer type, expected {}", expected);
    case vhlo::kFutureType: place.fail("unsupported future type, expected {}", expected);
    default: place.fail_corrupt("got a type with code {}, expected {}", entry.code, expected);
  }
}

}  // namespace

const ValueType& TypeReader::value_type(TypeId id, int depth) {
  std::optional<ValueType>& known = value_types_[id];
  if (known) return *known;
  const Entry entry = container_.type(id);
  if (entry.is(Dialect::kVhlo, vhlo::kTensorType))
    return known.emplace(ValueType{.tensor = decode_tensor(entry.fields)});
  if (entry.is(Dialect::kVhlo, vhlo::kTokenType)) return known.emplace(ValueType{.tensor = {ElementType::kBool, {0}}});
  if (entry.is(Dialect::kVhlo, vhlo::kTupleType)) return known.emplace(decode_tuple(entry.fields, depth));
  fail_type(entry, "a tensor, a token or a tuple");
}

ValueType TypeReader::decode_tuple(Cursor fields, int depth) {
  const auto check_depth = [&](int levels) {
    if (levels > kMaxNesting) fields.fail("tuples nest too deeply, expected at most {} levels", kMaxNesting);
  };
  check_depth(depth);
  ValueType tuple{.is_tuple = true, .members = read_list(fields), .tensors = 0};
  fields.expect_end();
  for (const TypeId id : tuple.members) {
    const ValueType& member = value_type(id, depth + 1);
    tuple.starts.push_back(tuple.tensors);
    tuple.tensors += member.tensors;
    tuple.nodes += member.nodes;
    tuple.height = std::max(tuple.height, member.height + 1);
  }
  check_depth(tuple.height);
  if (tuple.nodes > kMaxTupleNodes) fields.fail("the tuple is too large, expected at most {} members", kMaxTupleNodes);
  return tuple;
}

TensorType TypeReader::decode_tensor(Cursor fields) {
  const uint64_t rank = fields.varint();
  if (rank > kMaxRank) fields.fail("got {} axes, expected at most {}", rank, kMaxRank);
  TensorType type;
  type.shape.resize(rank);
  for (int64_t& extent : type.shape) {
    extent = fields.signed_varint();
    if (extent == std::numeric_limits<int64_t>::min()) {
      extent = kDynamicSize;
    } else if (extent < 0) {
      fields.fail_corrupt("an axis has size {}", extent);
    }
  }
  type.element = element_type(container_.type_index(fields));
  fields.expect_end();
  int64_t bytes = size_of(type.element);
  for (const int64_t extent : type.shape) {
    if (extent > kMaxSize / bytes) fields.fail("{} is too large, expected at most {} bytes", spell(type), kMaxSize);
    bytes *= std::max<int64_t>(extent, 1);
  }
  return type;
}

void TypeReader::append_tensors(TypeId id, std::vector<TensorType>& tensors) {
  const ValueType& type = value_type(id);
  if (!type.is_tuple) tensors.push_back(type.tensor);
  for (const TypeId member : type.members) append_tensors(member, tensors);
}

ElementType TypeReader::element_type(TypeId id) {
  Entry entry = container_.type(id);
  if (const std::optional<ElementType> real = real_type(entry)) return *real;
  if (!entry.is(Dialect::kVhlo, vhlo::kComplexType)) fail_type(entry, "a boolean or a number");
  const std::optional<ElementType> part = real_type(container_.type(container_.type_index(entry.fields)));
  if (part == ElementType::kFloat32) return ElementType::kComplex64;
  if (part == ElementType::kFloat64) return ElementType::kComplex128;
  entry.fields.fail("unsupported complex type, expected parts of f32 or f64");
}

FunctionType TypeReader::function_type(TypeId id) {
  Entry entry = container_.type(id);
  if (!entry.is(Dialect::kVhlo, vhlo::kFunctionType)) fail_type(entry, "a function type");
  return {read_list(entry.fields), read_list(entry.fields)};
}

std::string TypeReader::scalar_name(TypeId id) {
  const Entry entry = container_.type(id);
  if (entry.is(Dialect::kVhlo, vhlo::kNoneType)) return "";
  return std::string(entry.is(Dialect::kVhlo, vhlo::kTensorFloat32Type) ? "tf32" : short_name(element_type(id)));
}

std::vector<TypeId> TypeReader::read_list(Cursor& fields) {
  std::vector<TypeId> ids(fields.count("type"));
  for (TypeId& id : ids) id = container_.type_index(fields);
  return ids;
}

}  // namespace steppe::stablehlo::bytecode
