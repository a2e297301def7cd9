// The work of loops, updates and scans.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "compiler/work.h"
#include "support/arrays.h"

namespace steppe::test {
namespace {

using testing::HasSubstr;

// `body` makes %next from %v, the counter %i and the argument %w.
std::string loop(std::string_view body, const std::string& type, const std::string& argument_type, int trips = 5) {
  return with(fmt::format(R"(
func.func @main(%x: $V, %given: $W) -> $V {{
  %zero = stablehlo.constant dense<0> : $I
  %r:3 = stablehlo.while(%i = %zero, %v = %x, %w = %given) : $I, $V, $W
  cond {{
    %trips = stablehlo.constant dense<{}> : $I
    %more = stablehlo.compare LT, %i, %trips : ($I, $I) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %one = stablehlo.constant dense<1> : $I
    %j = stablehlo.add %i, %one : $I
    {}
    stablehlo.return %j, %next, %w : $I, $V, $W
  }}
  return %r#1 : $V
}})",
                          trips, body),
              {{"$V", type}, {"$W", argument_type}, {"$I", "tensor<i32>"}});
}

// From the first jump on.
int repeated_launches(const CompiledProgram& program) {
  const std::vector<Step>& steps = program.executable.list().steps;
  const auto test = std::ranges::find_if(steps, [](const Step& step) { return std::holds_alternative<Jump>(step); });
  return static_cast<int>(
      std::count_if(test, steps.end(), [](const Step& step) { return std::holds_alternative<Launch>(step); }));
}

TEST_P(Work, ALoopOverSmallValuesIsOneFunction) {
  const std::string source = loop(R"(%p = stablehlo.dot_general %w, %v, contracting_dims = [1] x [0] : ($W, $V) -> $V
                                     %next = stablehlo.tanh %p : $V)",
                                  "tensor<6xf32>", "tensor<6x6xf32>", 2);
  const CompiledProgram program = compile(source);
  EXPECT_THAT(describe(program), HasSubstr("small kernels and their loop in one function"));
  EXPECT_EQ(repeated_launches(program), 0);
  EXPECT_TRUE(is_right(source));
}

// In each turn, carry i becomes carry `source(i)`, or that carry negated.
std::string loop_of_carries(int count, const std::string& type, int (*source)(int, int), bool negates) {
  const auto list = [&](const auto& item) {
    std::vector<std::string> items(count);
    for (int i = 0; i < count; ++i) items[i] = item(i);
    return fmt::format("{}", fmt::join(items, ", "));
  };
  std::string body;
  for (int i = 0; negates && i < count; ++i) body += fmt::format("%n{0} = stablehlo.negate %v{0} : {1}\n", i, type);
  return fmt::format(
      R"(func.func @main({0}) -> ({1}) {{
  %zero = stablehlo.constant dense<0> : {2}
  %r:{3} = stablehlo.while(%i = %zero, {4}) : {2}, {1} cond {{
    %trips = stablehlo.constant dense<3> : {2}
    %more = stablehlo.compare LT, %i, %trips : ({2}, {2}) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %one = stablehlo.constant dense<1> : {2}
    %j = stablehlo.add %i, %one : {2}
    {5}
    stablehlo.return %j, {6} : {2}, {1}
  }}
  return {7} : {1}
}})",
      list([&](int i) { return fmt::format("%x{}: {}", i, type); }), list([&](int) { return type; }), "tensor<i32>",
      count + 1, list([](int i) { return fmt::format("%v{0} = %x{0}", i); }), body,
      list([&](int i) { return fmt::format("%{}{}", negates ? 'n' : 'v', source(i, count)); }),
      list([](int i) { return fmt::format("%r#{}", i + 1); }));
}

int rotating(int i, int count) { return (i + 1) % count; }
int swapping(int i, int /*count*/) { return i % 2 == 0 ? i + 1 : i - 1; }
int shifting(int i, int /*count*/) { return std::max(i - 1, 0); }

