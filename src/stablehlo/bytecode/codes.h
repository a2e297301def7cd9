// The numbers by which each dialect tells its kinds of attributes and types.
#pragma once

#include <cstdint>

namespace steppe::stablehlo::bytecode {

namespace builtin {

enum AttributeCode : std::uint8_t {
  kDictionary = 1,
  kString = 2,
  kInteger = 8,
  kCallSiteLocation = 10,
  kFileLocation = 11,
  kFusedLocation = 12,
  kAnnotatedFusedLocation = 13,
  kNamedLocation = 14,
  kFileRangeLocation = 22,
};

enum TypeCode : std::uint8_t { kIntegerType = 0 };

}  // namespace builtin

namespace vhlo {

enum AttributeCode : std::uint8_t {
  kArray = 1,
  kBoolean = 2,
  kComparisonDirection = 3,
  kComparisonType = 4,
  kDictionary = 6,
  kFftType = 7,
  kFloat = 8,
  kInteger = 9,
  kPrecision = 11,
  kRngAlgorithm = 12,
  kRngDistribution = 13,
  kString = 14,
  kTensor = 15,
  kTranspose = 16,
  kType = 17,
  kAccuracyMode = 19,
  kAccuracy = 20,
  kMeshReplicaGroups = 23,
};

// Without the element types, which types.cc lists.
enum TypeCode : std::uint8_t {
  kComplexType = 1,
  kFunctionType = 8,
  kTensorType = 20,
  kEncodedTensorType = 21,
  kTokenType = 22,
  kTupleType = 23,
  kQuantizedType = 24,
  kUnrankedTensorType = 25,
  kWitnessType = 26,
  kPerAxisQuantizedType = 30,
  kNoneType = 33,
  kTensorFloat32Type = 34,
  kBufferType = 41,
  kFutureType = 42,
};

}  // namespace vhlo
}  // namespace steppe::stablehlo::bytecode
