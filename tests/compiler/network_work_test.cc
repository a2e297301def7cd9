// The work of whole networks.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "compiler/work.h"
#include "support/network_text.h"

namespace steppe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Value = NetworkText::Value;

Value normalize(NetworkText& net, const Value& x) {
  return net.relu(net.apply_by_channel("add", net.apply_by_channel("multiply", x)));
}

CompiledProgram compile_with(const std::string& source, const compiler::Settings& settings) {
  return compiler::compile_module(stablehlo::read_module(source), settings);
}

TEST_P(Work, NothingComesBetweenTheConvolutionsOfAResidualBlock) {
  NetworkText net("f32");
  const Value x = normalize(net, net.convolve(net.input({2, 3, 7, 7}), 64, 3));
  const Value inner = normalize(net, net.convolve(normalize(net, net.convolve(x, 32)), 32, 3));
  const Value y = net.relu(net.apply("add", net.convolve(inner, 64), x));
  const CompiledProgram program = compile_with(net.finish({y}), {.target = GetParam(), .free_results = {0}});
  EXPECT_EQ(program.statistics.kernels, 4);
  EXPECT_THAT(program.result_orders.at(0), ElementsAre(0, 2, 3, 1));
  EXPECT_THAT(describe(program), HasSubstr("[2, 32, 7, 7]"));
}

TEST_P(Work, AGrowingConcatenationIsOneBufferWithOneStatisticForEachChannel) {
  constexpr int64_t kLayers = 12;
  constexpr int64_t kPieceElements = int64_t{2} * 16 * 20 * 20;
  NetworkText net("f32");
  std::vector<Value> pieces{net.convolve(net.input({2, 3, 20, 20}), 16)};
  for (int64_t layer = 0; layer < kLayers; ++layer) {
    const Value x = layer == 0 ? pieces[0] : net.join(pieces);
    const Value centered = net.apply("subtract", x, net.spread(net.channel_sums(x), x));
    pieces.push_back(net.convolve(net.convolve(centered, 16), 16, 3));
  }
  const CompiledProgram program =
      compile_with(net.finish({net.convolve(net.join(pieces), 16)}), {.target = GetParam()});
  double other_bytes = 0;
  for (const schedule::KernelReport& kernel : program.kernels)
    other_bytes += kernel.traits.is_product ? 0 : kernel.bytes;
  EXPECT_LT(other_bytes, (kLayers + 5) * kPieceElements * 4) << describe(program);
  EXPECT_LT(program.executable.list().arena_bytes, (kLayers + 4) * kPieceElements * 4);
}

TEST_P(Work, TheGradientsOfAGrowingConcatenationAddInPlace) {
  constexpr int64_t kLayers = 12;
  NetworkText net("f32");
  const Value all = net.convolve(net.input({2, 3, 20, 20}), 16 * kLayers);
  std::vector<Value> pieces;
  pieces.reserve(kLayers);
  for (int64_t i = 0; i < kLayers; ++i) pieces.push_back(net.channels(all, 16 * i, 16));
  for (int64_t left = kLayers - 1; left > 1; --left) {
    const Value term = net.convolve(pieces[left], 16 * left);
    for (int64_t i = 0; i < left; ++i) pieces[i] = net.apply("add", pieces[i], net.channels(term, 16 * i, 16));
  }
  const CompiledProgram program = compile(net.finish({pieces[0], pieces[1]}));
  EXPECT_LE(program.executable.list().arena_bytes, 2 * 2 * 16 * kLayers * 20 * 20 * 4);
}

TEST_P(Work, SumsOverTheSameTensorShareAPass) {
  NetworkText net("f32");
  const Value x = net.input({4, 16, 20, 20});
  const std::string source = net.finish({net.channel_sums(x), net.channel_sums(net.apply("multiply", x, x))});
  EXPECT_EQ(count(source).kernels, 1);
  EXPECT_TRUE(is_right(source));
}

