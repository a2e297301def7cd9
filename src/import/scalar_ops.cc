#include "import/scalar_ops.h"

#include <limits>
#include <map>
#include <string_view>

namespace steppe::import {
namespace {

using ir::Body;
using ir::ScalarId;
using ops::arithmetic;
using stablehlo::Op;
using Operands = std::vector<ScalarId>;
using enum ScalarOp;

std::optional<ScalarOp> plain_op(std::string_view name) {
  static const std::map<std::string_view, ScalarOp> kOps = {
      {"abs", kAbs},
      {"add", kAdd},
      {"and", kAnd},
      {"atan2", kAtan2},
      {"cbrt", kCbrt},
      {"ceil", kCeil},
      {"cosine", kCos},
      {"count_leading_zeros", kCountLeadingZeros},
      {"divide", kDivide},
      {"exponential", kExp},
      {"exponential_minus_one", kExpm1},
      {"floor", kFloor},
      {"fma", kMultiplyAdd},
      {"log", kLog},
      {"log_plus_one", kLog1p},
      {"logistic", kLogistic},
      {"maximum", kMaximum},
      {"minimum", kMinimum},
      {"multiply", kMultiply},
      {"negate", kNegate},
      {"not", kNot},
      {"or", kOr},
      {"popcnt", kPopcount},
      {"power", kPower},
      {"remainder", kRemainder},
      {"round_nearest_afz", kRoundAway},
      {"round_nearest_even", kRoundEven},
      {"rsqrt", kRsqrt},
      {"select", kSelect},
      {"shift_left", kShiftLeft},
      {"shift_right_arithmetic", kShiftRightArithmetic},
      {"shift_right_logical", kShiftRightLogical},
      {"sign", kSign},
      {"sine", kSin},
      {"sqrt", kSqrt},
      {"subtract", kSubtract},
      {"tan", kTan},
      {"tanh", kTanh},
      {"xor", kXor},
      {"chlo.acos", kAcos},
      {"chlo.acosh", kAcosh},
      {"chlo.asin", kAsin},
      {"chlo.asinh", kAsinh},
      {"chlo.atan", kAtan},
      {"chlo.atanh", kAtanh},
      {"chlo.bessel_i1e", kBesselI1e},
      {"chlo.cosh", kCosh},
      {"chlo.digamma", kDigamma},
      {"chlo.erf", kErf},
      {"chlo.erf_inv", kErfInv},
      {"chlo.erfc", kErfc},
      {"chlo.lgamma", kLgamma},
      {"chlo.polygamma", kPolygamma},
      {"chlo.sinh", kSinh},
      {"chlo.tan", kTan},
      {"chlo.zeta", kZeta},
  };
  const auto found = kOps.find(name);
  return found == kOps.end() ? std::nullopt : std::optional(found->second);
}

ScalarId compare(const Op& op, ElementType /*result*/, Body& body, const Operands& x) {
  const bool is_total = op.text("compare_type") == "TOTALORDER";
  const ScalarId a = is_total ? ops::total_order_key(body, x[0]) : x[0];
  const ScalarId b = is_total ? ops::total_order_key(body, x[1]) : x[1];
  const std::string& direction = op.text("comparison_direction");
  if (direction == "EQ" || direction == "NE") return arithmetic(body, direction == "EQ" ? kEqual : kNotEqual, {a, b});
  return arithmetic(body, direction[1] == 'T' ? kLess : kLessEqual,
                    direction[0] == 'L' ? Operands{a, b} : Operands{b, a});
}

// Compares a float, or its magnitude, with an infinity.
ScalarId against_infinity(Body& body, ScalarOp comparison, ScalarId value, bool magnitude, double sign) {
  const ElementType type = ops::widened(body[value].type);
  const ScalarId wide = body.convert(value, type);
  return body.apply(comparison, {magnitude ? body.apply(kAbs, {wide}) : wide,
                                 body.number(type, sign * std::numeric_limits<double>::infinity())});
}

// A step of a narrow float is not a step of the widened one, so this works on the bits.
ScalarId next_after(const Op& /*op*/, ElementType type, Body& body, const Operands& x) {
  if (!is_narrow_float(type)) return body.apply(kNextAfter, x);
  constexpr ElementType kBits = ElementType::kInt16;
  const auto choose = [&](ScalarId test, ScalarId yes, ScalarId no) { return body.apply(kSelect, {test, yes, no}); };
  const ScalarId zero = body.constant(type, 0);
  const ScalarId rises = arithmetic(body, kLess, x);
  const ScalarId shrinks = body.apply(kEqual, {rises, arithmetic(body, kLess, {x[0], zero})});
  const ScalarId step = choose(shrinks, body.number(kBits, -1), body.number(kBits, 1));
  const ScalarId from_zero = choose(rises, body.constant(kBits, 1), body.constant(kBits, 0x8001));
  const ScalarId moved =
      choose(arithmetic(body, kEqual, {x[0], zero}), from_zero, body.apply(kAdd, {body.bitcast(x[0], kBits), step}));
  const ScalarId differs = body.apply(kOr, {rises, arithmetic(body, kLess, {x[1], x[0]})});
  const ScalarId unmoved = choose(arithmetic(body, kEqual, x), x[1], arithmetic(body, kAdd, x));
  return choose(differs, body.bitcast(moved, type), unmoved);
}

using Expansion = ScalarId (*)(const Op&, ElementType result, Body&, const Operands&);

const std::map<std::string_view, Expansion>& expansions() {
  static const std::map<std::string_view, Expansion> kExpansions = {
      {"bitcast_convert", [](auto&, auto type, Body& body, auto& x) { return body.bitcast(x[0], type); }},
      {"clamp", [](auto&, auto, Body& body,
                   auto& x) { return arithmetic(body, kMinimum, {arithmetic(body, kMaximum, {x[1], x[0]}), x[2]}); }},
      {"compare", compare},
      {"convert", [](auto&, auto type, Body& body, auto& x) { return body.convert(x[0], type); }},
      {"imag", [](auto&, auto type, Body& body, auto&) { return body.constant(type, 0); }},
      {"is_finite", [](auto&, auto, Body& body, auto& x) { return against_infinity(body, kLess, x[0], true, 1); }},
      {"real", [](auto&, auto, Body&, auto& x) { return x[0]; }},
      {"reduce_precision",
       [](const Op& op, auto, Body& body, auto& x) {
         return ops::reduce_precision(body, x[0], op.integer("exponent_bits"), op.integer("mantissa_bits"));
       }},
      {"chlo.is_inf", [](auto&, auto, Body& body, auto& x) { return against_infinity(body, kEqual, x[0], true, 1); }},
      {"chlo.is_neg_inf",
       [](auto&, auto, Body& body, auto& x) { return against_infinity(body, kEqual, x[0], false, -1); }},
      {"chlo.is_pos_inf",
       [](auto&, auto, Body& body, auto& x) { return against_infinity(body, kEqual, x[0], false, 1); }},
      {"chlo.next_after", next_after},
      {"chlo.square", [](auto&, auto, Body& body, auto& x) { return arithmetic(body, kMultiply, {x[0], x[0]}); }},
  };
  return kExpansions;
}

}  // namespace

std::optional<ops::ScalarFunction> scalar_function(const Op& op, ElementType result) {
  if (const auto plain = plain_op(op.name)) {
    return [plain](Body& body, const Operands& x) { return arithmetic(body, *plain, x); };
  }
  const auto found = expansions().find(op.name);
  if (found == expansions().end()) return std::nullopt;
  return [&op, result, expand = found->second](Body& body, const Operands& x) { return expand(op, result, body, x); };
}

std::optional<ScalarOp> combiner_of(const Op& op) {
  for (ScalarOp combiner : {kAdd, kMultiply, kMinimum, kMaximum, kAnd, kOr, kXor}) {
    if (plain_op(op.name) == combiner) return combiner;
  }
  return std::nullopt;
}

}  // namespace steppe::import
