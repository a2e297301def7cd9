#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <numbers>
#include <random>

#include "codegen/harness.h"

namespace steppe::codegen {
namespace {

using enum ScalarOp;
using kernel::Builder;

constexpr double kExactly = 0;
constexpr double kLibraryUlps = 1.01;
constexpr double kInlineUlps = 3;

Exact minimum(Exact a, Exact b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

Exact maximum(Exact a, Exact b) { return -minimum(-a, -b); }

// Newton's method, on log(erfc) in the tails.
Exact erf_inv(Exact x) {
  const Exact a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * INFINITY : NAN;
  Exact y = a < 0.5 ? a : std::sqrt(-std::log(1 - a));
  for (int step = 0; step < 7; ++step) {
    const Exact slope = 2 * std::numbers::inv_sqrtpi_v<Exact> * std::exp(-y * y);
    y += (a < 0.5 ? a - std::erf(y) : std::log(std::erfc(y) / (1 - a)) * std::erfc(y)) / slope;
  }
  return std::copysign(y, x);
}

template <typename T>
Exact exact_op(ScalarOp op, T a, T b) {
  switch (op) {
    case kAbs: return std::abs(a);
    case kNegate: return -a;
    case kSign: return a == 0 || std::isnan(a) ? a : std::copysign(T{1}, a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRoundAway: return std::round(a);
    case kRoundEven: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kRemainder: return std::fmod(a, b);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kMinimum: return minimum(a, b);
    case kMaximum: return maximum(a, b);
    case kNextAfter: return std::nextafter(a, b);
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kLess: return a < b;
    default: return a <= b;
  }
}

Exact exact_result(ScalarOp op, ElementType element, Exact a, Exact b) {
  if (element == ElementType::kFloat64) return exact_op(op, static_cast<double>(a), static_cast<double>(b));
  return exact_op(op, static_cast<float>(a), static_cast<float>(b));
}

Exact true_value(ScalarOp op, ElementType element, Exact a, Exact b) {
  switch (op) {
    case kRsqrt: return 1 / std::sqrt(a);
    case kCbrt: return std::cbrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kLogistic: return 1 / (1 + std::exp(-a));
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kErfc: return std::erfc(a);
    case kErfInv: return erf_inv(a);
    case kLgamma: return std::lgamma(a);
    case kPower: return std::pow(a, b);
    case kAtan2: return std::atan2(a, b);
    default: return exact_result(op, element, a, b);
  }
}

// Infinite where a NaN, an infinity or the sign of a zero is wrong.
Exact ulps_off(ElementType element, Exact got, Exact wanted, Exact least_scale = 0) {
  if (is_same(got, wanted)) return 0;
  if (std::isinf(got)) return got == round_to(element, wanted) ? 0 : INFINITY;
  if (std::isnan(got) || !std::isfinite(wanted) || wanted == 0) return INFINITY;
  return std::abs(got - wanted) / spacing_at(element, std::max(std::abs(wanted), least_scale));
}

struct Bound {
  ScalarOp op;
  double ulps;
};

void expect_within(const std::vector<Bound>& bounds, const std::vector<Column>& in, const std::vector<Shape>& shapes) {
  const ElementType element = in[0].element;
  const auto input = [&](size_t column, size_t i) { return value_of(element, in[column % in.size()].bits[i]); };
  std::vector<std::vector<Exact>> wanted;
  for (const Bound& bound : bounds) {
    wanted.emplace_back();
    for (size_t i = 0; i < in[0].bits.size(); ++i) {
      wanted.back().push_back(true_value(bound.op, element, input(0, i), input(1, i)));
    }
  }
  for (Shape shape : shapes) {
    const std::vector<Column> out = map_columns(shape, in, [&](Builder& builder, const Values& x) {
      Values results;
      for (const Bound& bound : bounds) {
        results.push_back(builder.apply(bound.op, {x.begin(), x.begin() + operand_count(bound.op)}));
      }
      return results;
    });
    for (size_t k = 0; k < bounds.size(); ++k) {
      const auto got = [&](size_t i) { return value_of(out[k].element, out[k].bits[i]); };
      std::pair<Exact, size_t> worst{0, 0};
      for (size_t i = 0; i < wanted[k].size(); ++i) {
        // The reflection formula cancels near its zeros, so there the error is absolute.
        const Exact least_scale = bounds[k].op == kLgamma && input(0, i) < 0 ? 1 : 0;
        worst = std::max(worst, {ulps_off(element, got(i), wanted[k][i], least_scale), i});
      }
      const auto [error, i] = worst;
      EXPECT_LE(error, bounds[k].ulps) << std::setprecision(17) << name_of(bounds[k].op) << " of " << input(0, i)
                                       << " (and " << input(1, i) << ") gave " << got(i) << " for " << wanted[k][i]
                                       << " on " << shape;
    }
  }
}

std::vector<Bound> bounds_of(double ulps, const std::vector<ScalarOp>& ops) {
  std::vector<Bound> bounds;
  bounds.reserve(ops.size());
  for (ScalarOp op : ops) bounds.push_back({op, ulps});
  return bounds;
}

std::vector<Bound> inline_bounds() {
  std::vector<Bound> bounds =
      bounds_of(kInlineUlps, {kRsqrt, kExp, kExpm1, kLog, kLog1p, kLogistic, kSinh, kCosh, kTanh});
  bounds.push_back({kErfInv, 4});
  return bounds;
}

class Floats : public testing::TestWithParam<ElementType> {};

TEST_P(Floats, ExactOps) {
  expect_within(bounds_of(kExactly, {kAbs,     kNegate,    kSign,  kFloor,    kCeil,     kRoundAway, kRoundEven,
                                     kSqrt,    kRemainder, kAdd,   kSubtract, kMultiply, kDivide,    kMinimum,
                                     kMaximum, kNextAfter, kEqual, kNotEqual, kLess,     kLessEqual}),
                sample_pairs(GetParam(), 4096), usual_shapes(GetParam()));
}

TEST_P(Floats, LibraryFunctions) {
  std::vector<Bound> bounds = bounds_of(kLibraryUlps, {kCbrt, kSin, kCos, kTan, kAsin, kAcos, kAtan, kAtanh, kPower});
  // SLEEF exceeds its usual bound on results that are nearly subnormal.
  bounds.insert(bounds.end(), {{kErf, 2}, {kErfc, 2}, {kAtan2, 2}});
  // Far out, these use the inline logarithm.
  bounds.insert(bounds.end(), {{kLgamma, kInlineUlps}, {kAsinh, kInlineUlps}, {kAcosh, kInlineUlps}});
  expect_within(bounds, sample_pairs(GetParam(), 8192), usual_shapes(GetParam()));
}

TEST_P(Floats, InlineFunctions) {
  expect_within(inline_bounds(), {sample_pairs(GetParam(), 4096)[0]}, usual_shapes(GetParam()));
}

// Where the range reduction changes step, where results overflow or become subnormal, and where terms cancel.
TEST_P(Floats, InlineFunctionsAtTheirEdges) {
  const ElementType element = GetParam();
  const bool is_double = element == ElementType::kFloat64;
  const double overflow = std::numbers::ln2 * (is_double ? 1024 : 128);
  const double vanishing = std::numbers::ln2 * (is_double ? 1075 : 150);
  std::mt19937_64 random(static_cast<uint64_t>(element));
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  Column in{element};
  for (int i = 0; i < 4096; ++i) {
    for (double x : {between(0, 0.5), between(0.15, 1.1), between(0, 4), between(0, 45), between(0, overflow),
                     between(overflow - 2, overflow + 2), between(overflow, vanishing + 2),
                     1 - std::exp2(between(is_double ? -53 : -24, 0))}) {
      in.bits.push_back(bits_of(element, i % 2 == 0 ? x : -x));
    }
  }
  std::vector<Shape> shapes;
  for (kernel::Isa isa : host_isas()) shapes.push_back({isa, 4});
  expect_within(inline_bounds(), {in}, shapes);
}

// Beside multiples of a quarter turn, on both sides of each change of formula, and up to where the library takes over.
TEST_P(Floats, FastPathsAtTheirEdges) {
  const ElementType element = GetParam();
  const bool is_double = element == ElementType::kFloat64;
  std::mt19937_64 random(static_cast<uint64_t>(element));
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  std::vector<Column> in{{element}, {element}};
  for (int i = 0; i < 4096; ++i) {
    const auto turns = [](Exact count) { return static_cast<double>(count * std::numbers::pi_v<Exact> / 2); };
    const double many = std::round(std::exp2(between(0, is_double ? 31 : 17)));
    const double other = between(-4, 4);
    for (double x : {between(0, 4), turns(i + 1), turns(many), turns(many + 0.5), other * between(0.42, 0.45),
                     other * between(0.67, 0.7), other * many, other * between(0, 0.3)}) {
      in[0].bits.push_back(bits_of(element, i % 2 == 0 ? x : -x));
      in[1].bits.push_back(bits_of(element, other));
    }
  }
  std::vector<Bound> bounds = bounds_of(kLibraryUlps, {kSin, kCos, kAtan, kAtan2, kPower});
  bounds.push_back({kRemainder, kExactly});
  expect_within(bounds, in, {{host_isas().back(), 8}});
}

TEST_P(Floats, LogGammaBesideItsZerosAndPoles) {
  const ElementType element = GetParam();
  std::mt19937_64 random(static_cast<uint64_t>(element));
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  Column in{element};
  for (int i = 0; i < 4096; ++i) {
    const double nudge = std::exp2(between(-24, 0)) * (i % 2 == 0 ? 1 : -1);
    for (double x :
         {1 + nudge, 2 + nudge, 3 + nudge, nudge, nudge - (i % 9), between(-30, 30), between(0, 4), 1 / nudge})
      in.bits.push_back(bits_of(element, x));
  }
  expect_within({{kLgamma, kInlineUlps}}, {in}, {{host_isas().back(), 8}});
}

TEST_P(Floats, ExtremesOfManyKeepNansAndTheSignsOfZeros) {
  const ElementType element = GetParam();
  constexpr std::array<double, 5> kValues{0.0, -0.0, 1, -1, NAN};
  std::vector<Column> in(4, {element});
  for (size_t i = 0; i < 640; ++i) {
    for (size_t k = 0, rest = i; k < in.size(); ++k, rest /= kValues.size())
      in[k].bits.push_back(bits_of(element, kValues[rest % kValues.size()]));
  }
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, in, [](Builder& builder, const Values& x) {
      return Values{builder.apply(kMinimum, x), builder.apply(kMaximum, x)};
    });
    for (size_t i = 0; i < in[0].bits.size(); ++i) {
      Exact least = INFINITY;
      Exact most = -INFINITY;
      for (const Column& column : in) {
        least = minimum(least, value_of(element, column.bits[i]));
        most = maximum(most, value_of(element, column.bits[i]));
      }
      EXPECT_LE(ulps_off(element, value_of(element, out[0].bits[i]), least), kExactly) << i << " on " << shape;
      EXPECT_LE(ulps_off(element, value_of(element, out[1].bits[i]), most), kExactly) << i << " on " << shape;
    }
  }
}

TEST_P(Floats, UnusualLaneCounts) {
  std::vector<Shape> shapes;
  for (kernel::Isa isa : host_isas()) shapes.insert(shapes.end(), {{isa, 2}, {isa, 64}});
  expect_within({{kMaximum, kExactly}, {kLess, kExactly}, {kSin, kLibraryUlps}, {kExp, kInlineUlps}},
                sample_pairs(GetParam(), 2048), shapes);
}

TEST_P(Floats, PowerJustBelowOverflow) {
  const ElementType element = GetParam();
  const Exact largest = value_of(element, identity_bits(kMinimum, element) - 1);
  std::vector<Column> in{{element}, {element}};
  for (double exponent : {2.0, 3.0, -5.0, 7.5, 4.0, -2.0, 1.5, 11.0}) {
    for (Exact fraction : {0.99999L, 0.999999L, 0.99999999L, 1.001L}) {
      const auto base = static_cast<double>(std::pow(largest * fraction, Exact{1} / exponent));
      in[0].bits.push_back(bits_of(element, exponent == 3 ? -base : base));
      in[1].bits.push_back(bits_of(element, exponent));
    }
  }
  expect_within({{kPower, kInlineUlps}}, in, usual_shapes(element));
}

TEST_P(Floats, ConstantOperands) {
  const ElementType element = GetParam();
  const Column in = sample_pairs(element, 2048)[1];
  const std::vector<double> limits{0.0, -0.0, 1, -INFINITY, NAN};
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, {in}, [&](Builder& builder, const Values& x) {
      Values results;
      for (double limit : limits) {
        const kernel::Value constant = builder.number({element, shape.lanes}, limit);
        results.push_back(builder.apply(kMinimum, {constant, x[0]}));
        results.push_back(builder.apply(kMaximum, {x[0], constant}));
      }
      results.push_back(builder.apply(kPower, {x[0], builder.number({element, shape.lanes}, 2)}));
      return results;
    });
    for (size_t i = 0; i < in.bits.size(); ++i) {
      const Exact x = value_of(element, in.bits[i]);
      for (size_t k = 0; k < limits.size(); ++k) {
        ASSERT_PRED2(is_same, value_of(element, out[2 * k].bits[i]), minimum(limits[k], x)) << shape;
        ASSERT_PRED2(is_same, value_of(element, out[(2 * k) + 1].bits[i]), maximum(limits[k], x)) << shape;
      }
      ASSERT_PRED2(is_same, value_of(element, out.back().bits[i]), exact_result(kMultiply, element, x, x)) << shape;
    }
  }
}