// The time to compile a function grows with the square of its tensors.
TEST_P(Work, AFunctionHoldsFewOfALoopsManyCarries) {
  constexpr int kCarries = 600;
  for (const auto& [type, source, negates] : {std::tuple("tensor<f32>", &rotating, false),
                                              {"tensor<f32>", &shifting, true},
                                              {"tensor<40xf32>", &swapping, false}}) {
    EXPECT_EQ(repeated_launches(compile(loop_of_carries(20, type, source, negates))), 0);
    const std::string text = loop_of_carries(kCarries, type, source, negates);
    const CompiledProgram program = compile(text);
    size_t most_buffers = 0;
    for (const Step& step : program.executable.list().steps) {
      if (const auto* launch = std::get_if<Launch>(&step))
        most_buffers = std::max(most_buffers, launch->stages[0].buffers.size());
    }
    EXPECT_LT(most_buffers, kCarries / 2);
    EXPECT_LT(repeated_launches(program), kCarries / 20);
    EXPECT_TRUE(is_right(text));
  }
}

TEST_P(Work, TheWeightsOfALoopArePackedOnce) {
  const std::string text = loop("%next = stablehlo.dot_general %v, %w, contracting_dims = [1] x [1] : ($V, $W) -> $V",
                                "tensor<6x128xf32>", "tensor<128x128xf32>");
  EXPECT_THAT(describe(compile(text)), testing::Not(HasSubstr("packs the")));
  EXPECT_TRUE(is_right(text));
}

TEST_P(Work, AProductInALoopIsPlannedLikeAnyOther) {
  const std::string product = "%next = stablehlo.dot_general %v, %w, contracting_dims = [1] x [0] : ($V, $V) -> $V";
  const std::string type = "tensor<200x200xf32>";
  const std::string alone = describe(
      compile(with("func.func @main(%v: $V, %w: $V) -> $V {\n" + product + "\nreturn %next : $V }", {{"$V", type}})));
  const size_t start = alone.find("  axes");
  EXPECT_THAT(describe(compile(loop(product, type, type))),
              HasSubstr(alone.substr(start, alone.find("  operations") - start)));
}

TEST_P(Work, AnElementwiseCarryChangesInPlace) {
  const std::string source = loop("%next = stablehlo.add %v, %w : $V", "tensor<100003xi32>", "tensor<100003xi32>");
  const CompiledProgram program = compile(source);
  EXPECT_LT(program.statistics.temporary_bytes, 1024) << describe(program);
  EXPECT_TRUE(is_right(source));
}

// Each reads the buffer as it was before the update, and does so afterwards in the program's order.
TEST_P(Work, UpdatesOfACarriedBufferCopyNothing) {
  const std::string update = R"(
    %row = stablehlo.dynamic_slice %v, %j, %zero, sizes = [1, 30] : ($V, $I, $I) -> $W
    %sum = stablehlo.add %row, %w : $W
    %once = stablehlo.dynamic_update_slice %v, %sum, %i, %zero : ($V, $W, $I, $I) -> $V
    %old = stablehlo.dynamic_slice %v, %i, %zero, sizes = [1, 30] : ($V, $I, $I) -> $W
  )";
  const std::vector<std::string> endings{
      "%next = stablehlo.dynamic_update_slice %once, %old, %j, %zero : ($V, $W, $I, $I) -> $V",
      R"(%odd = stablehlo.and %i, %one : $I
         %next = "stablehlo.case"(%odd) ({
           stablehlo.return %once : $V
         }, {
           %twice = stablehlo.dynamic_update_slice %once, %old, %j, %zero : ($V, $W, $I, $I) -> $V
           stablehlo.return %twice : $V
         }) : ($I) -> $V)",
      R"(%at = stablehlo.reshape %j : ($I) -> tensor<1x1xi32>
         %next = "stablehlo.scatter"(%once, %at, %old) <{scatter_dimension_numbers = #stablehlo.scatter<
             update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
             index_vector_dim = 1>}> ({
           ^bb0(%a: $I, %b: $I):
             %c = stablehlo.add %a, %b : $I
             stablehlo.return %c : $I
         }) : ($V, tensor<1x1xi32>, $W) -> $V)",
  };
  for (const std::string& ending : endings) {
    const std::string source = loop(update + ending, "tensor<5000x30xi32>", "tensor<1x30xi32>");
    const CompiledProgram program = compile(source);
    EXPECT_LT(program.statistics.temporary_bytes, 1024) << describe(program);
    EXPECT_EQ(repeated_launches(program), 0) << describe(program);
    EXPECT_TRUE(is_right(source));
  }
}

