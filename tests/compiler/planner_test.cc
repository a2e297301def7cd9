// Choices of the planner that only large or narrow products reach.
#include <gmock/gmock.h>

#include "compiler/back_end.h"
#include "compiler/convolution_text.h"
#include "compiler/work.h"
#include "kernel/host.h"
#include "schedule/cpu/nest_cost.h"
#include "schedule/cpu/search.h"
#include "support/dice.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

CompiledProgram compile_for(const kernel::CpuTarget& target, const std::string& source) {
  return compiler::compile_module(stablehlo::read_module(source), {.target = target});
}

// The same on every host, which runs it by splitting the vectors.
const kernel::CpuTarget kWideTarget{.vector_bytes = 64,
                                    .vector_registers = 32,
                                    .mask_registers = true,
                                    .dots = kernel::kVectorDots,
                                    .l2_bytes = 1 << 20,
                                    .threads = 2};

ConvolutionText draw(Dice& dice) {
  ConvolutionText convolution;
  convolution.batch = dice.between(1, 3);
  convolution.channels = dice.pick({1, 2, 7, 16});
  convolution.features = dice.pick({3, 16, 19});
  for (int64_t rank = dice.between(1, 2); rank > 0; --rank) {
    convolution.taps.push_back(dice.pick({1, 2, 3, rank == 1 ? 18 : 4}));
    convolution.size.push_back(convolution.taps.back() + dice.between(3, 12));
  }
  convolution.padding = dice.between(0, 2);
  convolution.stride = dice.pick({1, 1, 2});
  convolution.input_dilation = dice.pick({1, 1, 1, 3});
  convolution.has_channels_last = dice.percent(50);
  convolution.is_fused = dice.percent(30);
  return convolution;
}

class Planner : public testing::TestWithParam<uint64_t> {};

// With caches this small, every tensor misses them.
TEST_P(Planner, IsRightWithBfloat16PairsAndPreloads) {
  Dice dice(GetParam());
  Trial trial = trial_for_seed(GetParam());
  trial.settings.target.dots = kernel::kVectorDots;
  trial.settings.target.is_intel = dice.percent(50);
  trial.settings.target.l2_bytes = dice.pick({4 << 10, 1 << 20});
  EXPECT_TRUE(agrees_with_reference(draw(dice).program("bf16"), trial));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Planner, test_seeds(48));

TEST(Pairs, HalveTheStepsOfAConvolutionWithFewChannels) {
  const std::string source = ConvolutionText{8, 16, 32, {112, 112}, {7, 7}, 0, 2}.program("bf16");
  kernel::CpuTarget target = kWideTarget;
  const CompiledProgram paired = compile_for(target, source);
  EXPECT_THAT(describe(paired), HasSubstr("multiplies pairs of bfloat16"));
  target.dots = 0;
  EXPECT_LT(paired.kernels[0].cycles, 0.6 * compile_for(target, source).kernels[0].cycles);
}

TEST(Preloads, OverlapMemoryAndArithmeticOnlyForFarTensors) {
  kernel::CpuTarget target = kWideTarget;
  target.is_intel = true;
  const auto pointwise = [&](int64_t places) {
    std::string text;
    for (const int64_t features : {8, 32, 128}) {
      for (const bool has_channels_last : {false, true}) {
        ConvolutionText convolution{8, 100, features, {places}, {1}};
        convolution.has_channels_last = has_channels_last;
        text += describe(compile_for(target, convolution.program()));
      }
    }
    return text;
  };
  EXPECT_THAT(pointwise(40000), HasSubstr("prefetches the next block"));
  EXPECT_THAT(pointwise(40), Not(HasSubstr("prefetches the next block")));
}

std::string thin_product(int64_t rows, int64_t terms, int64_t columns) {
  return fmt::format(
      "func.func @main(%x: {0}, %a: {1}) -> {2} {{\n"
      "  %y = stablehlo.dot_general %x, %a, contracting_dims = [1] x [0] : ({0}, {1}) -> {2}\n"
      "  return %y : {2}\n}}",
      fmt::format("tensor<{}x{}xf32>", rows, terms), fmt::format("tensor<{}x{}xf32>", terms, columns),
      fmt::format("tensor<{}x{}xf32>", rows, columns));
}

