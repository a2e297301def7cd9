// The range analysis, and the gathers that rest on it.
#include "ir/ranges.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compiler/work.h"
#include "support/arrays.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using ir::Interval;
using testing::HasSubstr;
using testing::Not;
using enum ScalarOp;
using enum ElementType;

constexpr uint64_t kSeeds = 72;

auto ends_of(ScalarOp op, ElementType type, std::vector<Interval> operands) {
  for (Interval& operand : operands) operand.may_be_nan = false;
  const Interval result = ir::range_of(op, type, operands);
  return std::pair(result.low, result.high);
}

auto ends(Interval::Number low, Interval::Number high) { return std::pair(low, high); }

TEST(Ranges, WidenWhereIntegersWrap) {
  EXPECT_EQ(ends_of(kAdd, kInt8, {{0, 100}, {0, 27}}), ends(0, 127));
  EXPECT_EQ(ends_of(kAdd, kInt8, {{0, 100}, {0, 28}}), ends(-128, 127));
  EXPECT_EQ(ends_of(kSubtract, kUInt8, {{0, 9}, {1, 1}}), ends(0, 255));
  EXPECT_EQ(ends_of(kMultiply, kInt64, {{0, 0x1p32L}, {0, 0x1p31L}}), ends(-0x1p63L, 0x1p63L - 1));
  EXPECT_EQ(ends_of(kAbs, kInt32, {{-0x1p31L, 0}}), ends(-0x1p31L, 0x1p31L - 1));
  EXPECT_EQ(ends_of(kDivide, kInt32, {{-7, 7}, {2, 3}}), ends(-3, 3));
  EXPECT_EQ(ends_of(kDivide, kInt8, {{1, 7}, {0, 3}}), ends(-128, 127));
}

TEST(Ranges, FollowTheRoundingOfFloats) {
  EXPECT_EQ(ends_of(kConvert, kFloat32, {{0, 0x1p31L - 1}}), ends(0, 0x1p31L));
  EXPECT_EQ(ends_of(kAdd, kFloat32, {{0, 0x1p24L + 2}, {1, 1}}), ends(1, 0x1p24L + 4));
  EXPECT_EQ(ends_of(kConvert, kInt64, {{-1.5, 2.5}}), ends(-1, 2));
  EXPECT_TRUE(
      ir::range_of(kMultiply, kFloat32, std::array{Interval{0, 1, false}, Interval{1, INFINITY, false}}).may_be_nan);
  EXPECT_EQ(ir::range_of(kConvert, kInt32, std::array{Interval{3, 5, true}}).low, 0);
  EXPECT_EQ(ir::range_of(kLess, kBool, std::array{Interval{0, 1, true}, Interval{2, 3, false}}).low, 0);
}

// A chain of arithmetic on an iota, all of whose values are results. So a wrong range shows as a wrong value.
class IndexArithmetic {
 public:
  explicit IndexArithmetic(uint64_t seed) : dice_(seed) { add("i64", "iota dim = 0 : $T"); }

  std::string program() && {
    for (int i = 0; i < 14; ++i) add_step();
    std::vector<std::string> values;
    std::vector<std::string> types;
    for (size_t i = types_.size() - 6; i < types_.size(); ++i) {
      values.push_back(fmt::format("%{}", i));
      types.push_back(tensor(types_[i]));
    }
    return fmt::format("func.func @main() -> ({0}) {{\n{1}  return {2} : {0}\n}}", fmt::join(types, ", "), text_,
                       fmt::join(values, ", "));
  }

 private:
  static std::string tensor(const std::string& element) { return "tensor<50x" + element + ">"; }

  size_t add(const std::string& element, const std::string& op) {
    text_ += fmt::format("  %{} = stablehlo.{}\n", types_.size(), with(op, {{"$T", tensor(element)}}));
    types_.push_back(element);
    return types_.size() - 1;
  }

  void add_step() {
    const size_t x = types_.size() - 1;
    const std::string type = types_[x];
    if (dice_.percent(30)) {
      const auto to = dice_.pick<std::string>({"i64", "i64", "i32", "f32", "i8", "ui32"});
      // The reference leaves a float that does not fit open.
      const size_t fitting = type == "f32" ? with_number("minimum", with_number("maximum", x, 0), 120) : x;
      add(to, fmt::format("convert %{} : ({}) -> $T", fitting, tensor(type)));
      return;
    }
    const bool is_wide = type == "i64";
    const auto number = dice_.pick<int64_t>({0, 1, 3, 20, 49, 100, is_wide ? 43826197 : 7, is_wide ? 2147483600 : 2,
                                             type == "ui32" ? 5 : -25, is_wide ? -2147483647 : 9});
    const auto op =
        dice_.pick<std::string>({"add", "subtract", "multiply", "divide", "minimum", "maximum", "remainder", "select"});
    if (op != "select") {
      with_number(op, x, number == 0 && (op == "divide" || op == "remainder") ? 4 : number);
      return;
    }
    const size_t bound = constant(type, number);
    text_ += fmt::format("  %test{0} = stablehlo.compare {1}, %{2}, %{0} : ({3}, {3}) -> tensor<50xi1>\n", bound,
                         dice_.pick<std::string>({"LT", "LE", "EQ", "NE", "GE"}), x, tensor(type));
    add(type, fmt::format("select %test{0}, %{1}, %{0} : tensor<50xi1>, $T", bound, x));
  }