TEST_P(Floats, OnlyMultiplyAddFuses) {
  const ElementType element = GetParam();
  const double small = element == ElementType::kFloat64 ? 0x1p-30 : 0x1p-15;
  const auto column = [&](double value) { return Column{element, std::vector(32, bits_of(element, value))}; };
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out =
        map_columns(shape, {column(1 + small), column(1 - small), column(-1)}, [](Builder& builder, const Values& x) {
          return Values{builder.apply(kAdd, {builder.apply(kMultiply, {x[0], x[1]}), x[2]}),
                        builder.apply(kMultiplyAdd, x)};
        });
    EXPECT_EQ(out[0].bits, column(0).bits) << shape;
    EXPECT_EQ(out[1].bits, column(shape.isa == kernel::Isa::kSse2 ? 0 : -small * small).bits) << shape;
  }
}

TEST_P(Floats, LanesReduceByHalves) {
  const ElementType element = GetParam();
  const Column in = sample_pairs(element, 2048)[1];
  const std::vector ops{kAdd, kMultiply, kMinimum, kMaximum};
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, {in}, [&](Builder& builder, const Values& x) {
      Values results;
      for (ScalarOp op : ops) results.push_back(builder.reduce_lanes(op, x[0]));
      return results;
    });
    for (size_t k = 0; k < ops.size(); ++k) {
      for (size_t first = 0; first < in.bits.size(); first += shape.lanes) {
        std::vector<Exact> lanes(shape.lanes);
        for (int i = 0; i < shape.lanes; ++i) lanes[i] = value_of(element, in.bits[first + i]);
        for (int half = shape.lanes / 2; half > 0; half /= 2) {
          for (int i = 0; i < half; ++i) lanes[i] = exact_result(ops[k], element, lanes[i], lanes[i + half]);
        }
        ASSERT_PRED2(is_same, value_of(element, out[k].bits[first]), lanes[0]) << name_of(ops[k]) << " on " << shape;
      }
    }
  }
}