TEST(VectorTimesMatrix, ReadsAFewLongRowsInPlace) {
  kernel::CpuTarget target = kWideTarget;
  target.l2_bytes = 2 << 20;
  for (const bool is_intel : {false, true}) {
    target.is_intel = is_intel;
    for (const std::string& source :
         {thin_product(1, 4096, 4096), thin_product(3, 4000, 4000), thin_product(1, 4096, 11008)}) {
      const std::string text = describe(compile_for(target, source));
      EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("packs the right"), HasSubstr("prefetches the next block"))));
      EXPECT_THAT(text, testing::ContainsRegex("i[12]=([89]|1[0-9]|2[0-4]); [0-9]+ tasks"));
    }
  }
}

TEST(VectorTimesMatrix, IsRightWithRowsLeftOver) {
  kernel::CpuTarget target = kWideTarget;
  target.l2_bytes = 64 << 10;
  for (const int threads : {1, 2, 3}) {
    target.threads = threads;
    for (const int64_t rows : {1, 3})
      EXPECT_TRUE(agrees_with_reference(thin_product(rows, 203, 1100), {.settings = {.target = target}}));
  }
}

TEST(VectorTimesMatrix, HasAPlanWhereTheLanesCrossRowsThatLieAPageApart) {
  const std::string column = R"(func.func @main(%a: tensor<64x1024xf32>, %x: tensor<64x1xf32>) -> tensor<f32> {
  %c = stablehlo.slice %a [0:64, 0:1] : (tensor<64x1024xf32>) -> tensor<64x1xf32>
  %y = stablehlo.dot_general %c, %x, contracting_dims = [0, 1] x [0, 1] : (tensor<64x1xf32>, tensor<64x1xf32>) -> tensor<f32>
  return %y : tensor<f32>
})";
  for (const std::string& source : {column, with(thin_product(1, 64, 2048), {{"f32", "bf16"}})})
    EXPECT_TRUE(agrees_with_reference(source, {.settings = {.target = kWideTarget}}));
}

TEST(LongChains, TakeVectorsOfSeveralRegisters) {
  const auto twice = [](const std::string& op) {
    return with(R"(func.func @main(%x: tensor<40x1003xf32>) -> tensor<40x1003xf32> {
  %y = stablehlo.OP %x : tensor<40x1003xf32>
  %z = stablehlo.OP %y : tensor<40x1003xf32>
  return %z : tensor<40x1003xf32>
})",
                {{"OP", op}});
  };
  const kernel::CpuTarget narrow{.vector_bytes = 32};
  EXPECT_THAT(describe(compile_for(narrow, twice("tanh"))), HasSubstr("32 lanes along"));
  EXPECT_THAT(describe(compile_for(narrow, twice("abs"))), Not(HasSubstr("32 lanes along")));
  for (const kernel::CpuTarget& target : test_targets(2))
    EXPECT_TRUE(agrees_with_reference(twice("tanh"), {.settings = {.target = target}, .data = Data::kMissing}));
}

TEST(Packing, IsSharedWhereManyThreadsWouldRepeatIt) {
  kernel::CpuTarget target = kWideTarget;
  target.l3_bytes = 32 << 20;
  const auto count_shared = [&](int threads) {
    target.threads = threads;
    int shared = 0;
    for (const int64_t channels : {128, 256, 512}) {
      const std::string source = ConvolutionText{8, channels, channels, {28, 28}, {3, 3}, 1}.program();
      shared += describe(compile_for(target, source)).find("once for all threads") != std::string::npos ? 1 : 0;
    }
    return shared;
  };
  EXPECT_EQ(count_shared(2), 0);
  EXPECT_GT(count_shared(64), 0);
}

TEST(SmallChains, ShareALaunchWhereManyThreadsWouldWaitBetweenThem) {
  const std::string source = with(R"(
func.func @main(%x: $X, %a: $W, %b: $W) -> $X {
  %hidden = stablehlo.dot %x, %a : ($X, $W) -> $X
  %active = stablehlo.tanh %hidden : $X
  %y = stablehlo.dot %active, %b : ($X, $W) -> $X
  return %y : $X
})",
                                  {{"$X", "tensor<1024x32xf32>"}, {"$W", "tensor<32x32xf32>"}});
  Trial trial{.settings = {.target = kWideTarget}};
  trial.settings.target.threads = 16;
  EXPECT_EQ(compile_for(kWideTarget, source).executable.list().steps.size(), 2);
  EXPECT_EQ(compile_for(trial.settings.target, source).executable.list().steps.size(), 1);
  EXPECT_TRUE(agrees_with_reference(source, trial));
}

