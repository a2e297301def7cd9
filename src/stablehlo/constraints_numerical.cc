#include <algorithm>

#include "stablehlo/constraints.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

void expect_square_matrices(const OpChecker& checker) {
  const std::vector<int64_t>& shape = checker.operand(0).shape;
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
    checker.fail("operand 0 has type {}, expected square matrices on its last two axes", spell(checker.operand(0)));
  }
}

}  // namespace

void check_cholesky(OpChecker& checker) {
  checker.default_flag("lower");
  expect_square_matrices(checker);
  checker.expect_result(checker.operand(0));
}

void check_triangular_solve(OpChecker& checker) {
  for (const std::string_view flag : {"left_side", "lower", "unit_diagonal"}) checker.default_flag(flag);
  checker.expect_one_of("transpose_a", checker.op().text("transpose_a"), {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
  expect_square_matrices(checker);
  TensorType expected = checker.operand(0);
  const std::vector<int64_t>& given = checker.operand(1).shape;
  const size_t free_axis = expected.shape.size() - (checker.op().integer("left_side") != 0 ? 1 : 2);
  if (given.size() == expected.shape.size()) expected.shape[free_axis] = given[free_axis];
  checker.expect_operand(1, expected);
  checker.expect_result(expected);
}

void check_fft(OpChecker& checker) {
  const std::string& kind = checker.op().text("fft_type");
  checker.expect_one_of("fft_type", kind, {"FFT", "IFFT", "RFFT", "IRFFT"});
  const TensorType& signal = kind == "IRFFT" ? checker.result() : checker.operand(0);
  const std::vector<int64_t>& lengths = checker.op().integers("fft_length");
  if (lengths.empty() || lengths.size() > std::min<size_t>(3, signal.shape.size()) ||
      !std::ranges::equal(lengths, std::span(signal.shape).last(lengths.size()))) {
    checker.fail("fft_length is {}, expected the sizes of the last 1 to 3 axes of {}", spell(lengths), spell(signal));
  }
  if (kind == "FFT" || kind == "IFFT") {
    checker.expect_one_of("the element type", short_name(signal.element), {"complex<f32>", "complex<f64>"});
    checker.expect_result(signal);
    return;
  }
  checker.expect_one_of("the real element type", short_name(signal.element), {"f32", "f64"});
  TensorType spectrum = {signal.element == ElementType::kFloat32 ? ElementType::kComplex64 : ElementType::kComplex128,
                         signal.shape};
  if (lengths.back() != 0) spectrum.shape.back() = (lengths.back() / 2) + 1;
  kind == "RFFT" ? checker.expect_result(spectrum) : checker.expect_operand(0, spectrum);
}

void check_rng(OpChecker& checker) {
  const std::string& distribution = checker.op().text("rng_distribution");
  checker.expect_one_of("rng_distribution", distribution, {"UNIFORM", "NORMAL"});
  const TensorType& result = checker.result();
  if (distribution == "NORMAL") checker.expect_elements("the result", result, Elements::kFloat);
  for (size_t i = 0; i < 2; ++i) checker.expect_operand(i, {result.element, {}});
  if (const auto shape = checker.constant_operand(2, result.shape.size())) {
    checker.expect_result({result.element, *shape});
  }
}

void check_rng_bit_generator(OpChecker& checker) {
  const std::string& algorithm = checker.op().text("rng_algorithm");
  checker.expect_one_of("rng_algorithm", algorithm, {"DEFAULT", "THREE_FRY", "PHILOX"});
  const bool has_wide_counter = algorithm != "THREE_FRY" && checker.operand(0).element_count() == 3;
  checker.expect_operand(0, {ElementType::kUInt64, {has_wide_counter ? 3 : 2}});
  checker.expect_result(checker.operand(0));
  checker.expect_elements("the output", checker.result(1), Elements::kRealNumber);
}

}  // namespace steppe::stablehlo
