// What the text says beside its ops: tuples, origins, donations and the attributes of calls.
#include <gmock/gmock.h>

#include "stablehlo/programs.h"

namespace steppe::stablehlo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::string origin_of(std::string_view clause, std::string_view aliases = "") {
  const Module module =
      read_module(with_arguments("%a: tensor<f32>", fmt::format("stablehlo.abs %a : tensor<f32> loc({})", clause)) +
                  std::string(aliases));
  const auto& origin = module.main().body.ops[0].location.origin;
  return origin == nullptr ? "none" : *origin;
}

TEST(Origins, NameTheInnermostFrameOfTheUser) {
  constexpr std::string_view kAliases = R"mlir(
#file = loc("/home/ada/train.py":12:3 to :9)
#loss = loc("main.<locals>.loss"(#file))
#layer = loc("dense"("/env/site-packages/nn/linear.py":70:1))
#step = loc("step"("train.py":30:1))
#chain = loc(callsite(#loss at #step)))mlir";
  EXPECT_EQ(origin_of("\"jit(f)/abs\"(#chain)", kAliases), "train.py:12 (loss)");
  EXPECT_EQ(origin_of("callsite(#layer at #chain)", kAliases), "train.py:12 (loss)");
  EXPECT_EQ(origin_of("callsite(#layer at unknown)", kAliases), "linear.py:70 (dense)");
  EXPECT_EQ(origin_of("fused<\"x\">[#step, #loss]", kAliases), "train.py:30 (step)");
  EXPECT_EQ(origin_of("#file", kAliases), "train.py:12");
  for (const char* clause : {"unknown", "\"x\"", "#missing", "callsite()", "\"a\":b"})
    EXPECT_EQ(origin_of(clause), "none");
}

TEST(Origins, ShareTheirText) {
  const Module module =
      read_module(with_arguments("%a: tensor<f32>", repeated("stablehlo.abs %a : tensor<f32> loc(\"a.py\":1:1)\n", 2)));
  const std::vector<Op>& ops = module.main().body.ops;
  ASSERT_NE(ops[0].location.origin, nullptr);
  EXPECT_EQ(ops[0].location.origin, ops[1].location.origin);
}

TEST(Origins, SurviveHostileNesting) {
  constexpr int kDeep = 20000;
  EXPECT_EQ(origin_of("#a", "#a = loc(callsite(#a at #a))"), "none");
  EXPECT_EQ(origin_of(repeated("\"f\"(", kDeep) + "\"a.py\":1:1" + repeated(")", kDeep)), "none");
  std::string doubling;
  for (int i = 0; i < kDeep; ++i) doubling += fmt::format("#a{0} = loc(callsite(#a{1} at #a{1}))\n", i, i + 1);
  EXPECT_EQ(origin_of("#a0", doubling), "none");
}

TEST(Donations, NameAResultOfTheirType) {
  const Module module = read_module(R"mlir(module @jit_f {
    func.func @main(%a: tensor<f32> {tf.aliasing_output = 1 : i32}, %b: tensor<f32> {jax.buffer_donor = false},
                    %c: tensor<i8> {mhlo.sharding = "{}", jax.buffer_donor = true}, %d: tensor<i8> {tf.aliasing_output = 0},
                    %e: tensor<f32> {tf.aliasing_output = 7}) -> (tensor<f32>, tensor<f32>) {
      return %a, %b : tensor<f32>, tensor<f32>
    } })mlir");
  EXPECT_EQ(module.name, "jit_f");
  EXPECT_THAT(module.main().donations,
              ElementsAre(Pair(0, 1), Pair(2, kAnyResult), Pair(3, kAnyResult), Pair(4, kAnyResult)));
  const Module generic =
      read_module(R"mlir("func.func"() <{arg_attrs = [{}, {jax.buffer_donor = true}], sym_name = "main",
      function_type = (tuple<tensor<i8>, tensor<i8>>, tensor<f32>) -> ()}> ({
      ^bb0(%t: tuple<tensor<i8>, tensor<i8>>, %a: tensor<f32>): return }) : () -> ())mlir");
  EXPECT_THAT(generic.main().donations, ElementsAre(Pair(2, kAnyResult)));
}

