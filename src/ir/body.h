// The scalar arithmetic of a compute.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/scalar_op.h"
#include "index/condition.h"

namespace steppe::ir {

using index::AxisSet;
using index::Condition;
using index::Expr;

using ScalarId = int;
using TensorId = int;

// The part of some indices that is known only at run time: an int32 or int64 to add, by dimension. Whoever makes one
// keeps the sum inside the tensor, for any values within the proved ranges of its own loads.
using Shifts = std::map<int, ScalarId>;

struct Scalar {
  enum class Kind : std::uint8_t {
    kConstant,
    kIndex,       // indices[0] as an integer
    kHolds,       // whether `guard` holds
    kLoad,        // tensor[indices + shifts] where `guard` holds, else zero
    kReduced,     // the value of a reduction: so far in its own term, final elsewhere
    kArithmetic,  // `op` on `operands`
  };

  Kind kind = Kind::kConstant;
  ElementType type = ElementType::kFloat32;
  ScalarOp op = ScalarOp::kAdd;
  std::vector<ScalarId> operands;  // for a load, its shifts
  uint64_t bits = 0;               // for a load, one for each dimension that has a shift
  int source = 0;                  // the tensor or the reduction
  std::vector<Expr> indices;
  Condition guard;
  AxisSet axes = 0;  // that it varies with; all for kReduced

  Shifts shifts() const;
  bool is(ScalarOp wanted) const { return kind == Kind::kArithmetic && op == wanted; }
  bool is_plain_load() const { return kind == Kind::kLoad && operands.empty(); }
  bool operator==(const Scalar&) const = default;
};

// Each distinct scalar once, operands before their users.
class Body {
 public:
  const Scalar& operator[](ScalarId id) const { return scalars_[id]; }
  int size() const { return static_cast<int>(scalars_.size()); }
  std::span<const Scalar> scalars() const { return scalars_; }

  ScalarId constant(ElementType type, uint64_t bits);
  ScalarId number(ElementType type, double value) { return constant(type, bits_of(type, value)); }
  ScalarId index_value(const Expr& value);
  ScalarId holds(const Condition& condition);
  ScalarId load(TensorId tensor, ElementType type, std::vector<Expr> indices, Condition guard = {},
                const Shifts& shifts = {});
  ScalarId reduced(int reduction, ElementType type);
  ScalarId apply(ScalarOp op, std::vector<ScalarId> operands);
  ScalarId convert(ScalarId value, ElementType type);
  ScalarId bitcast(ScalarId value, ElementType type);
  ScalarId zero_unless(const Condition& condition, ScalarId value);

  // sum + factor * value, for integers, in `type`.
  ScalarId add_multiple(std::optional<ScalarId> sum, ScalarId value, int64_t factor, ElementType type);

  // Adds any scalar, or finds a simpler one with exactly the same value.
  ScalarId add(Scalar scalar);

  // The roots and all that they need, in order.
  std::vector<ScalarId> needed_by(std::span<const ScalarId> roots) const;

 private:
  std::optional<ScalarId> simplify(const Scalar& scalar);
  std::optional<ScalarId> simplify_select(ScalarId predicate, ScalarId if_true, ScalarId if_false);

  std::vector<Scalar> scalars_;
  std::unordered_multimap<uint64_t, ScalarId> by_hash_;
};

// The narrower of int32 and int64 that holds indices up to this size, with room for lanes that overhang an axis.
constexpr ElementType index_type(int64_t largest) {
  return largest < (int64_t{1} << 30U) - 1 ? ElementType::kInt32 : ElementType::kInt64;
}

// A rough count of vector instructions, loads aside.
int cost_of(const Scalar& scalar);
int cost_of(const Body& body, std::span<const ScalarId> roots);
// Whether it costs as much as a division.
inline bool is_math(const Scalar& scalar) { return cost_of(scalar) >= 10; }

}  // namespace steppe::ir