// As the gradient of indexing has it.
TEST_P(Work, AddingATensorOfFewUpdatesTouchesOnlyThose) {
  const std::string zeros =
      "%zeros = stablehlo.broadcast_in_dim %zero, dims = [] : ($I) -> $V\n"
      "%one_row = stablehlo.dynamic_update_slice %zeros, %w, %i, %zero : ($V, $W, $I, $I) -> $V\n";
  const std::vector<std::string> endings{
      "%next = stablehlo.add %v, %one_row : $V",
      R"(%at = stablehlo.broadcast_in_dim %j, dims = [] : ($I) -> tensor<2x1xi32>
         %scattered = "stablehlo.scatter"(%zeros, %at, %w) <{scatter_dimension_numbers = #stablehlo.scatter<
             update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
             index_vector_dim = 1>}> ({
           ^bb0(%a: $I, %b: $I):
             %c = stablehlo.add %a, %b : $I
             stablehlo.return %c : $I
         }) : ($V, tensor<2x1xi32>, $W) -> $V
         %both = stablehlo.add %scattered, %one_row : $V
         %next = stablehlo.add %both, %v : $V)",
  };
  for (const std::string& ending : endings) {
    const std::string source = loop(zeros + ending, "tensor<5000x30xi32>", "tensor<2x30xi32>");
    EXPECT_LT(count(source).operations, 1000);
    EXPECT_EQ(repeated_launches(compile(source)), 0);
    EXPECT_TRUE(is_right(source));
  }
}

TEST_P(Work, ASmallSliceOfAPaddedTensorComputesOnlyItself) {
  const std::string source = loop(R"(
    %padded = stablehlo.pad %w, %i, low = [2, 1], high = [1, 1], interior = [0, 0] : ($W, $I) -> tensor<103x6xi32>
    %part = stablehlo.dynamic_slice %padded, %i, %j, sizes = [3, 3] : (tensor<103x6xi32>, $I, $I) -> $V
    %twice = stablehlo.add %v, %v : $V
    %next = stablehlo.add %twice, %part : $V)",
                                  "tensor<3x3xi32>", "tensor<100x4xi32>");
  EXPECT_LT(count(source).temporary_bytes, 103 * 6 * 4);
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, WhatNoTurnChangesIsComputedBeforeTheLoop) {
  const std::string source = loop(R"(
    %doubled = stablehlo.concatenate %w, %w, dim = 0 : ($W, $W) -> tensor<6000x30xi32>
    %row = stablehlo.dynamic_slice %doubled, %j, %zero, sizes = [1, 30] : (tensor<6000x30xi32>, $I, $I) -> $V
    %next = stablehlo.add %v, %row : $V)",
                                  "tensor<1x30xi32>", "tensor<3000x30xi32>");
  EXPECT_EQ(repeated_launches(compile(source)), 0);
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, ADonatedArgumentIsUpdatedWhereItIs) {
  const std::string source = with(R"(
func.func @main(%x: $T {tf.aliasing_output = 0 : i32}, %part: tensor<3xi32>, %at: tensor<i32>) -> $T {
  %y = stablehlo.dynamic_update_slice %x, %part, %at : ($T, tensor<3xi32>, tensor<i32>) -> $T
  return %y : $T
})",
                                  {{"$T", "tensor<10000xi32>"}});
  const CompiledProgram program = compile(source);
  EXPECT_EQ(program.statistics.kernels, 1);
  EXPECT_TRUE(is_right(source));

  const std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(source), 0);
  const Array kept = program.executable.call(views_of(arguments))[0];
  EXPECT_NE(kept.data(), arguments[0].data());
  std::vector<std::optional<Array>> donated{arguments[0]};
  const Array taken = program.executable.call(views_of(arguments), donated)[0];
  EXPECT_EQ(taken.data(), arguments[0].data());
  EXPECT_EQ(std::memcmp(taken.data(), kept.data(), kept.type().byte_size()), 0);
}

