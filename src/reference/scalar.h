// Single elements, their storage and their rounding.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "base/element_type.h"

namespace steppe::reference {

// An element of any type but a complex one, widened without loss: floats to double (NaN keeps its payload), integers to
// 64 bits.
class Scalar {
 public:
  Scalar() = default;
  static Scalar real(double value) { return Scalar(std::bit_cast<uint64_t>(value)); }
  static Scalar boolean(bool value) { return Scalar(value ? 1 : 0); }
  // Wraps to the width of `type`.
  static Scalar integer(ElementType type, uint64_t value);

  double as_real() const { return std::bit_cast<double>(word_); }
  int64_t as_signed() const { return static_cast<int64_t>(word_); }
  uint64_t as_unsigned() const { return word_; }

  // Identity, not numeric equality.
  bool operator==(const Scalar&) const = default;

 private:
  explicit Scalar(uint64_t word) : word_(word) {}

  uint64_t word_ = 0;
};

struct BinaryFormat {
  using Specials = FloatFormat::Specials;

  int exponent_bits;
  int mantissa_bits;
  int bias = (1 << (exponent_bits - 1)) - 1;
  Specials specials = Specials::kIeee;

  // Such a format has no sign and no zero.
  bool is_only_exponent() const { return mantissa_bits == 0 && specials != Specials::kIeee; }
  int min_exponent() const { return (is_only_exponent() ? 0 : 1) - bias; }
  double largest() const;
  double smallest_normal() const;
  double epsilon() const;  // the gap above 1
};

BinaryFormat format_of(ElementType type);

// The ends of an integer or bool type.
Scalar lowest_integer(ElementType type);
Scalar highest_integer(ElementType type);

// To the nearest, ties to even. The first never overflows, and has a fixed spacing below 2^min_exponent.
// A type without an infinity overflows to NaN. One without NaN either overflows to its largest number, and NaN gives 0.
long double round_mantissa(long double value, int mantissa_bits, int min_exponent);
double round_to(ElementType type, long double value);

// Exact for every type.
long double numeric_value(ElementType type, Scalar value);

// Floats are in IEEE 754's total order: -NaN, -infinity, -0, +0, infinity, NaN.
bool precedes(ElementType type, Scalar a, Scalar b);

// The stored form, in the low bits. A float must be one that `type` can hold.
uint64_t encode(ElementType type, Scalar value);
Scalar decode(ElementType type, uint64_t bits);

Scalar load(ElementType type, const void* data, int64_t position);
void store(ElementType type, void* data, int64_t position, Scalar value);

std::string to_text(ElementType type, Scalar value);

}  // namespace steppe::reference
