// What the GPU planner makes of large programs. Nothing here is compiled or run.
#include <gmock/gmock.h>

#include "compiler/back_end.h"
#include "compiler/convolution_text.h"
#include "compiler/explain/recording.h"
#include "stablehlo/read.h"
#include "support/attention_text.h"
#include "support/gpu_targets.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

using compiler::CompiledProgram;
using testing::HasSubstr;
using testing::Not;

CompiledProgram plan(const std::string& source, std::string_view gpu = "sm_90") {
  return compiler::compile_module(stablehlo::read_module(source), {.gpu = portable_form_of(gpu)});
}

std::string line_of(const CompiledProgram& program, const std::string& label) {
  const std::vector<schedule::ReportLine>& lines = program.kernels.at(0).schedule;
  return std::ranges::find(lines, label, &schedule::ReportLine::label)->text;
}

int64_t blocks_of(const CompiledProgram& program) {
  return std::get<Launch>(program.executable.list().steps[0]).grid[0].count;
}

std::string elementwise(const std::string& type, const std::string& op = "negate") {
  return fmt::format("func.func @main(%x: {0}) -> {0} {{\n  %y = stablehlo.{1} %x : {0}\n  return %y : {0}\n}}", type,
                     op);
}

const ConvolutionText kLayer{
    .batch = 16, .channels = 64, .features = 64, .size = {56, 56}, .taps = {3, 3}, .padding = 1};

TEST(GpuPlanner, UsesTensorCoresWhereTheTargetHasThemForTheType) {
  EXPECT_THAT(line_of(plan(kLayer.program("bf16")), "schedule"), HasSubstr("tensor cores"));
  EXPECT_THAT(line_of(plan(kLayer.program("f16"), "sm_75"), "schedule"), HasSubstr("tensor cores"));
  EXPECT_THAT(line_of(plan(kLayer.program("bf16"), "sm_75"), "schedule"), Not(HasSubstr("tensor cores")));
  EXPECT_THAT(line_of(plan(kLayer.program("f32")), "schedule"), HasSubstr("in shared memory"));
}

TEST(GpuPlanner, SplitsALongSumWithFewResultsOverAllCores) {
  const ConvolutionText gradient{.batch = 8, .channels = 32, .features = 8, .size = {130, 130}, .taps = {128, 128}};
  const CompiledProgram program = plan(gradient.program());
  EXPECT_THAT(line_of(program, "blocks"), HasSubstr("split"));
  EXPECT_GE(blocks_of(program), 132);
}

TEST(GpuPlanner, MakesNoConvolutionAPlainLoopForEachOutput) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const CompiledProgram program = plan(random_float_convolution(seed));
    if (program.kernels.empty() || !program.kernels[0].traits.is_product) continue;
    std::string schedule;
    for (const schedule::ReportLine& line : program.kernels[0].schedule)
      schedule += line.label == "blocks" ? "" : line.text;
    EXPECT_THAT(schedule, testing::ContainsRegex("register tile|shared memory|share each sum")) << seed;
  }
}

TEST(GpuPlanner, MovesWholeVectorsWithNarrowIndicesWhereTheyFit) {
  const CompiledProgram small = plan(elementwise("tensor<4096x4096xf32>"));
  EXPECT_EQ(line_of(small, "indices"), "32-bit");
  EXPECT_THAT(small.sources[0], HasSubstr("const float4"));
  EXPECT_EQ(line_of(plan(elementwise("tensor<65536x65536xf32>")), "indices"), "64-bit");
}

TEST(GpuPlanner, WritesCodeWhoseLengthIgnoresExtents) {
  ConvolutionText many = kLayer;
  many.groups = 1000;
  many.batch = 1;
  EXPECT_LT(plan(many.program()).statistics.instructions, 2 * plan(kLayer.program()).statistics.instructions);
}

TEST(GpuPlanner, RefusesFloat64WhereTheTargetLacksIt) {
  EXPECT_THAT([] { plan(elementwise("tensor<8xf64>"), "intel-dg2"); },
              testing::ThrowsMessage<InputError>(HasSubstr("2:8: negate needs float64, which Intel Arc A770 lacks")));
}

TEST(GpuPlanner, GivesNoKernelMoreBuffersThanOpenClPromises) {
  std::string parameters = "%x0: tensor<99xf32>";
  std::string body = "  %s0 = stablehlo.negate %x0 : tensor<99xf32>\n";
  for (int i = 1; i < 200; ++i) {
    parameters += fmt::format(", %x{}: tensor<99xf32>", i);
    body += fmt::format("  %s{0} = stablehlo.add %s{1}, %x{0} : tensor<99xf32>\n", i, i - 1);
  }
  const CompiledProgram program =
      plan("func.func @main(" + parameters + ") -> tensor<99xf32> {\n" + body + "  return %s199 : tensor<99xf32>\n}");
  EXPECT_LE(program.kernels.size(), 8);
  for (const Step& step : program.executable.list().steps)
    EXPECT_LE(std::get<Launch>(step).stages[0].buffers.size(), 64);
}

