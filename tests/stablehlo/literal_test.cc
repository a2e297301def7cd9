#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>

#include "stablehlo/decimal.h"
#include "stablehlo/programs.h"

namespace steppe::stablehlo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string constant(std::string_view value, std::string_view type) {
  return with_arguments("", fmt::format("stablehlo.constant dense<{}> : tensor<{}>", value, type));
}

Literal literal(std::string_view value, std::string_view type) {
  return read_module(constant(value, type)).main().body.ops[0].literal("value");
}

// The bits of each stored element.
std::vector<uint64_t> bits(std::string_view value, std::string_view type) {
  const Literal read = literal(value, type);
  const size_t size = size_of(read.type.element);
  std::vector<uint64_t> elements(read.bytes->size() / size);
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&elements[i], &(*read.bytes)[i * size], size);
  return elements;
}

TEST(Literal, SplatsHoldOneElement) {
  EXPECT_TRUE(literal("1.0", "1000000x1000000xf32").splat);
  EXPECT_THAT(bits("1.0", "1000000x1000000xf32"), ElementsAre(0x3F800000));
  EXPECT_TRUE(literal(R"("0x3412")", "5xi16").splat);
  EXPECT_THAT(bits(R"("0x3412")", "5xi16"), ElementsAre(0x1234));
  EXPECT_FALSE(literal("[1, 1]", "2xi8").splat);
}

TEST(Literal, Lists) {
  EXPECT_THAT(bits("[[1, -2, 3], [127, -128, 0xFF]]", "2x3xi8"), ElementsAre(1, 0xFE, 3, 0x7F, 0x80, 0xFF));
  EXPECT_THAT(bits("[true, false, 1]", "3xi1"), ElementsAre(1, 0, 1));
  EXPECT_THAT(bits("[-9223372036854775808]", "1xi64"), ElementsAre(uint64_t{1} << 63));
  EXPECT_THAT(bits("[18446744073709551615]", "1xui64"), ElementsAre(~uint64_t{0}));
  EXPECT_THAT(bits("[0x7FC00001, -0.0, 2., 2]", "4xf32"), ElementsAre(0x7FC00001, 0x80000000, 0x40000000, 0x40000000));
  EXPECT_THAT(bits("", "3x0xf32"), IsEmpty());
  EXPECT_THAT(bits("[[], []]", "2x0xf32"), IsEmpty());
}

TEST(Literal, HexStrings) {
  EXPECT_THAT(bits(R"("0x803F00c0")", "2xbf16"), ElementsAre(0x3F80, 0xC000));
  EXPECT_THAT(bits(R"("0x0100FF")", "3xi1"), ElementsAre(1, 0, 1));
  EXPECT_THAT(bits(R"("0x0502")", "10xi1"), ElementsAre(1, 0, 1, 0, 0, 0, 0, 0, 0, 1));
  EXPECT_THAT(bits(R"("0xFF")", "100xi1"), ElementsAre(1));
}

TEST(Literal, OverflowAndUnderflow) {
  EXPECT_THAT(bits("[65519.99, 65520.0, -1e999, 1e-999]", "4xf16"), ElementsAre(0x7BFF, 0x7C00, 0xFC00, 0));
  EXPECT_THAT(bits("[1.0E+39, 1.4e-45, 1e300]", "3xf32"), ElementsAre(0x7F800000, 1, 0x7F800000));
  EXPECT_THAT(bits("[0.1, 5e-324, 1e309]", "3xf64"), ElementsAre(0x3FB999999999999A, 1, 0x7FF0000000000000));
}

// The decimals just off a tie round to the tie as doubles, so rounding twice gets half of them wrong.
void expect_rounding_after(uint64_t lower, ElementType type, int mantissa_bits, int bias) {
  const int field = static_cast<int>(lower >> mantissa_bits);
  const uint64_t implicit = uint64_t{1} << mantissa_bits;
  const uint64_t significand = (lower % implicit) + (field > 0 ? implicit : 0);
  const double tie = std::ldexp(static_cast<double>(significand) + 0.5, std::max(field, 1) - bias - mantissa_bits);
  const std::string exact = fmt::format("{:.160f}", tie);
  std::string below = exact;
  const size_t borrow = below.find_last_not_of("0.");
  --below[borrow];
  std::replace(below.begin() + static_cast<std::ptrdiff_t>(borrow) + 1, below.end(), '0', '9');
  ASSERT_EQ(round_decimal(exact, type), lower + (lower % 2)) << exact;
  ASSERT_EQ(round_decimal(exact + "1", type), lower + 1) << exact;
  ASSERT_EQ(round_decimal(below, type), lower) << below;
}

TEST(Literal, DecimalsRoundOnce) {
  for (uint64_t lower = 0; lower < 0x7C00; lower += 7) expect_rounding_after(lower, ElementType::kFloat16, 10, 15);
  for (uint64_t lower = 0; lower < 0x7F80; lower += 7) expect_rounding_after(lower, ElementType::kBFloat16, 7, 127);
  for (uint64_t lower = 0; lower < 0x7F800000; lower += 1000003) {
    expect_rounding_after(lower, ElementType::kFloat32, 23, 127);
  }
}

TEST(Literal, Float32AgreesWithTheCLibrary) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const uint64_t digits = random();
    const std::string decimal = fmt::format("{}.0e{}", digits, static_cast<int>(random() % 100) - 72);
    ASSERT_EQ(round_decimal(decimal, ElementType::kFloat32),
              std::bit_cast<std::uint32_t>(std::strtof(decimal.c_str(), nullptr)))
        << decimal;
  }
}

TEST(Literal, Errors) {
  const std::array<std::string, 3> cases[] = {
      {"128", "i8", "2:26: expected an integer from -128 to 127 for i8, got 128"},
      {"-129", "i8", "got -129"},
      {"-1", "ui8", "from 0 to 255"},
      {"2", "i1", "from 0 to 1"},
      {"18446744073709551616", "ui64", "from 0 to 18446744073709551615"},
      {"1.5", "i32", "for i32, got 1.5"},
      {"true", "f32", "expected a number, got 'true'"},
      {"1e", "f32", "expected a number, got '1e'"},
      {"0x7FC00000", "f16", "expected the 16 bits of an element of f16"},
      {"[[1, 2], [3]]", "2x2xi32", "2:35: the list has 1 element, expected 2"},
      {"[1]", "99999999999999xi32", "the list has 1 element, expected 99999999999999"},
      {"[1, 2]", "2x1xi32", "expected '[', got '1'"},
      {"", "2xi32", "expected a number, got '>'"},
      {R"("0x000000")", "2xi16", "the string has 3 bytes, expected 4 for tensor<2xi16>"},
      {R"("0x0G")", "i8", "expected hexadecimal digits, got '0G'"},
      {R"("0x000")", "i8", "pairs of hexadecimal digits"},
      {R"("0x05")", "100xi1", "expected 00, 01 or FF for a boolean, got 05"},
  };
  for (const auto& [value, type, error] : cases) EXPECT_THAT(error_of(constant(value, type)), HasSubstr(error));
  EXPECT_THAT(error_of(with_arguments("", "stablehlo.constant dense_resource<__elided__> : tensor<9xf32>")),
              HasSubstr("elided (dense_resource), expected dense<...>: export the program with"));
}

}  // namespace
}  // namespace steppe::stablehlo
