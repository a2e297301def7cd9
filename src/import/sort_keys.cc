// A key is a function of one element that the comparator compares with the same function of the other. To find their
// order, the comparator is evaluated with some keys assumed equal, one assumed less or greater, and the rest unknown.
#include "import/sort_keys.h"

#include <algorithm>
#include <map>

#include "ops/elementwise.h"

namespace steppe::import {
namespace {

using ir::Body;
using ir::Scalar;
using ir::ScalarId;
using ir::TensorId;
using enum ScalarOp;

// Of the first element's key to the second's.
enum class Relation : std::uint8_t { kBelow, kSame, kAbove, kUnordered };
using Assumptions = std::map<ScalarId, Relation>;

// Empty if it is unknown.
using Truth = std::optional<bool>;

struct Key {
  ScalarId value = 0;
  bool descending = false;
};

// Arguments stand in a body as loads of tensors that do not exist.
ScalarId add_argument(Body& body, int argument, ElementType type) { return body.load(-1 - argument, type, {}); }
std::optional<int> argument_of(const Scalar& scalar) {
  return scalar.kind == Scalar::Kind::kLoad && scalar.source < 0 ? std::optional(-1 - scalar.source) : std::nullopt;
}

Truth logic(ScalarOp op, const std::vector<Truth>& x) {
  if (op == kAnd || op == kOr) {
    const bool deciding = op == kOr;
    if (x[0] == deciding || x[1] == deciding) return deciding;
    return x[0] == x[1] ? x[0] : std::nullopt;
  }
  if (op == kNot && x[0]) return !*x[0];
  if (op == kXor && x[0] && x[1]) return x[0] != x[1];
  if (op == kSelect && x[0]) return x[*x[0] ? 1 : 2];
  return std::nullopt;
}

class KeyFinder {
 public:
  KeyFinder(const Body& comparator, ScalarId result) : comparator_(comparator), result_(result) {
    ir::BodyCopier as_key(comparator, keys_, {});
    // A bit for each of the two elements that a scalar depends on.
    std::vector<unsigned> sides(comparator.size());
    for (ScalarId id = 0; id < comparator.size(); ++id) {
      const Scalar& scalar = comparator[id];
      if (const auto argument = argument_of(scalar)) {
        sides[id] = 1 + (*argument % 2);
        as_key.replace(id, add_argument(keys_, *argument / 2, scalar.type));
      }
      for (ScalarId operand : scalar.operands) sides[id] |= sides[operand];
      if (scalar.kind != Scalar::Kind::kArithmetic || !is_comparison(scalar.op)) continue;
      const ScalarId left = scalar.operands[0];
      const ScalarId right = scalar.operands[1];
      if (sides[left] * sides[right] == 2 && as_key(left) == as_key(right))
        tests_[id] = {as_key(left), sides[left] == 2};
    }
  }

  // Where the keys' values are.
  const Body& body() const { return keys_; }

  std::vector<Key> find() const {
    std::vector<Key> keys;
    for (Assumptions ties; evaluate(ties) != false; ties[keys.back().value] = Relation::kSame) {
      const std::optional<Key> next = deciding_key(ties);
      if (!next) return {};
      keys.push_back(*next);
    }
    // Two NaNs get one key, so a later key would order them where the comparator does not.
    const auto is_float_key = [&](const Key& key) { return is_float(keys_[key.value].type); };
    if (!keys.empty() && std::any_of(keys.begin(), keys.end() - 1, is_float_key)) return {};
    return keys;
  }

 private:
  struct Test {
    ScalarId key = 0;
    bool swapped = false;  // the second element is on the left
  };

  std::optional<Key> deciding_key(const Assumptions& ties) const {
    for (const auto& [id, test] : tests_) {
      if (ties.contains(test.key)) continue;
      const auto given = [&, key = test.key](Relation relation) {
        Assumptions assumptions = ties;
        assumptions[key] = relation;
        return evaluate(assumptions);
      };
      const Truth below = given(Relation::kBelow);
      if (!below || given(Relation::kAbove) != !*below) continue;
      if (is_float(keys_[test.key].type) && given(Relation::kUnordered) != false) continue;
      return Key{test.key, !*below};
    }
    return std::nullopt;
  }