TEST(GpuPlanner, UpdatesManyTensorsInFewLaunchesWithBlocksForEach) {
  std::vector<std::string> arguments, types, results;
  std::string body;
  for (int i = 0; i < 100; ++i) {
    types.push_back(fmt::format("tensor<{}xf32>", 3000 + (100 * i)));
    arguments.push_back(fmt::format("%x{}: {}", i, types.back()));
    results.push_back(fmt::format("%y{}", i));
    body += fmt::format("  %y{0} = stablehlo.negate %x{0} : {1}\n", i, types.back());
  }
  const CompiledProgram program =
      plan(fmt::format("func.func @main({0}) -> ({1}) {{\n{2}  return {3} : {1}\n}}", fmt::join(arguments, ", "),
                       fmt::join(types, ", "), body, fmt::join(results, ", ")));
  // OpenCL gives a kernel few buffers.
  EXPECT_EQ(program.executable.list().steps.size(), 5);
  EXPECT_GE(blocks_of(program), 132);
}

TEST(GpuPlanner, TakesAShortAttentionInOneLaunch) {
  for (const char* gpu : {"sm_90", "intel-dg2"}) {
    const CompiledProgram program = plan(text_of(Attention{.batch = 96, .rows = 49, .columns = 49, .depth = 32}), gpu);
    EXPECT_EQ(program.executable.list().steps.size(), 1) << describe(program);
  }
}

// The program's last op sums the queries, and takes the other launch.
TEST(GpuPlanner, TakesALongAttentionInOneLaunch) {
  using Mask = Attention::Mask;
  for (Attention attention : {Attention{},
                              {.use = Attention::Use::kRoundedMean},
                              {.mask = Mask::kCausal},
                              {.mask = Mask::kBand, .reach = 100, .adds_mask = true},
                              {.mask = Mask::kLengths, .use = Attention::Use::kLogTotal},
                              {.mask = Mask::kCausal, .zeroes_masked = true}}) {
    attention.batch = 24;
    attention.rows = attention.columns = 2001;
    attention.depth = 32;
    for (const char* gpu : {"sm_90", "intel-dg2"}) {
      const CompiledProgram program = plan(text_of(attention), gpu);
      EXPECT_EQ(program.executable.list().steps.size(), 2) << describe(program);
      EXPECT_EQ(program.statistics.temporary_bytes, 0) << describe(program);
    }
  }
}

TEST(GpuPlanner, SpendsNoLaunchOnTheCountersOfSplitProducts) {
  const std::string source =
      R"(func.func @main(%a: tensor<256x1024xf32>, %b: tensor<1024x1024xf32>) -> tensor<256x1024xf32> {
  %x = stablehlo.dot %a, %b : (tensor<256x1024xf32>, tensor<1024x1024xf32>) -> tensor<256x1024xf32>
  %y = stablehlo.dot %x, %b : (tensor<256x1024xf32>, tensor<1024x1024xf32>) -> tensor<256x1024xf32>
  return %y : tensor<256x1024xf32>
})";
  const auto launches = [](const std::string& text) {
    kernel::GpuTarget gpu = portable_form_of("sm_90");
    gpu.orders_blocks = true;
    const CompiledProgram program = compiler::compile_module(stablehlo::read_module(text), {.gpu = gpu});
    EXPECT_THAT(program.kernels.back().schedule.at(1).text, HasSubstr("the last block adds"));
    return program.executable.list().steps.size();
  };
  // Nothing has cleared them for the first product, so a second launch adds its parts.
  EXPECT_EQ(launches(source), 3);
  std::string after_a_sine = source;
  after_a_sine.replace(after_a_sine.find("  %x = stablehlo.dot %a"), 23,
                       "  %s = stablehlo.sine %a : tensor<256x1024xf32>\n  %x = stablehlo.dot %s");
  EXPECT_EQ(launches(after_a_sine), 3);
}

TEST(GpuPlanner, TimesASplitProductInTheOneLaunchThatItIsPricedAs) {
  const stablehlo::Module module = stablehlo::read_module(
      R"(func.func @main(%a: tensor<256x1024xf32>, %b: tensor<1024x1024xf32>) -> tensor<256x1024xf32> {
  %x = stablehlo.dot %a, %b : (tensor<256x1024xf32>, tensor<1024x1024xf32>) -> tensor<256x1024xf32>
  return %x : tensor<256x1024xf32>
})");
  compiler::Settings settings{.gpu = portable_form_of("sm_90")};
  settings.gpu->orders_blocks = true;
  const std::unique_ptr<compiler::BackEnd> back_end = compiler::back_end_for(settings);
  const schedule::Schedule alone =
      back_end->tunables(compiler::optimized_graph(module, settings, *back_end)).at(0)->build("0");
  EXPECT_THAT(alone.kernels.at(0).schedule.at(1).text, HasSubstr("the last block adds"));
  EXPECT_EQ(alone.list.steps.size(), 1);
  EXPECT_THAT(*alone.list.constants.at(0), testing::Each(std::byte{0}));
}

TEST(GpuPlanner, StoresNoScoresOfALongAttention) {
  constexpr int64_t kLength = 8192;
  const Attention attention{
      .batch = 8, .rows = kLength, .columns = kLength, .depth = 64, .mask = Attention::Mask::kCausal};
  for (const char* gpu : {"sm_90", "intel-dg2"})
    EXPECT_LT(plan(text_of(attention), gpu).statistics.temporary_bytes, kLength * kLength);
}

TEST(GpuPlanner, LeavesTheHostNoSortOrIndexing) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    for (const auto generate : {random_sorting_program, random_indexed_program, random_control_program})
      EXPECT_THAT(plan(generate(seed)).executable.list().routines, testing::IsEmpty()) << generate(seed);
  }
}

}  // namespace
}  // namespace steppe::test