TEST(Tuples, KeepTheirStructureInErrors) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>>) -> tensor<f32>",
       "expected one tuple with an element 1"},
      {"stablehlo.get_tuple_element %t[0] : (tuple<tensor<f32>>) -> tensor<i8>",
       "expected one result of type tensor<f32>"},
      {"stablehlo.abs %t : (tuple<tensor<f32>>) -> tensor<f32>", "stablehlo.abs: got a tuple, expected tensors"},
      {"stablehlo.tuple %t : tuple<tensor<f32>>", "%t has type tuple<tensor<f32>>, expected tensor<f32>"},
  };
  for (const auto& [op, error] : cases) {
    EXPECT_THAT(error_of(with_arguments("%t: tuple<tensor<f32>>", op)), HasSubstr(std::string(error)));
  }
}

TEST(CustomCalls, KeepTheirConfiguration) {
  const Module module = read_module(with_arguments("%a: tensor<f32>", R"mlir(
      stablehlo.custom_call @first(%a) {backend_config = "a\00\"\FF", has_side_effect = true} : (tensor<f32>) -> tuple<>
      stablehlo.custom_call @second(%a) {called_computations = [@other], mhlo.backend_config = {k = 3 : i64, fast = true,
          recall = 0.5 : f32, list = array<i64: 1, 2>, nested = {k = 4}, call_target_name = "x"}} : (tensor<f32>) -> ()
      stablehlo.custom_call @Sharding(%a) : (tensor<f32>) -> tensor<f32>)mlir") +
                                    "func.func private @other() { return }");
  const std::vector<Op>& ops = module.main().body.ops;
  EXPECT_EQ(ops[0].text("backend_config"), std::string("a\0\"\xFF", 4));
  EXPECT_EQ(ops[0].integer("has_side_effect"), 1);
  EXPECT_EQ(ops[1].text("call_target_name"), "second");
  EXPECT_EQ(ops[1].text("backend_config"), "");
  EXPECT_EQ(ops[1].integer("has_side_effect"), 0);
  EXPECT_EQ(ops[1].integer("k"), 3);
  EXPECT_EQ(ops[1].integer("fast"), 1);
  EXPECT_EQ(std::get<double>(ops[1].attributes.at("recall")), 0.5);
  EXPECT_THAT(ops[1].integers("list"), ElementsAre(1, 2));
  EXPECT_THAT(std::get<std::vector<std::string>>(ops[1].attributes.at("called_computations")), ElementsAre("other"));
  EXPECT_EQ(ops[2].name, "identity");

  const auto calling = [](std::string_view name) {
    return error_of(
        with_arguments("", fmt::format("stablehlo.custom_call @f() {{called_computations = [@{}]}} : () -> ()", name)));
  };
  EXPECT_THAT(calling("absent"), HasSubstr("@absent is not defined"));
  EXPECT_THAT(calling("main"), HasSubstr("recursive call of @main"));
}

TEST(Composites, BecomeTheOpThatTheyName) {
  const Module module =
      read_module(with_arguments("%a: tensor<4xf32>, %z: tensor<complex<f32>>", R"mlir(
      stablehlo.composite "chlo.erf" %a {decomposition = @same} : (tensor<4xf32>) -> tensor<4xf32>
      stablehlo.composite "chlo.top_k" %a {composite_attributes = {k = 2 : i64}, decomposition = @same}
          : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)
      stablehlo.composite "chlo.novel" %a {decomposition = @same} : (tensor<4xf32>) -> tensor<4xf32>)mlir") +
                  "func.func private @same(%a: tensor<4xf32>) -> tensor<4xf32> { return %a : tensor<4xf32> }");
  const std::vector<Op>& ops = module.main().body.ops;
  EXPECT_EQ(ops[0].name, "chlo.erf");
  EXPECT_EQ(ops[1].name, "chlo.top_k");
  EXPECT_EQ(ops[1].integer("k"), 2);
  EXPECT_EQ(ops[2].name, "call");
}

TEST(Devices, SeveralAreRefused) {
  EXPECT_THAT(error_of("module attributes {mhlo.num_replicas = 2 : i32} { func.func @f() { return } }"),
              HasSubstr("1:20: the program is for several devices (2 replicas)"));
  for (const char* groups :
       {"dense<[[0, 1]]> : tensor<1x2xi64>", "dense<0> : tensor<99999999999x1xi64>", "dense<1> : tensor<1x1xi64>"}) {
    const std::string op =
        fmt::format(R"("stablehlo.all_gather"(%a) {{replica_groups = {}}} : (tensor<1xf32>) -> tensor<2xf32>)", groups);
    EXPECT_THAT(error_of(with_arguments("%a: tensor<1xf32>", op)), HasSubstr("replica_groups is for several devices"));
  }
}

}  // namespace
}  // namespace steppe::stablehlo
