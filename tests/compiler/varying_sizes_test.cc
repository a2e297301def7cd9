// Programs with dynamic dimensions: one plan is right for all the sizes that it covers.
#include <gmock/gmock.h>

#include "compiler/dynamic_program.h"
#include "compiler/harness.h"
#include "kernel/host.h"
#include "stablehlo/read.h"
#include "support/dice.h"
#include "support/dynamic_program.h"

namespace steppe::test {
namespace {

using compiler::DynamicProgram;
using testing::HasSubstr;

constexpr ElementType kFloat = ElementType::kFloat32;

class VaryingSizes : public testing::TestWithParam<uint64_t> {};

// With small caches, chains run in slices and axes in several blocks.
TEST_P(VaryingSizes, AgreeWithTheReference) {
  Dice dice(GetParam());
  Trial trial = trial_for_seed(GetParam());
  trial.settings.target.l2_bytes = dice.pick({2 << 10, 8 << 10, 1 << 20});
  const DynamicText text = random_dynamic_program(GetParam());
  DynamicProgram program(stablehlo::read_maybe_dynamic(text.source), trial.settings, "random");
  for (int call = 0; call < 4; ++call) {
    const int64_t batch = call == 1 ? DynamicText::kLargestBatch : dice.between(2, DynamicText::kLargestBatch);
    const int64_t length = call == 1 ? DynamicText::kLargestLength : dice.between(2, DynamicText::kLargestLength);
    ASSERT_TRUE(agrees_with_reference(text.source, trial, program, text.arguments_at(batch, length)));
  }
  const int64_t batch = dice.between(1, 2);
  EXPECT_TRUE(agrees_with_reference(text.source, trial, program, text.arguments_at(batch, dice.between(1, 3))));
}

INSTANTIATE_TEST_SUITE_P(Seeds, VaryingSizes, test_seeds(72));

// A layer over rows of batch times length, and attention over the length.
constexpr std::string_view kBlock = R"(
func.func @main(%x: tensor<?x?x32xf32>, %w: tensor<32x32xf32>) -> tensor<?x?x32xf32> {
  %b0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x?x32xf32>) -> tensor<i32>
  %l0 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<?x?x32xf32>) -> tensor<i32>
  %b = stablehlo.reshape %b0 : (tensor<i32>) -> tensor<1xi32>
  %l = stablehlo.reshape %l0 : (tensor<i32>) -> tensor<1xi32>
  %d = stablehlo.constant dense<32> : tensor<1xi32>
  %n = stablehlo.multiply %b, %l : tensor<1xi32>
  %flat = stablehlo.concatenate %n, %d, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %full = stablehlo.concatenate %b, %l, %d, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<3xi32>
  %rows = stablehlo.dynamic_reshape %x, %flat : (tensor<?x?x32xf32>, tensor<2xi32>) -> tensor<?x32xf32>
  %y = stablehlo.dot_general %rows, %w, contracting_dims = [1] x [0] : (tensor<?x32xf32>, tensor<32x32xf32>) -> tensor<?x32xf32>
  %z = stablehlo.dynamic_reshape %y, %full : (tensor<?x32xf32>, tensor<3xi32>) -> tensor<?x?x32xf32>
  %q = stablehlo.add %z, %x : tensor<?x?x32xf32>
  %s = stablehlo.dot_general %q, %x, batching_dims = [0] x [0], contracting_dims = [2] x [2]
      : (tensor<?x?x32xf32>, tensor<?x?x32xf32>) -> tensor<?x?x?xf32>
  %o = stablehlo.dot_general %s, %x, batching_dims = [0] x [0], contracting_dims = [2] x [1]
      : (tensor<?x?x?xf32>, tensor<?x?x32xf32>) -> tensor<?x?x32xf32>
  return %o : tensor<?x?x32xf32>
})";

DynamicProgram block() {
  kernel::CpuTarget target = kernel::host_target(kernel::host_isa(), 2);
  target.l2_bytes = 1 << 20;
  return {stablehlo::read_maybe_dynamic(kBlock), {.target = target}, "block"};
}

DynamicProgram::Call call_at(DynamicProgram& program, int64_t batch, int64_t length) {
  return program.prepare(std::vector<TensorType>{{kFloat, {batch, length, 32}}, {kFloat, {32, 32}}});
}

TEST(Ranges, OnePlanServesManySizes) {
  DynamicProgram program = block();
  const auto first = call_at(program, 5, 40).plan;
  for (int64_t batch = 2; batch <= 16; ++batch) {
    for (int64_t length = 16; length <= 128; length += 7) EXPECT_EQ(call_at(program, batch, length).plan, first);
  }
  EXPECT_THAT(describe(*first), HasSubstr("n0 from 2 to 1024, priced at 6; n1 from 2 to 1024, priced at 48"));
}

TEST(Ranges, WorkFusesAcrossRowsOfBatchTimesLength) {
  DynamicProgram program = block();
  const auto plan = call_at(program, 5, 40).plan;
  EXPECT_EQ(plan->statistics.kernels, 3);
  EXPECT_THAT(describe(*plan), HasSubstr("=n0*n1"));
}

TEST(Ranges, AreRightAtTheirEdges) {
  DynamicProgram program = block();
  const auto first = call_at(program, 3, 6).plan;
  for (const auto& [batch, length] : {std::pair<int64_t, int64_t>(2, 2), {1024, 2}}) {
    EXPECT_TRUE(agrees_with_reference(kBlock, {}, program, {{kFloat, {batch, length, 32}}, {kFloat, {32, 32}}}));
    EXPECT_EQ(program.last_call()->plan, first);
  }
  for (const auto& [batch, length] : {std::pair<int64_t, int64_t>(1025, 2), {1, 5}, {4, 1}, {0, 3}, {3, 0}}) {
    EXPECT_TRUE(agrees_with_reference(kBlock, {}, program, {{kFloat, {batch, length, 32}}, {kFloat, {32, 32}}}));
    EXPECT_NE(program.last_call()->plan, first);
  }
}

TEST(Ranges, GetABetterPlanOnceItHasPaid) {
  DynamicProgram program = block();
  const auto first = call_at(program, 2, 8).plan;
  EXPECT_EQ(call_at(program, 16, 64).plan, first);
  int calls = 0;
  while (call_at(program, 16, 64).plan == first && calls < 100000) ++calls;
  EXPECT_THAT(calls, testing::AllOf(testing::Gt(10), testing::Lt(100000)));
  EXPECT_EQ(call_at(program, 2, 9).plan, first);
}

TEST(Ranges, NeedMemoryForTheSizesOfTheCall) {
  DynamicProgram program = block();
  const auto bytes_at = [&](int64_t length) {
    const LaunchList list = call_at(program, 2, length).executable.list();
    return list.arena_bytes + (2 * list.scratch_bytes);
  };
  const int64_t scores = int64_t{2} * 2000 * 2000 * 4;
  EXPECT_LT(bytes_at(2000), scores / 2);
  EXPECT_LT(call_at(program, 2, 1500).executable.list().arena_bytes, 2 * 1500 * 32 * 4 + 128);
}

}  // namespace
}  // namespace steppe::test