  size_t constant(const std::string& type, int64_t number) {
    return add(type, fmt::format("constant dense<{}{}> : $T", number, type == "f32" ? ".0" : ""));
  }

  size_t with_number(const std::string& op, size_t x, int64_t number) {
    const std::string type = types_[x];
    return add(type, fmt::format("{} %{}, %{} : $T", op, x, constant(type, number)));
  }

  Dice dice_;
  std::string text_;
  std::vector<std::string> types_;
};

TEST(Ranges, ChangeNoValueOfRandomIndexArithmetic) {
  for (uint64_t seed = 0; seed < 2 * kSeeds; ++seed) {
    ASSERT_TRUE(agrees_with_reference(IndexArithmetic(seed).program(), trial_for_seed(seed)));
  }
}

// Takes from each row the elements at floor(i * step + start), as a resize does.
std::string strided_pick(std::string element, int64_t rows, int64_t columns, int64_t count, double step, double start) {
  return with(R"(
func.func @main(%x: tensor<$Rx$Cx$E>) -> tensor<$Rx$Nx$E> {
  %i = stablehlo.iota dim = 0 : tensor<$Nx1xf32>
  %step = stablehlo.constant dense<$STEP> : tensor<$Nx1xf32>
  %start = stablehlo.constant dense<$START> : tensor<$Nx1xf32>
  %0 = stablehlo.multiply %i, %step : tensor<$Nx1xf32>
  %1 = stablehlo.add %0, %start : tensor<$Nx1xf32>
  %2 = stablehlo.floor %1 : tensor<$Nx1xf32>
  %3 = stablehlo.convert %2 : (tensor<$Nx1xf32>) -> tensor<$Nx1xi64>
  %4 = "stablehlo.gather"(%x, %3) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1],
    start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: $R, 1>}>
    : (tensor<$Rx$Cx$E>, tensor<$Nx1xi64>) -> tensor<$Rx$Nx$E>
  return %4 : tensor<$Rx$Nx$E>
})",
              {{"$E", std::move(element)},
               {"$R", std::to_string(rows)},
               {"$C", std::to_string(columns)},
               {"$N", std::to_string(count)},
               {"$STEP", fmt::format("{:.7e}", step)},
               {"$START", fmt::format("{:.7e}", start)}});
}

// Steps that do not match the sizes leave the window, and the last row's window would pass the guard page.
TEST(Gathers, NearbyLanesAreRightWhereverTheyLie) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    const auto element = dice.pick<std::string>({"f32", "f32", "f64", "ui8", "bf16", "i1"});
    const int64_t rows = dice.between(1, 19);
    const int64_t count = dice.between(5, 150);
    const int64_t columns = dice.between(2, 4 * count);
    // In eighths, so that the reference finds the coordinates exact.
    const double step =
        std::round(8.0 * dice.pick({1, 1, 1, -1, 3}) * static_cast<double>(columns) / static_cast<double>(count)) / 8;
    const double start = step < 0 ? static_cast<double>(columns) : -1.5;
    ASSERT_TRUE(agrees_with_reference(strided_pick(element, rows, columns, count, step, start), trial_for_seed(seed)));
  }
}

TEST_P(Work, PermutesNearbyLanesAndGathersDistantOnes) {
  const std::string near = describe(compile(strided_pick("f32", 64, 512, 256, 2, 0)));
  EXPECT_EQ(near.find("by a permute") != std::string::npos, GetParam().vector_bytes >= 32) << near;
  EXPECT_THAT(describe(compile(strided_pick("f32", 2, 25600, 256, 100, 0))), Not(HasSubstr("by a permute")));
}