std::string window_sum(const std::string& type, const std::string& attributes) {
  return with(R"(
func.func @main(%x: $T) -> $T {
  %zero = stablehlo.constant dense<0> : $I
  %y = "stablehlo.reduce_window"(%x, %zero) <{$A}> ({
    ^bb0(%a: $I, %b: $I):
      %c = stablehlo.add %a, %b : $I
      stablehlo.return %c : $I
  }) : ($T, $I) -> $T
  return %y : $T
})",
              {{"$T", type}, {"$A", attributes}, {"$I", "tensor<i32>"}});
}

std::string cumulative_sum(int length, bool is_reversed) {
  return window_sum(fmt::format("tensor<{}xi32>", length),
                    fmt::format("window_dimensions = array<i64: {}>, padding = dense<[[{}, {}]]> : tensor<1x2xi64>",
                                length, is_reversed ? 0 : length - 1, is_reversed ? length - 1 : 0));
}

TEST_P(Work, ACumulativeSumTakesLinearTime) {
  for (const bool is_reversed : {false, true}) {
    EXPECT_LT(count(cumulative_sum(1000003, is_reversed)).operations, 4e6);
    EXPECT_TRUE(is_right(cumulative_sum(37, is_reversed)));
  }
}

TEST_P(Work, ALongCumulativeSumIsRightAcrossItsBlocks) {
  constexpr int kLength = 700001;  // the blocks' totals are cut into blocks too
  for (const bool is_reversed : {false, true}) {
    const std::string source = cumulative_sum(kLength, is_reversed);
    const std::vector<Array> arguments = random_arguments_for(stablehlo::read_module(source), 0);
    const Array result =
        run_guarded(compile(source).executable, arguments, is_reversed ? GuardSide::kStart : GuardSide::kEnd)[0];
    std::uint32_t sum = 0;
    for (int step = 0; step < kLength; ++step) {
      const int i = is_reversed ? kLength - 1 - step : step;
      sum += static_cast<const std::uint32_t*>(arguments[0].data())[i];
      ASSERT_EQ(static_cast<const std::uint32_t*>(result.data())[i], sum) << i;
    }
  }
}

TEST_P(Work, ALargeWindowIsReducedOneDimensionAtATime) {
  const std::string source =
      window_sum("tensor<40x50xi32>", "window_dimensions = array<i64: 11, 11>, padding = dense<5> : tensor<2x2xi64>");
  EXPECT_LT(count(source).operations, 3 * 11 * 40 * 50);
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, RepeatedOpsAreComputedOnce) {
  const std::string source = with(R"(
func.func @main(%x: $T) -> $T {
  %a = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ($T, $T) -> $T
  %b = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ($T, $T) -> $T
  %c = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : ($T, $T) -> $T
  %d = stablehlo.add %a, %b : $T
  %e = stablehlo.add %d, %c : $T
  return %e : $T
})",
                                  {{"$T", "tensor<20x20xf32>"}});
  EXPECT_EQ(count(source).kernels, 2);
  EXPECT_TRUE(is_right(source));
}

}  // namespace
}  // namespace steppe::test