  Truth evaluate(const Assumptions& assumptions) const {
    std::vector<Truth> truths(result_ + 1);
    for (ScalarId id = 0; id <= result_; ++id) {
      const Scalar& scalar = comparator_[id];
      if (scalar.type != ElementType::kBool) continue;
      if (scalar.kind == Scalar::Kind::kConstant) truths[id] = scalar.bits != 0;
      if (scalar.kind != Scalar::Kind::kArithmetic) continue;
      const auto test = tests_.find(id);
      if (test == tests_.end()) {
        std::vector<Truth> operands;
        operands.reserve(scalar.operands.size());
        for (ScalarId operand : scalar.operands) operands.push_back(truths[operand]);
        truths[id] = logic(scalar.op, operands);
      } else if (const auto known = assumptions.find(test->second.key); known != assumptions.end()) {
        const bool less = known->second == (test->second.swapped ? Relation::kAbove : Relation::kBelow);
        const bool same = known->second == Relation::kSame;
        truths[id] = scalar.op == kNotEqual ? !same : (less && scalar.op != kEqual) || (same && scalar.op != kLess);
      }
    }
    return truths[result_];
  }

  const Body& comparator_;
  ScalarId result_;
  Body keys_;
  std::map<ScalarId, Test> tests_;
};

// A float's two zeros tie, and its NaNs come last.
ScalarId as_unsigned(Body& body, ScalarId value, bool descending, ElementType type) {
  const bool is_wide = type == ElementType::kUInt64;
  const uint64_t all_bits = is_wide ? ~uint64_t{0} : ~std::uint32_t{0};
  const ElementType original = body[value].type;
  if (is_float(original)) {
    const ScalarId zero = body.constant(original, 0);
    const ScalarId number = body.apply(kSelect, {body.apply(kEqual, {value, zero}), zero, value});
    const ScalarId key = as_unsigned(body, ops::total_order_key(body, number), descending, type);
    return body.apply(kSelect, {body.apply(kEqual, {value, value}), key, body.constant(type, all_bits)});
  }
  uint64_t flipped = descending ? all_bits : 0;
  if (is_signed_integer(original)) {
    value = body.bitcast(body.convert(value, is_wide ? ElementType::kInt64 : ElementType::kInt32), type);
    flipped ^= (all_bits / 2) + 1;
  }
  return body.apply(kXor, {body.convert(value, type), body.constant(type, flipped)});
}

}  // namespace

std::vector<TensorId> sort_keys(const ops::Builder& builder, std::span<const TensorId> inputs,
                                const Comparator& comparator) {
  ir::Compute pair;
  std::vector<ScalarId> arguments(2 * inputs.size());
  for (int i = 0; i < std::ssize(arguments); ++i) {
    arguments[i] = add_argument(pair.body, i, builder.graph.type_of(inputs[i / 2]).element);
  }
  const KeyFinder finder(pair.body, comparator(pair, arguments));
  std::vector<TensorId> tensors;
  for (const Key& key : finder.find()) {
    const bool is_wide = size_of(finder.body()[key.value].type) == 8;
    const ir::Type type = builder.graph.type_of(inputs[0]).with(is_wide ? ElementType::kUInt64 : ElementType::kUInt32);
    tensors.push_back(builder.define(type, [&](ir::Compute& compute, const std::vector<ir::Expr>& indices) {
      ir::BodyCopier copy(finder.body(), compute.body, {});
      copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
        const auto input = argument_of(finder.body()[id]);
        return input ? std::optional(builder.graph.load(compute, inputs[*input], indices)) : std::nullopt;
      });
      return as_unsigned(compute.body, copy(key.value), key.descending, type.element);
    }));
  }
  return tensors;
}

}  // namespace steppe::import
