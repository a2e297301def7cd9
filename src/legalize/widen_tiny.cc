// A tiny integer is carried as its value in an int8 or a uint8, and a tiny float as its code in a uint8.
#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

#include "legalize/elementwise.h"
#include "legalize/passes.h"
#include "legalize/rewriter.h"
#include "legalize/tiny_float.h"

namespace steppe::legalize {
namespace {

using enum ElementType;

ElementType carrier_type(ElementType type) {
  if (!is_tiny(type)) return type;
  return is_signed_integer(type) ? kInt8 : kUInt8;
}

ElementType arithmetic_type(ElementType type) { return is_tiny_float(type) ? kFloat32 : carrier_type(type); }

Value zero_extend(Value byte, ElementType type) {
  return bit_width(type) == 8 ? byte : byte & low_bits(bit_width(type));
}

Value sign_extend(Value byte, ElementType type) {
  const int spare = 8 - bit_width(type);
  return binary("shift_right_arithmetic", byte << spare, spare);
}

// Between the carrier and the low bits of a byte. The other bits are ignored, and written as zeros.
Value from_bits(Value bits, ElementType type) {
  const Value byte = convert(bits, carrier_type(type));
  return is_signed_integer(type) ? sign_extend(byte, type) : zero_extend(byte, type);
}

Value to_bits(Value carried, ElementType type) {
  return is_signed_integer(type) ? zero_extend(convert(carried, kUInt8), type) : carried;
}

Value widen(Value carried, ElementType type) { return is_tiny_float(type) ? decode_float(carried, type) : carried; }

// Converts a native value to any type, and gives its carrier.
Value narrow(Value x, ElementType type) {
  if (!is_tiny(type)) return convert(x, type);
  if (is_tiny_float(type)) return encode_float(x, type);
  if (!is_float(x.element())) return from_bits(x, type);
  const auto highest = static_cast<int64_t>(low_bits(bit_width(type) - (is_signed_integer(type) ? 1 : 0)));
  const Value capped = minimum(convert(x, carrier_type(type)), highest);
  return is_signed_integer(type) ? maximum(capped, -highest - 1) : capped;
}

// These leave the elements to their regions, or only move them or index with them.
bool works_on_carriers(const Op& op) {
  return !op.regions.empty() || moves_elements(op) || op.name == "identity" || op.name == "optimization_barrier";
}

// The op that makes each result of a reduction or scatter from its two arguments, if all give the same however late
// they round.
std::optional<std::vector<std::string>> plain_combiners(const Op& op) {
  static const std::set<std::string_view> kNames = {"add", "and", "maximum", "minimum", "multiply", "or", "xor"};
  if (op.attributes.contains("accumulator")) return std::vector{op.text("accumulator")};
  if (op.name != "reduce" && op.name != "reduce_window") return std::nullopt;
  const stablehlo::Region& region = op.regions[0];
  const size_t count = region.results.size();
  std::vector<std::string> combiners;
  for (size_t i = 0; i < count; ++i) {
    const auto maker = std::ranges::find(region.ops, std::vector{region.results[i]}, &Op::results);
    const std::vector pair{region.arguments[i], region.arguments[count + i]};
    if (maker == region.ops.end() || !kNames.contains(maker->name)) return std::nullopt;
    if (!std::ranges::is_permutation(maker->operands, pair)) return std::nullopt;
    combiners.push_back(maker->name);
  }
  return combiners;
}

class TinyWidener final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Types part_types(const TensorType& type) const override { return {{carrier_type(type.element), type.shape}}; }

  Values to_parts(Value whole) override {
    if (!is_tiny(whole.element())) return {whole};
    return {from_bits(reinterpret(whole, storage_type(whole.type())), whole.element())};
  }

  Value to_whole(const Values& parts, const TensorType& type) override {
    return is_tiny(type.element) ? reinterpret(to_bits(parts[0], type.element), type) : parts[0];
  }

  Values rewrite(const Op& op) override {
    if (!touches(op, is_tiny) || is_routine(op)) return copy(op);
    if (const auto combiners = plain_combiners(op)) return reduce_wide(op, *combiners);
    if (works_on_carriers(op)) return copy(op);
    if (const auto result = on_bits(op)) return {*result};
    const TensorType& type = type_of(op.results[0]);
    if (op.name == "convert") return {narrow(wide_operands(op)[0], type.element)};
    if (op.name == "iota") {
      return {narrow(builder().iota({kInt64, type.shape}, op.integer("iota_dimension")), type.element)};
    }
    return compute_wide(op, {});
  }

  // For the ops that depend on the width or on the codes.
  std::optional<Value> on_bits(const Op& op) {
    const std::string& name = op.name;
    const ElementType type = type_of(op.results[0]).element;
    if (name == "constant") {
      stablehlo::Literal literal = op.literal("value");
      literal.type = storage_type(literal.type);
      return from_bits(builder().constant(literal), type);
    }
    const Values x = parts_of(op.operands);
    if (name == "reinterpret")
      return is_tiny(type) ? from_bits(x[0], type) : to_bits(x[0], type_of(op.operands[0]).element);
    if (name == "chlo.next_after") return next_code(x[0], x[1], type);
    if (name == "reduce_precision") {
      return reduce_precision(x[0], type, op.integer("exponent_bits"), op.integer("mantissa_bits"));
    }
    if (name == "popcnt") return from_bits(unary(name, zero_extend(x[0], type)), type);
    if (name == "count_leading_zeros") {
      return from_bits(unary(name, zero_extend(x[0], type)) - (8 - bit_width(type)), type);
    }
    if (name == "shift_right_logical") return from_bits(binary(name, zero_extend(x[0], type), x[1]), type);
    if (name == "shift_right_arithmetic") return from_bits(binary(name, sign_extend(x[0], type), x[1]), type);
    return std::nullopt;
  }

  Values wide_operands(const Op& op) const {
    Values operands;
    for (const stablehlo::ValueId operand : op.operands) {
      operands.push_back(widen(parts_of(operand)[0], type_of(operand).element));
    }
    return operands;
  }

  Values compute_wide(const Op& op, std::vector<stablehlo::Region> regions) {
    const Values operands = wide_operands(op);
    Types types;
    for (const stablehlo::ValueId result : op.results) {
      types.push_back({arithmetic_type(type_of(result).element), type_of(result).shape});
    }
    // Products of float64 round once too.
    if (regions.empty() && is_tiny_float(type_of(op.results[0]).element) &&
        std::ranges::count(operands, kFloat64, &Value::element) != 0) {
      types[0].element = kFloat64;
    }
    Values results = builder().add(op.name, types, operands, op.attributes, std::move(regions));
    for (size_t i = 0; i < results.size(); ++i) results[i] = narrow(results[i], type_of(op.results[i]).element);
    return results;
  }

  Values reduce_wide(const Op& op, const std::vector<std::string>& combiners) {
    Types arguments;
    for (const stablehlo::ValueId argument : op.regions[0].arguments) {
      arguments.push_back({arithmetic_type(type_of(argument).element), {}});
    }
    const auto combine = [&](const Values& x) {
      Values results;
      for (size_t i = 0; i < combiners.size(); ++i) {
        results.push_back(binary(combiners[i], x[i], x[combiners.size() + i]));
      }
      return results;
    };
    return compute_wide(op, {builder().region(arguments, combine)});
  }
};

}  // namespace

stablehlo::Function widen_tiny(const stablehlo::Function& main) { return TinyWidener(main).run(); }

}  // namespace steppe::legalize
