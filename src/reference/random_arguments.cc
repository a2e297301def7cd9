#include "reference/random_arguments.h"

#include <cmath>
#include <random>

#include "reference/parts.h"
#include "reference/scalar.h"

namespace steppe::reference {
namespace {

// The standard fixes the engine's output but not that of its distributions, so those are written out.
using Engine = std::mt19937_64;

// Above 0, up to 1.
double uniform(Engine& engine) { return static_cast<double>((engine() >> 11U) + 1) * 0x1p-53; }

// By the ratio of uniforms, where libm only decides whether a draw is kept and never touches its bits.
double standard_normal(Engine& engine) {
  constexpr double kHalfHeight = 0.8577638849607069;  // the square root of 2 / e
  while (true) {
    const double u = uniform(engine);
    const double x = kHalfHeight * ((2 * uniform(engine)) - 1) / u;
    if (x * x <= -4 * std::log(u)) return x;
  }
}

Scalar random_element(ElementType type, Engine& engine) {
  constexpr uint64_t kReach = 8;
  if (type == ElementType::kFloat8E8M0FNU) return Scalar::real(round_to(type, std::fabs(standard_normal(engine))));
  if (is_float(type)) return Scalar::real(round_to(type, standard_normal(engine)));
  if (type == ElementType::kBool) return Scalar::boolean(engine() % 2 == 1);
  return Scalar::integer(type, (engine() % ((2 * kReach) + 1)) - (is_signed_integer(type) ? kReach : 0));
}

}  // namespace

std::vector<Array> random_arguments(const std::vector<TensorType>& types, uint64_t seed) {
  Engine engine(seed);
  std::vector<Array> arguments;
  for (const TensorType& type : types) {
    void* data = arguments.emplace_back(type).data();
    const int64_t count = type.element_count() * part_count(type.element);
    const ElementType part = part_type(type.element);
    for (int64_t i = 0; i < count; ++i) store(part, data, i, random_element(part, engine));
  }
  return arguments;
}

}  // namespace steppe::reference