// Those whose address depends on whether they are switched on.
int64_t redirected_loads(const std::string& source) {
  const compiler::Settings settings{.target = kWideTarget};
  const std::unique_ptr<compiler::BackEnd> back_end = compiler::back_end_for(settings);
  const schedule::Schedule schedule =
      back_end->schedule(compiler::optimized_graph(stablehlo::read_module(source), settings, *back_end));
  int64_t count = 0;
  for (const kernel::Function& function : schedule.functions) {
    count += std::ranges::count_if(function.code, [&](const kernel::Instruction& load) {
      return load.opcode == kernel::Opcode::kLoad && function.code[load.operands[0]].op == ScalarOp::kSelect;
    });
  }
  return count;
}

TEST(Padding, IsNotLoadedFromFarOutsideItsTensor) {
  ConvolutionText convolution{1, 100, 1, {40, 40}, {5, 5}, 4};
  convolution.has_channels_last = true;
  EXPECT_GT(redirected_loads(convolution.program()), 0);
  for (const GuardSide side : {GuardSide::kStart, GuardSide::kEnd})
    EXPECT_TRUE(agrees_with_reference(convolution.program(), {.settings = {.target = kWideTarget}, .guard = side}));
  // Then nearly all of it lies in other images.
  convolution.batch = 64;
  EXPECT_EQ(redirected_loads(convolution.program()), 0);
}

std::string rows_times_vectors(int64_t rows, int64_t terms, int64_t vectors, const std::string& type) {
  return fmt::format(
      "func.func @main(%a: {0}, %x: {1}) -> {2} {{\n"
      "  %y = stablehlo.dot_general %x, %a, contracting_dims = [1] x [1] : ({1}, {0}) -> {2}\n"
      "  return %y : {2}\n}}",
      fmt::format("tensor<{}x{}x{}>", rows, terms, type), fmt::format("tensor<{}x{}x{}>", vectors, terms, type),
      fmt::format("tensor<{}x{}x{}>", vectors, rows, type == "i8" ? "i32" : type));
}

TEST(MatrixTimesVector, TakesShortRowsFromDistantPartsOnlyOfAFarMatrix) {
  const auto plan = [](int64_t rows) {
    return describe(compile_for(kWideTarget, rows_times_vectors(rows, 576, 1, "f32")));
  };
  EXPECT_THAT(plan(60000), testing::AllOf(HasSubstr("i0=6 i1=10000,"), HasSubstr("register tile i0=6 i2=")));
  EXPECT_THAT(plan(60), HasSubstr("i0=60,"));
}

TEST(MatrixTimesVector, IsRightWithDistantRows) {
  kernel::CpuTarget target = kWideTarget;
  target.l2_bytes = target.l3_bytes = 32 << 10;
  int spread = 0;
  for (const std::string type : {"f32", "bf16", "i8"}) {
    for (const int64_t rows : {1205, 1206, 1211}) {
      const std::string source = rows_times_vectors(rows, 203, 1 + (rows % 3), type);
      spread += describe(compile_for(target, source)).find(fmt::format("={},", rows)) == std::string::npos ? 1 : 0;
      EXPECT_TRUE(agrees_with_reference(source, {.settings = {.target = target}}));
    }
  }
  EXPECT_GE(spread, 3);
}

TEST(Gaps, CostNoMultiplyAddsAndAreZeros) {
  for (const bool has_channels_last : {false, true}) {
    for (const auto& [taps, dilation] : {std::pair(1, 1), {3, 2}, {2, 6}}) {
      ConvolutionText convolution{2, 16, 2, {15, 18}, {taps, taps}, 1, dilation, 1, 2};
      convolution.has_channels_last = has_channels_last;
      convolution.is_fused = taps == 3;
      const CompiledProgram program = compile_for(kWideTarget, convolution.program());
      const auto product =
          std::ranges::find_if(program.kernels, [](const auto& kernel) { return kernel.traits.is_product; });
      EXPECT_LE(product->points.offset(), 2 * 16 * 2 * 15 * 18 * taps * taps) << describe(program);
      for (const kernel::CpuTarget& target : test_targets(2))
        EXPECT_TRUE(agrees_with_reference(convolution.program(), {.settings = {.target = target}}));
    }
  }
}

