#include "codegen/cpu/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/interrupt.h"
#include "codegen/cpu/special_functions.h"

// sleef.h hides the functions of instruction sets that the including file is not built for. Only their addresses are
// needed here, so they are declared without their types.
// clang-format off
#define STEPPE_SLEEF_WIDTHS(visit, stem, accuracy)                                                       \
  visit(Sleef_##stem##f4_##accuracy##sse2) visit(Sleef_##stem##d2_##accuracy##sse2)                      \
  visit(Sleef_##stem##f4_##accuracy##avx2128) visit(Sleef_##stem##d2_##accuracy##avx2128)                \
  visit(Sleef_##stem##f8_##accuracy##avx2) visit(Sleef_##stem##d4_##accuracy##avx2)                      \
  visit(Sleef_##stem##f16_##accuracy##avx512f) visit(Sleef_##stem##d8_##accuracy##avx512f)
#define STEPPE_SLEEF_FUNCTIONS(visit)                                                                    \
  STEPPE_SLEEF_WIDTHS(visit, cbrt, u10) STEPPE_SLEEF_WIDTHS(visit, sin, u10)                             \
  STEPPE_SLEEF_WIDTHS(visit, cos, u10) STEPPE_SLEEF_WIDTHS(visit, tan, u10)                              \
  STEPPE_SLEEF_WIDTHS(visit, asin, u10) STEPPE_SLEEF_WIDTHS(visit, acos, u10)                            \
  STEPPE_SLEEF_WIDTHS(visit, atan, u10) STEPPE_SLEEF_WIDTHS(visit, asinh, u10)                           \
  STEPPE_SLEEF_WIDTHS(visit, acosh, u10) STEPPE_SLEEF_WIDTHS(visit, atanh, u10)                          \
  STEPPE_SLEEF_WIDTHS(visit, erfc, u15)                                                                  \
  STEPPE_SLEEF_WIDTHS(visit, lgamma, u10) STEPPE_SLEEF_WIDTHS(visit, pow, u10)                           \
  STEPPE_SLEEF_WIDTHS(visit, atan2, u10) STEPPE_SLEEF_WIDTHS(visit, fmod, )
// clang-format on
#define STEPPE_DECLARE(name) extern "C" void name();
#define STEPPE_SYMBOL(name) symbol(#name, name),

STEPPE_SLEEF_FUNCTIONS(STEPPE_DECLARE)

namespace steppe::codegen {
namespace {

template <typename Function>
LibrarySymbol symbol(const char* name, Function* function) {
  return {name, reinterpret_cast<const void*>(function)};
}

}  // namespace

LibraryFunction library_function(ScalarOp op, kernel::Type wanted, kernel::Isa isa) {
  using enum ScalarOp;
  if (is_special_function(op)) {
    return {fmt::format("steppe_{}", name_of(op)), {ElementType::kFloat64, 1}};
  }
  std::string_view stem = name_of(op);
  std::string_view accuracy = op == kErfc ? "u15" : "u10";
  if (op == kPower) stem = "pow";
  if (op == kRemainder) {
    stem = "fmod";
    accuracy = "";
  }
  const int size = size_of(wanted.element);
  const int bytes = std::clamp(wanted.lanes * size, 16, static_cast<int>(16U << static_cast<unsigned>(isa)));
  std::string_view variant = bytes == 64 ? "avx512f" : "avx2";
  if (bytes == 16) variant = isa == kernel::Isa::kSse2 ? "sse2" : "avx2128";
  return {fmt::format("Sleef_{}{}{}_{}{}", stem, size == 8 ? 'd' : 'f', bytes / size, accuracy, variant),
          {wanted.element, bytes / size}};
}

std::span<const LibrarySymbol> library_symbols() {
  static const auto kSymbols =
      std::to_array<LibrarySymbol>({symbol("steppe_digamma", digamma), symbol("steppe_bessel_i1e", bessel_i1e),
                                    symbol("steppe_zeta", zeta), symbol("steppe_polygamma", polygamma),
                                    symbol("steppe_may_go_on", may_go_on), STEPPE_SLEEF_FUNCTIONS(STEPPE_SYMBOL)});
  return kSymbols;
}

}  // namespace steppe::codegen
