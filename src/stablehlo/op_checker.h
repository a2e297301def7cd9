#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stablehlo/op_list.h"
#include "stablehlo/op_table.h"

namespace steppe::stablehlo {

using Constants = std::unordered_map<ValueId, Literal>;

// One op under verification, and the checks that many ops share. Each throws a SourceError that names the op.
class OpChecker {
 public:
  OpChecker(const Module& module, Function& function, const Constants& constants, Op& op)
      : module_(module), function_(function), constants_(constants), op_(op) {}

  const Module& module() const { return module_; }
  Op& op() { return op_; }
  const TensorType& type_of(ValueId value) const { return function_.value_types[value]; }
  const TensorType& operand(size_t index) const { return type_of(op_.operands[index]); }
  const TensorType& result(size_t index = 0) const { return type_of(op_.results[index]); }
  std::vector<TensorType> types_of(std::span<const ValueId> values) const;

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw_error(fmt::format(format, std::forward<Args>(args)...));
  }

  void expect_operand(size_t index, const TensorType& expected) const;
  void expect_result(const TensorType& expected) const;
  void expect_types(std::string_view noun, std::span<const ValueId> values, std::span<const TensorType> expected) const;
  void expect_elements(std::string_view what, const TensorType& type, Elements expected) const;
  void expect_one_of(std::string_view what, std::string_view name,
                     std::initializer_list<std::string_view> expected) const;

  void expect_region(std::string_view noun, const Region& region, const std::vector<TensorType>& arguments,
                     const std::vector<TensorType>& results) const;

  // Result i has this shape and the element type of operand i, or a wider one. The region combines two elements of
  // each result into one.
  void expect_combined(const std::vector<int64_t>& shape, std::string_view noun, const Region& region) const;

  // Distinct, and less than `rank`.
  void expect_axes(std::string_view what, std::span<const int64_t> axes, size_t rank) const;

  // The product of `extents` is within kMaxSize. They are doubles so that computing them cannot overflow.
  void expect_addressable(std::string_view what, std::span<const double> extents) const;

  // These give an attribute once it is checked. The bounds are inclusive.
  int64_t integer(std::string_view name, int64_t lowest, int64_t highest) const;
  size_t axis(std::string_view name, size_t rank) const;
  const std::vector<int64_t>& integers(std::string_view name, size_t count) const;
  const std::vector<int64_t>& integers(std::string_view name, size_t count, int64_t lowest, int64_t highest) const;
  const std::vector<int64_t>& axes(std::string_view name, size_t rank) const;

  bool has(std::string_view name) const;
  void set(std::string_view name, Attribute value);
  void set_default(std::string_view name, Attribute value);
  void default_flag(std::string_view name);  // a boolean that is false unless given

  // The elements of an operand that holds `count` integers, if a constant defines it.
  std::optional<std::vector<int64_t>> constant_operand(size_t index, size_t count) const;

  // These make the op another with the same results. A constant is filled with the low bytes of `bits`.
  void become_identity();
  void become_constant(uint64_t bits);

  // Adds an op that goes before this one and is verified later. References to types do not survive it.
  ValueId insert(Op op, TensorType result);
  ValueId add_value(TensorType type);
  std::vector<Op>& inserted() { return inserted_; }

 private:
  [[noreturn]] void throw_error(std::string_view message) const;

  const Module& module_;
  Function& function_;
  const Constants& constants_;
  Op& op_;
  std::vector<Op> inserted_;
};

// A literal whose elements all have the low bytes of `bits`.
Literal splat(TensorType type, uint64_t bits);

// Needs integer elements, and few of them.
std::vector<int64_t> integers_of(const Literal& literal);

// The extents of the axes that are not in `axes`.
std::vector<int64_t> without_axes(std::span<const int64_t> shape, std::span<const int64_t> axes);

// The extent once `step - 1` elements are put between each two.
template <typename Number>
Number dilated(int64_t extent, Number step) {
  return extent == 0 ? 0 : (static_cast<Number>(extent - 1) * step) + 1;
}

// The span of the positions that padding and dilation touch along an axis, whether they add or remove them.
double padded_span(int64_t extent, int64_t step, int64_t low, int64_t high);

}  // namespace steppe::stablehlo
