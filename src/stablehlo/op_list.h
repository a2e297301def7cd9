// A StableHLO module as plain data: what the readers give, and what the compiler and the reference take.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/element_type.h"
#include "base/error.h"
#include "index/coverage.h"

namespace steppe::stablehlo {

// Indexes Function::value_types. A function and all its regions share one numbering.
using ValueId = int;

// Row-major little-endian elements, a bool in one byte of 0 or 1. A splat holds one element.
struct Literal {
  TensorType type;
  bool splat = false;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

// Booleans are integers, enumerators and symbols are strings, and padding is flat: low, high, low, high.
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<std::string>, Literal>;

struct Op;

struct Region {
  std::vector<ValueId> arguments;
  std::vector<Op> ops;  // without the return
  std::vector<ValueId> results;
};

struct Op {
  // "add" for stablehlo.add, "chlo.cosh", "call" for func.call.
  std::string name;
  Location location;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  std::vector<Region> regions;
  // Named as in the specification, so dimension numbers are flat ("input_batch_dimension"). A call has "callee".
  // Verification fills in the defaults.
  std::map<std::string, Attribute, std::less<>> attributes;
  // What some lists of integers are at other sizes, and as "value" what a constant scalar is.
  std::map<std::string, std::vector<index::Expr>, std::less<>> varying_attributes;

  // Only these ops' regions hold tensors with axes. Any region may use the values around it.
  bool is_control_flow() const { return name == "while" || name == "case" || name == "if"; }

  // These throw SourceError if the attribute is missing or of another kind.
  int64_t integer(std::string_view attribute) const;
  const std::vector<int64_t>& integers(std::string_view attribute) const;
  std::vector<index::Expr> sizes(std::string_view attribute) const;  // integers that may vary
  const std::string& text(std::string_view attribute) const;
  const Literal& literal(std::string_view attribute) const;
};

constexpr int kAnyResult = -1;

struct Function {
  std::string name;
  Location location;
  std::vector<TensorType> value_types;
  Region body;
  // For each argument that the caller gives up, the result that it should become, or kAnyResult.
  std::map<int, int> donations;
  // What the shapes of some values are at other sizes.
  std::map<ValueId, std::vector<index::Expr>> varying_shapes;
};

std::vector<TensorType> types_of(const Function& function, const std::vector<ValueId>& values);

// Its types and attributes are those of one call. Where sizes vary, it also says what they are in the others.
struct Module {
  std::vector<Function> functions;
  size_t entry = 0;  // `main`, or the only public function
  std::map<std::string, size_t, std::less<>> function_index;
  std::string name;  // of the outermost module, such as "jit_loss", if it has one

  // Whether it has the attribute mhlo.num_replicas, as all of JAX's have.
  bool is_for_xla = false;

  index::Coverage coverage;  // of those calls

  const Function& main() const { return functions[entry]; }
  const Function& callee(const Op& call) const;
};

}  // namespace steppe::stablehlo