TEST(MatrixTimesVector, StreamsFewerRowsThanACacheSetHasWays) {
  const auto rows_in_tile = [](int64_t columns) {
    const std::string source = fmt::format(
        "func.func @main(%a: {0}, %x: {1}) -> {2} {{\n"
        "  %y = stablehlo.dot_general %a, %x, contracting_dims = [1] x [0] : ({0}, {1}) -> {2}\n"
        "  return %y : {2}\n}}",
        fmt::format("tensor<3000x{}xf32>", columns), fmt::format("tensor<{}xf32>", columns), "tensor<3000xf32>");
    const std::string text = describe(compile_for(kWideTarget, source));
    const std::string_view label = "lanes along i1, register tile i0=";
    return std::stoi(text.substr(text.find(label) + label.size()));
  };
  EXPECT_LT(rows_in_tile(2048), kWideTarget.l1_ways);
  EXPECT_GE(rows_in_tile(2064), kWideTarget.l1_ways);
}

TEST(Gathers, CostLessWhereTheInnerLoopKeepsItsWindow) {
  using namespace schedule;
  using namespace schedule::cpu;
  constexpr int kRows = 0;
  constexpr int kColumns = 1;
  const AxisSet picking = index::axis_bit(kColumns);
  NestShape shape{.sizes = {16, 64}, .extents = {16, 64}};
  shape.accesses = {{{.strides = {128, 2}, .divided = picking}, NestAccess::Role::kEpilogue},
                    {{.strides = {64, 1}}, NestAccess::Role::kStore}};
  shape.accesses[0].shifts = {{.axes = picking, .span = 126}};
  shape.accesses[0].fixed_strides = {128, 0};
  for (Access& access : shape.accesses) access.finish();
  Tiling tiling{.tile = {1, 16}};
  tiling.vector_axis = kColumns;
  tiling.lanes = 16;
  // So that arithmetic bounds it, and not the cache.
  kernel::CpuTarget target = kWideTarget;
  target.multiply_adds_per_cycle = 1;
  const auto cycles = [&](std::vector<int> order) {
    tiling.order = std::move(order);
    return nest_cost(shape, tiling, target).cycles;
  };
  EXPECT_LT(cycles({kColumns, kRows}), 0.85 * cycles({kRows, kColumns}));
}

// The planner believes in 32 registers, and the code has 16.
TEST(Spills, AreCountedInTheCodeAndShrinkTheTile) {
  kernel::CpuTarget target = kernel::host_target(kernel::Isa::kAvx2, 1);
  const std::string source =
      ConvolutionText{.channels = 256, .features = 256, .size = {240}, .taps = {1}, .has_channels_last = true}
          .program();
  EXPECT_THAT(describe(compile_for(target, source)), Not(HasSubstr("its code had")));
  target.vector_registers = 32;
  EXPECT_THAT(describe(compile_for(target, source)), testing::ContainsRegex("not taken .* its code had [0-9]+ spills"));
}

TEST(Spills, LeaveATileWhenAllHaveSpilled) {
  constexpr int64_t kTerms = 1710;
  constexpr ElementType kType = ElementType::kFloat64;
  ir::Graph graph;
  ir::Compute dot;
  const ir::Expr place = dot.add_axis(kTerms, true);
  const auto factor = [&] { return dot.body.load(graph.add_tensor({kType, {kTerms}}), kType, {place}); };
  const ir::ScalarId sum = dot.reduce(ScalarOp::kAdd, dot.body.apply(ScalarOp::kMultiply, {factor(), factor()}));
  dot.stores.push_back({graph.add_tensor({kType, {1}}), {0}, {}, sum});
  schedule::cpu::Problem problem(graph, dot, kWideTarget);
  for (int spilled = 0; spilled <= 2; ++spilled) {
    const std::vector<schedule::cpu::Candidate> plans = schedule::cpu::rank_plans(problem);
    ASSERT_FALSE(plans.empty());
    problem.spilling_tiles.push_back(plans[0].plan.tiling.tile);
  }
}

}  // namespace
}  // namespace steppe::test
