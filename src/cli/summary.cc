#include "cli/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <span>
#include <type_traits>

#include "reference/scalar.h"

namespace steppe::cli {
namespace {

constexpr size_t kMaxListed = 8;

template <typename Value>
std::string show(Value value) {
  if constexpr (std::is_floating_point_v<Value>) {
    return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
  } else {
    return fmt::to_string(value);
  }
}

template <typename Stored, typename Decode = std::identity>
std::string describe(const Array& array, Decode decode = {}) {
  using Value = std::decay_t<std::invoke_result_t<Decode, Stored>>;
  const std::span elements(static_cast<const Stored*>(array.data()), static_cast<size_t>(array.type().element_count()));
  if (elements.empty()) return "empty";
  if (elements.size() <= kMaxListed) {
    std::string list;
    for (const Stored element : elements) list += (list.empty() ? "" : ", ") + show<Value>(decode(element));
    return list;
  }
  Value low = 0;
  Value high = 0;
  long double sum = 0;  // wide enough not to overflow
  size_t numbers = 0;
  for (const Stored element : elements) {
    const Value value = decode(element);
    if (std::isnan(static_cast<double>(value))) continue;
    low = numbers == 0 ? value : std::min(low, value);
    high = numbers == 0 ? value : std::max(high, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  const std::string nans = numbers < elements.size() ? fmt::format(", and {} NaN", elements.size() - numbers) : "";
  return fmt::format("min {}, max {}, mean {}{}", show(low), show(high), show(static_cast<double>(sum / numbers)),
                     nans);
}

// Long arrays are described by their magnitudes.
template <typename Part>
std::string describe_complex(const Array& array) {
  using Complex = std::complex<Part>;
  const std::span elements(static_cast<const Complex*>(array.data()),
                           static_cast<size_t>(array.type().element_count()));
  if (elements.empty()) return "empty";
  if (elements.size() > kMaxListed) {
    return "in magnitude " + describe<Complex>(array, [](Complex z) { return std::abs(std::complex<double>(z)); });
  }
  std::string list;
  for (const Complex z : elements) {
    const std::string imaginary = show(z.imag());
    list +=
        fmt::format("{}{}{}{}j", list.empty() ? "" : ", ", show(z.real()), imaginary[0] == '-' ? "" : "+", imaginary);
  }
  return list;
}

// For the types that C++ lacks.
template <typename Bits>
std::string describe_encoded(const Array& array) {
  const ElementType type = array.type().element;
  return describe<Bits>(array, [type](Bits bits) {
    return static_cast<double>(reference::numeric_value(type, reference::load(type, &bits, 0)));
  });
}

std::string describe_elements(const Array& array) {
  switch (array.type().element) {
    case ElementType::kBool: return describe<uint8_t>(array, [](uint8_t byte) { return byte != 0; });
    case ElementType::kInt8: return describe<int8_t>(array);
    case ElementType::kInt16: return describe<int16_t>(array);
    case ElementType::kInt32: return describe<int32_t>(array);
    case ElementType::kInt64: return describe<int64_t>(array);
    case ElementType::kUInt8: return describe<uint8_t>(array);
    case ElementType::kUInt16: return describe<uint16_t>(array);
    case ElementType::kUInt32: return describe<uint32_t>(array);
    case ElementType::kUInt64: return describe<uint64_t>(array);
    case ElementType::kFloat16:
    case ElementType::kBFloat16: return describe_encoded<uint16_t>(array);
    case ElementType::kFloat32: return describe<float>(array);
    case ElementType::kFloat64: return describe<double>(array);
    case ElementType::kComplex64: return describe_complex<float>(array);
    case ElementType::kComplex128: return describe_complex<double>(array);
    default: return describe_encoded<uint8_t>(array);
  }
}

}  // namespace

std::string summarize(const Array& array) {
  return fmt::format("{}: {}", to_string(array.type()), describe_elements(array));
}

}  // namespace steppe::cli
