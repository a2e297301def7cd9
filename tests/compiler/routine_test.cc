// Sorts, transforms and linear algebra from their text to their results.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "compiler/harness.h"
#include "import/import.h"
#include "stablehlo/read.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Names = std::vector<std::string>;

// `op` ends before its types, and calls its operands %0, %1 and so on.
std::string program(std::string_view op, const Names& operands, const Names& results) {
  Names arguments;
  Names values;
  for (const std::string& type : operands) arguments.push_back(fmt::format("%{}: tensor<{}>", arguments.size(), type));
  for (size_t i = 0; i < results.size(); ++i) values.push_back(fmt::format("%r#{}", i));
  return fmt::format(R"(func.func @main({0}) -> (tensor<{1}>) {{
  %r:{2} = {3} : (tensor<{4}>) -> (tensor<{1}>)
  return {5} : tensor<{1}>
}})",
                     fmt::join(arguments, ", "), fmt::join(results, ">, tensor<"), results.size(), op,
                     fmt::join(operands, ">, tensor<"), fmt::join(values, ", "));
}

// Sorts two operands. The comparator has %a and %b of the first, %c and %d of the second, and gives %less.
std::string sort(std::string_view shape, int dimension, std::string_view first, std::string_view second,
                 std::string_view comparator) {
  const Names types = {fmt::format("{}x{}", shape, first), fmt::format("{}x{}", shape, second)};
  std::string op = fmt::format(R"("stablehlo.sort"(%0, %1) <{{dimension = {} : i64, is_stable = true}}> ({{
    ^bb0(%a: A, %b: A, %c: C, %d: C):
    {}
    stablehlo.return %less : P
  }}))",
                               dimension, comparator);
  for (const auto& [letter, element] : {std::pair('A', first), {'C', second}, {'P', "i1"}}) {
    for (size_t at = op.find(letter); at != std::string::npos; at = op.find(letter, at + 1)) {
      if (std::isalpha(op[at - 1]) == 0 && std::isalpha(op[at + 1]) == 0) {
        op.replace(at, 1, fmt::format("tensor<{}>", element));
      }
    }
  }
  return program(op, types, types);
}

int routine_count(const std::string& source) {
  const ir::Graph graph = import::import_module(stablehlo::read_module(source));
  return static_cast<int>(
      std::ranges::count_if(graph.nodes, [](const auto& node) { return std::holds_alternative<ir::Call>(node); }));
}

void expect_agreement(const std::string& source, int routines) {
  static uint64_t seed = 0;
  Trial trial = trial_for_seed(++seed);
  // A plain comparison of floats is no order once there is a NaN.
  if (trial.data == Data::kMissing) trial.data = Data::kWhole;
  EXPECT_TRUE(agrees_with_reference(source, trial));
  EXPECT_EQ(routine_count(source), routines) << source;
}

void sort_each_type(int length, int routines) {
  const auto shape = [&](std::string_view pattern) { return fmt::format(fmt::runtime(pattern), length); };
  for (const char* type : {"i1", "i8", "ui16", "i32", "ui32", "i64", "ui64"}) {
    expect_agreement(sort(shape("9x{}"), 1, type, "f32", "%less = stablehlo.compare LT, %a, %b : (A, A) -> P"),
                     routines);
    expect_agreement(sort(shape("{}x2"), 0, "i8", type, "%less = stablehlo.compare GT, %c, %d : (C, C) -> P"),
                     routines);
  }
  for (const char* type : {"bf16", "f16", "f32", "f64"}) {
    expect_agreement(
        sort(shape("2x{}x5"), 1, type, "i8", "%less = stablehlo.compare LT, %b, %a, TOTALORDER : (A, A) -> P"),
        routines);
    expect_agreement(sort(shape("{}"), 0, type, "i64", R"(
      %x = stablehlo.round_nearest_even %a : A
      %y = stablehlo.round_nearest_even %b : A
      %less = stablehlo.compare GT, %x, %y : (A, A) -> P)"),
                     routines);
  }
}

TEST(Routines, SortsEachTypeByItsKey) { sort_each_type(100, 1); }

TEST(Routines, ShortRowsAreSortedByGeneratedCode) { sort_each_type(13, 0); }

TEST(Routines, FindsChainsOfKeys) {
  expect_agreement(sort("3x50", 1, "i1", "i16", R"(
    %first = stablehlo.compare GT, %a, %b : (A, A) -> P
    %tie = stablehlo.compare EQ, %a, %b : (A, A) -> P
    %second = stablehlo.compare LT, %c, %d : (C, C) -> P
    %later = stablehlo.and %tie, %second : P
    %less = stablehlo.or %later, %first : P)"),
                   1);
  expect_agreement(sort("50", 0, "f64", "i1", R"(
    %differ = stablehlo.compare NE, %d, %c : (C, C) -> P
    %first = stablehlo.compare LE, %c, %d : (C, C) -> P
    %second = stablehlo.compare LT, %a, %b : (A, A) -> P
    %less = stablehlo.select %differ, %first, %second : P, P)"),
                   1);
}