TEST_P(Work, FrozenWeightsArePackedBeforeTheFirstCall) {
  NetworkText net("f32");
  const Value x = normalize(net, net.convolve(net.input({2, 16, 6, 6}), 128, 3));
  const std::string source = net.finish({net.channel_sums(normalize(net, net.convolve(x, 64)))});
  const compiler::Settings settings{.target = GetParam(), .frozen_arguments = net.parameters()};
  const CompiledProgram program = compile_with(source, settings);
  const LaunchList& list = program.executable.list();
  EXPECT_EQ(list.kept_bytes, ((128 * 16 * 9) + (64 * 128)) * 4);
  for (const Step& step : std::span(list.steps).subspan(list.setup_steps)) {
    for (const Stage& stage : std::get<Launch>(step).stages) {
      for (const BufferRef& buffer : stage.buffers) {
        // Scales and shifts are read where they lie.
        const bool is_weight = buffer.kind == BufferRef::Kind::kArgument && buffer.position > 0 &&
                               list.arguments[buffer.position].shape.size() > 1;
        EXPECT_FALSE(is_weight) << describe(program);
      }
    }
  }
  EXPECT_TRUE(agrees_with_reference(source, {.settings = settings}));
}

TEST_P(Work, ManyFrozenColumnsThatNoPanelDividesArePadded) {
  NetworkText net("f32");
  const Value y = normalize(net, net.convolve(net.input({2, 24, 2, 2}), 1001));
  const std::string source = net.finish({net.channel_sums(y)});
  const compiler::Settings settings{.target = GetParam(), .frozen_arguments = net.parameters()};
  const int64_t kept = compile_with(source, settings).executable.list().kept_bytes;
  EXPECT_GE(kept, 24 * 1008 * 4);
  EXPECT_LE(kept, 24 * 1024 * 4);
  EXPECT_TRUE(agrees_with_reference(source, {.settings = settings}));
}

TEST_P(Work, AFrozenFilterIsTransformedOnce) {
  NetworkText net("f32");
  const std::string source = net.finish({net.convolve(net.input({2, 32, 16, 16}), 32, 3)});
  const CompiledProgram program = compiler::compile_module(
      stablehlo::read_module(source),
      {.target = GetParam(), .may_transform = true, .forced_algorithm = 0, .frozen_arguments = {1}});
  EXPECT_GE(program.executable.list().kept_bytes, 36 * 32 * 32 * 4);
  EXPECT_LT(program.executable.list().kept_bytes, 40 * 32 * 32 * 4);
}

std::string attention(int heads, int length, int depth) {
  return with(R"(
func.func @main(%q: $T, %k: $T, %v: $T) -> $T {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2] : ($T, $T) -> $S
  %top = stablehlo.reduce(%s init: %zero) applies stablehlo.maximum across dimensions = [2] : ($S, tensor<f32>) -> $R
  %tops = stablehlo.broadcast_in_dim %top, dims = [0, 1] : ($R) -> $S
  %below = stablehlo.subtract %s, %tops : $S
  %exp = stablehlo.exponential %below : $S
  %sum = stablehlo.reduce(%exp init: %zero) applies stablehlo.add across dimensions = [2] : ($S, tensor<f32>) -> $R
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1] : ($R) -> $S
  %p = stablehlo.divide %exp, %sums : $S
  %y = stablehlo.dot_general %p, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1] : ($S, $T) -> $T
  return %y : $T
})",
              {{"$T", fmt::format("tensor<{}x{}x{}xf32>", heads, length, depth)},
               {"$S", fmt::format("tensor<{0}x{1}x{1}xf32>", heads, length)},
               {"$R", fmt::format("tensor<{}x{}xf32>", heads, length)}});
}

TEST_P(Work, AttentionNeverStoresAllItsScores) {
  for (const auto& [heads, length] : {std::pair(96, 197), {12, 1024}, {1, 8192}, {2, 2053}, {1, 4099}}) {
    const CompiledProgram program = compile(attention(heads, length, 64));
    // One launch makes and uses them. Any others prepare or finish its sums.
    const auto has_stages = [](const Step& step) { return std::get<Launch>(step).stages.size() > 4; };
    EXPECT_EQ(std::ranges::count_if(program.executable.list().steps, has_stages), 1) << describe(program);
    EXPECT_LT(program.statistics.temporary_bytes, int64_t{heads} * length * length * 4 / 4);
  }

  Trial trial{.settings = {.target = GetParam()}};
  trial.settings.target.l2_bytes = 32 << 10;
  for (const auto& [heads, length] : {std::pair(12, 37), {3, 128}, {2, 131}, {1, 263}})
    EXPECT_TRUE(agrees_with_reference(attention(heads, length, 8), trial));
}

}  // namespace
}  // namespace steppe::test
