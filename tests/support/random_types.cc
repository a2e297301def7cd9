#include "support/random_types.h"

namespace steppe::test {

using enum ElementType;

ElementType random_element_type(Dice& dice) {
  if (dice.percent(70)) return random_float_type(dice);
  return dice.pick({kBool, kInt8, kInt16, kInt32, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64});
}

ElementType random_float_type(Dice& dice) {
  return dice.pick({kFloat32, kFloat32, kFloat32, kFloat32, kFloat64, kFloat64, kBFloat16, kBFloat16, kFloat16});
}

ElementType wider_type(ElementType type) {
  if (is_float(type)) return is_narrow_float(type) ? kFloat32 : kFloat64;
  if (is_signed_integer(type)) return size_of(type) < 4 ? kInt32 : kInt64;
  if (is_unsigned_integer(type)) return size_of(type) < 4 ? kUInt32 : kUInt64;
  return type;
}

int64_t random_extent(Dice& dice) {
  const int64_t roll = dice.between(0, 199);
  if (roll < 1) return 0;
  if (roll < 30) return 1;
  if (roll < 100) return dice.between(2, 9);
  if (roll < 125) return dice.pick({4, 8, 16, 32, 48, 64});
  if (roll < 145) return dice.pick({15, 17, 31, 33, 63, 65});
  if (roll < 190) return dice.between(10, 70);
  return dice.between(100, 400);
}

int64_t random_divisor(Dice& dice, int64_t number) {
  std::vector<int64_t> divisors = {1};
  for (int64_t d = 2; d <= number; ++d) {
    if (number % d == 0) divisors.push_back(d);
  }
  return dice.pick(divisors);
}

Shape gather(const Shape& values, const std::vector<int64_t>& positions) {
  Shape result;
  for (int64_t position : positions) result.push_back(values[position]);
  return result;
}

Shape scatter(const Shape& values, const std::vector<int64_t>& positions) {
  Shape result(values.size());
  for (size_t i = 0; i < values.size(); ++i) result[positions[i]] = values[i];
  return result;
}

}  // namespace steppe::test