TEST(Routines, OtherComparatorsGetANetwork) {
  constexpr std::string_view kByDifference = R"(
    %x = stablehlo.convert %a : (A) -> tensor<i32>
    %y = stablehlo.convert %b : (A) -> tensor<i32>
    %difference = stablehlo.subtract %x, %y : tensor<i32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %less = stablehlo.compare LT, %difference, %zero : (tensor<i32>, tensor<i32>) -> P)";
  expect_agreement(sort("3x1", 1, "i8", "f32", kByDifference), 0);
  expect_agreement(sort("37", 0, "i8", "f16", kByDifference), 0);
  expect_agreement(sort("2x8x19", 1, "i1", "f64", kByDifference), 0);
  expect_agreement(sort("3x13", 1, "i1", "i32", "%less = stablehlo.compare GE, %a, %b : (A, A) -> P"), 0);
}

TEST(Routines, EmptySortsCallNothing) {
  expect_agreement(sort("0x4", 1, "f32", "i32", "%less = stablehlo.compare LT, %a, %b : (A, A) -> P"), 0);
}

TEST(Routines, TopK) {
  for (const std::string type : {"ui8", "i64", "bf16", "f32", "f64"}) {
    for (const int k : {0, 2, 200}) {
      expect_agreement(program(fmt::format(R"("chlo.top_k"(%0) {{k = {} : i64}})", k), {"3x200x" + type},
                               {fmt::format("3x{}x{}", k, type), fmt::format("3x{}xi32", k)}),
                       k == 0 ? 0 : 1);
    }
  }
}

TEST(Routines, Transforms) {
  const auto fft = [](std::string_view kind, std::string_view lengths, const std::string& from, const std::string& to) {
    return program(fmt::format("stablehlo.fft %0, type = {}, length = [{}]", kind, lengths), {from}, {to});
  };
  expect_agreement(fft("FFT", "5, 6", "2x5x6xcomplex<f32>", "2x5x6xcomplex<f32>"), 1);
  expect_agreement(fft("IFFT", "7", "3x7xcomplex<f64>", "3x7xcomplex<f64>"), 1);
  expect_agreement(fft("RFFT", "3, 4, 5", "3x4x5xf64", "3x4x3xcomplex<f64>"), 1);
  expect_agreement(fft("IRFFT", "3, 8", "3x5xcomplex<f32>", "3x8xf32"), 1);
}

TEST(Routines, CustomCallsAreChecked) {
  const auto expect_error = [](std::string_view call, const Names& operands, const Names& results,
                               const char* message) {
    const std::string source = program(fmt::format("stablehlo.custom_call @{}", call), operands, results);
    EXPECT_THAT([&] { routine_count(source); }, ThrowsMessage<InputError>(HasSubstr(message))) << source;
  };
  expect_error("Qr(%0)", {"3xf32"}, {"3xf32"}, "2:10: Qr: operand 0 has type float32[3], expected 2 or more axes");
  expect_error("Qr(%0)", {"3x2xi32"}, {"3x2xi32", "2xi32"}, "expected floats");
  expect_error("Qr(%0)", {"3x2xf32"}, {"3x2xf32"}, "got 1 results, expected 2");
  expect_error("Qr(%0)", {"3x2xf32"}, {"3x2xf32", "3xf32"}, "result 1 has type float32[3], expected float32[2]");
  expect_error("Qr(%0, %1)", {"3x2xf32", "2xf32"}, {"3x2xf32", "2xf32"}, "got 2 operands, expected 1");
  expect_error("Qr(%0)", {"50000x50000xf32"}, {"50000x50000xf32", "50000xf32"}, "too large for LAPACK");
  expect_error("ProductOfElementaryHouseholderReflectors(%0, %1)", {"3x2xf32", "3xf32"}, {"3x2xf32"},
               "expected no more reflections than columns");
  expect_error("ProductOfElementaryHouseholderReflectors(%0, %1)", {"4x3x2xf32", "5x2xf32"}, {"4x3x2xf32"},
               "operand 1 has type float32[5, 2], expected float32[4, 2]");
  expect_error(R"(Eigh(%0) {backend_config = "1,1,100,1e-6"})", {"3x2xf32"}, {"3x2xf32", "2xf32"},
               "operand 0 has type float32[3, 2], expected float32[3, 3]");
  expect_error("steppe_eigh(%0)", {"2x2xf32"}, {"2x2xf32", "2xf32"}, "got 0 parameters, expected 1");
  expect_error(R"(steppe_eigh(%0) {backend_config = "yes"})", {"2x2xf32"}, {"2x2xf32", "2xf32"}, "whole numbers");
  expect_error(R"(steppe_svd(%0) {backend_config = "3,0"})", {"2x2xf32"}, {"2xf32"},
               "parameter 0 is 3, expected 0 to 2");
  expect_error("lapack_spotrf_ffi(%0) {mhlo.backend_config = {uplo = 7 : ui8}}", {"2x2xf32"}, {"2x2xf32", "i32"},
               "uplo is 7");
  expect_error("lapack_sgtsv_ffi(%0, %1, %2, %3)", {"2xf32", "2xf32", "2xf32", "2x1xf32"},
               {"2xf32", "2xf32", "2xf32", "2x1xf32", "i32"}, "result 0 is used");
  expect_error("ApproxTopK(%0, %1) {mhlo.backend_config = {reduction_dim = 0 : i64}}", {"5xf32", "f32"}, {"6xf32"},
               "result 0 has type float32[6], expected float32[5]");
  expect_error("ApproxTopK(%0, %1) {mhlo.backend_config = {reduction_dim = 0 : i64}}", {"5xf32", "f32"}, {"2xf32"},
               "got 0 called computations, expected 1");
}

}  // namespace
}  // namespace steppe::test