TEST_P(Work, IndexesIn32BitsOnlyWhereTheRangesProveIt) {
  const auto widths = [](int64_t columns) {
    return describe(compile(strided_pick("ui8", 1, columns, 1000, static_cast<double>(columns) / 1000, 0)));
  };
  EXPECT_THAT(widths(1'000'000'000), HasSubstr("32-bit from data"));
  EXPECT_THAT(widths(3'000'000'000), HasSubstr("64-bit from data"));
  EXPECT_THAT(widths(5'000'000'000), HasSubstr("64-bit from data"));
}

// The sum of x[row[k][y], column[l][x]] * down[k][y] * across[l][x] over three taps each way, written out.
std::string written_out_resize() {
  std::string text = R"(
func.func @main(%x: tensor<3x20x30xf32>, %rows: tensor<3x40xi32>, %columns: tensor<3x50xi32>, %downs: tensor<3x40xf32>,
                %sideways: tensor<3x50xf32>) -> tensor<3x40x50xf32> {
  %sum0 = stablehlo.constant dense<0.0> : tensor<3x40x50xf32>)";
  const std::string tap = R"(
  %$V_line$K = stablehlo.slice %$Vs [$K:$L, 0:$N] : (tensor<3x$Nx$E>) -> tensor<1x$Nx$E>
  %$V$K = stablehlo.broadcast_in_dim %$V_line$K, dims = $D : (tensor<1x$Nx$E>) -> tensor<$Sx$E>)";
  for (int k = 0; k < 3; ++k) {
    const auto add_tap = [&](const char* name, const char* count, const char* element, const char* dims,
                             const char* shape) {
      text += with(tap, {{"$V", name},
                         {"$N", count},
                         {"$E", element},
                         {"$D", dims},
                         {"$S", shape},
                         {"$K", std::to_string(k)},
                         {"$L", std::to_string(k + 1)}});
    };
    add_tap("row", "40", "i32", "[2, 0]", "40x50x1");
    add_tap("column", "50", "i32", "[2, 1]", "40x50x1");
    add_tap("down", "40", "f32", "[0, 1]", "3x40x50");
    add_tap("sideway", "50", "f32", "[0, 2]", "3x40x50");
  }
  for (int i = 0; i < 9; ++i) {
    text += with(R"(
  %at$I = stablehlo.concatenate %row$K, %column$L, dim = 2 : (tensor<40x50x1xi32>, tensor<40x50x1xi32>) -> tensor<40x50x2xi32>
  %pixel$I = "stablehlo.gather"(%x, %at$I) <{dimension_numbers = #stablehlo.gather<offset_dims = [0],
    collapsed_slice_dims = [1, 2], start_index_map = [1, 2], index_vector_dim = 2>, slice_sizes = array<i64: 3, 1, 1>}>
    : (tensor<3x20x30xf32>, tensor<40x50x2xi32>) -> tensor<3x40x50xf32>
  %weight$I = stablehlo.multiply %down$K, %sideway$L : tensor<3x40x50xf32>
  %term$I = stablehlo.multiply %pixel$I, %weight$I : tensor<3x40x50xf32>
  %sum$J = stablehlo.add %sum$I, %term$I : tensor<3x40x50xf32>)",
                 {{"$I", std::to_string(i)},
                  {"$J", std::to_string(i + 1)},
                  {"$K", std::to_string(i / 3)},
                  {"$L", std::to_string(i % 3)}});
  }
  return text + "\n  return %sum9 : tensor<3x40x50xf32>\n}";
}

// The reference takes the additions in their order. With few binary digits any order is exact.
std::vector<Array> resize_arguments(const CompiledProgram& program, double pixel, double down, double sideways) {
  std::vector<Array> arguments;
  Dice dice(0);
  for (const double scale : {pixel, 0.0, 0.0, down, sideways}) {
    Array& array = arguments.emplace_back(program.executable.list().arguments[arguments.size()]);
    for (int64_t i = 0; i < array.type().element_count(); ++i) {
      const int64_t number = dice.between(-3, 32);
      if (scale != 0) set_float(array, i, scale * (static_cast<double>(number) / 32));
      if (scale == 0) static_cast<std::int32_t*>(array.data())[i] = static_cast<std::int32_t>(number);
    }
  }
  return arguments;
}

TEST_P(Work, SeparatesAWrittenOutResize) {
  const CompiledProgram program = compile(written_out_resize());
  // The last kernel takes the sum as it stands, for weights that are too large.
  EXPECT_LT(program.statistics.operations - program.kernels.back().operations, 14 * 3 * 40 * 50) << describe(program);
  EXPECT_GT(program.kernels.back().operations, 14 * 3 * 40 * 50);
}

TEST_P(Work, AWrittenOutResizeOverflowsAndUnderflowsOnlyWhereItsTermsDo) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const CompiledProgram program = compile(written_out_resize());
  const Trial trial{.settings = {.target = GetParam()}};
  for (const auto& [pixel, down, sideways] : {std::tuple(32.0, 1.0, 1.0),
                                              {32, 32, 32},
                                              {-0x1p127, 0x1p-5, 2},
                                              {-0x1p127, 0x1p-10, 64},
                                              {0x1p100, 0x1p-40, 0x1p40},
                                              {0x1p-100, 0x1p50, 0x1p-50}}) {
    EXPECT_TRUE(agrees_with_reference(written_out_resize(), trial, resize_arguments(program, pixel, down, sideways)))
        << pixel << " " << down << " " << sideways;
  }
  for (const int argument : {0, 3, 4}) {
    std::vector<Array> arguments = resize_arguments(program, 32, 1, 1);
    for (int i = 0; i < 120; i += 7) set_float(arguments[argument], i, i == 0 ? std::nan("") : kInfinity);
    EXPECT_TRUE(agrees_with_reference(written_out_resize(), trial, arguments)) << argument;
  }
}

}  // namespace
}  // namespace steppe::test