TEST_P(Floats, RareFunctions) {
  struct Case {
    ScalarOp op;
    double a, b;
    Exact wanted;
  };
  // The finite values are mpmath's.
  const std::vector<Case> cases{{kDigamma, 0.0009765625, 0, -1024.5756104293406219L},
                                {kDigamma, 1, 0, -0.57721566490153286061L},
                                {kDigamma, 1.5, 0, 0.036489973978576520559L},
                                {kDigamma, 11.75, 0, 2.4206968934226320645L},
                                {kDigamma, 1000000.0, 0, 13.815510057964190771L},
                                {kDigamma, -0.25, 0, 2.9141391202135278304L},
                                {kDigamma, -100.125, 0, 12.195880442483345875L},
                                {kBesselI1e, 0.0009765625, 0, 0.00048780470374751535568L},
                                {kBesselI1e, -1, 0, -0.20791041534970844887L},
                                {kBesselI1e, 8, 0, 0.13414249329269817831L},
                                {kBesselI1e, 24.5, 0, 0.079348528847267699431L},
                                {kBesselI1e, 25.5, 0, 0.077825789091938575467L},
                                {kBesselI1e, 1000000.0, 0, 0.00039894213079803077631L},
                                {kZeta, 2, 1, 1.6449340668482264365L},
                                {kZeta, 1.0078125, 0.25, 132.27079872043446744L},
                                {kZeta, 3.5, 100, 4.0502916546368128692e-6L},
                                {kZeta, 40, 1.5, 9.0437726959059036587e-8L},
                                {kZeta, 12, 30, 6.1351954821582552389e-18L},
                                {kZeta, 2, -2.25, 19.379410511869137363L},
                                {kZeta, 3, -7.75, 62.019872794113881908L},
                                {kPolygamma, 0, 2, 0.42278433509846713939L},
                                {kPolygamma, 1, 0.5, 4.9348022005446793094L},
                                {kPolygamma, 2, 3, -0.1541138063191885708L},
                                {kPolygamma, 3, -1.5, 194.59427621918762242L},
                                {kPolygamma, 30, 40, -1.0912335543822422583e-17L},
                                {kDigamma, 0, 0, NAN},
                                {kDigamma, -3, 0, NAN},
                                {kDigamma, INFINITY, 0, INFINITY},
                                {kDigamma, NAN, 0, NAN},
                                {kBesselI1e, -0.0, 0, -0.0},
                                {kBesselI1e, -INFINITY, 0, -0.0},
                                {kBesselI1e, NAN, 0, NAN},
                                {kZeta, 1, 2, INFINITY},
                                {kZeta, 0.5, 2, NAN},
                                {kZeta, 2, -1, INFINITY},
                                {kZeta, 3, -1, NAN},
                                {kZeta, 2.5, -0.5, NAN},
                                {kZeta, INFINITY, 1, 1},
                                {kZeta, 2, INFINITY, 0},
                                {kZeta, 2, NAN, NAN},
                                {kPolygamma, 1, 0, INFINITY},
                                {kPolygamma, 2, 0, NAN},
                                {kPolygamma, 1.5, 1, NAN},
                                {kPolygamma, -1, 1, NAN}};
  const ElementType element = GetParam();
  std::vector<Column> in{{element, std::vector<uint64_t>(64)}, {element, std::vector<uint64_t>(64)}};
  for (size_t i = 0; i < cases.size(); ++i) {
    in[0].bits.at(i) = bits_of(element, cases[i].a);
    in[1].bits.at(i) = bits_of(element, cases[i].b);
  }
  const std::vector ops{kDigamma, kBesselI1e, kZeta, kPolygamma};
  for (Shape shape : usual_shapes(element)) {
    const std::vector<Column> out = map_columns(shape, in, [&](Builder& builder, const Values& x) {
      Values results;
      for (ScalarOp op : ops) results.push_back(builder.apply(op, {x.begin(), x.begin() + operand_count(op)}));
      return results;
    });
    for (size_t i = 0; i < cases.size(); ++i) {
      const Exact got = value_of(element, out[std::ranges::find(ops, cases[i].op) - ops.begin()].bits[i]);
      EXPECT_LE(ulps_off(element, got, cases[i].wanted), kLibraryUlps)
          << name_of(cases[i].op) << " of " << cases[i].a << " (and " << cases[i].b << ") gave " << got << " on "
          << shape;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Floats, testing::Values(ElementType::kFloat32, ElementType::kFloat64),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace steppe::codegen
