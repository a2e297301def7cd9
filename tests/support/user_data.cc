#include "support/user_data.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/element_type.h"
#include "support/arrays.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using Limits = std::numeric_limits<double>;

int largest_exponent(ElementType type) {
  return type == ElementType::kFloat64 ? 1023 : type == ElementType::kFloat16 ? 15 : 127;
}

void plant(Array& array, Dice& dice, int64_t longest_run, std::initializer_list<double> values) {
  const int64_t count = array.type().element_count();
  for (int64_t runs = dice.between(0, 3); runs > 0; --runs) {
    const int64_t first = dice.percent(25) ? dice.pick({int64_t{0}, count - 1}) : dice.between(0, count - 1);
    const double value = dice.pick(values);
    for (int64_t i = std::min(count, first + dice.between(1, longest_run)); i-- > first;) set_float(array, i, value);
  }
}

void spread_widely(Array& array, Dice& dice) {
  const int reach = largest_exponent(array.type().element) * 2 / 5;
  const int64_t count = array.type().element_count();
  for (int64_t i = 0; i < count;) {
    const double scale = dice.percent(25) ? 0 : std::ldexp(1, static_cast<int>(dice.between(-reach, reach)));
    for (const int64_t end = std::min(count, i + dice.between(1, 1 + (count / 8))); i < end; ++i)
      set_float(array, i, float_at(array, i) * scale);
  }
}

// `array` holds normal noise.
void rewrite(Array& array, Data data, Dice& dice) {
  const bool is_whole = data == Data::kWhole || data == Data::kMissing;
  for (int64_t i = 0; i < array.type().element_count(); ++i) {
    if (is_whole) set_float(array, i, static_cast<double>(dice.between(-8, 8)));
    if (data == Data::kMask) set_float(array, i, dice.percent(10) ? 1 : 0);
  }
  if (data == Data::kMissing) plant(array, dice, 1, {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()});
  if (data == Data::kWideRange) spread_widely(array, dice);
  if (data == Data::kNoData) plant(array, dice, 8, {-std::ldexp(1, largest_exponent(array.type().element) - 1)});
}

}  // namespace

Data data_for_seed(uint64_t seed) {
  using enum Data;
  constexpr std::array kKinds{kNormal, kWhole, kMissing, kWideRange, kNormal, kMask, kNoData};
  return kKinds.at(seed % kKinds.size());
}

std::string_view name_of(Data data) {
  constexpr std::array kNames{"normal noise",   "whole numbers", "masks",
                              "missing values", "a wide range",  "no-data values"};
  return kNames.at(static_cast<size_t>(data));
}

std::vector<Array> arguments_for(const stablehlo::Module& module, Data data, uint64_t seed) {
  std::vector<Array> arguments = random_arguments_for(module, seed);
  Dice dice(~seed);
  for (Array& argument : arguments) {
    const ElementType type = argument.type().element;
    if (is_float(type) && !is_tiny_float(type) && argument.type().element_count() > 0) rewrite(argument, data, dice);
  }
  return arguments;
}

}  // namespace steppe::test
