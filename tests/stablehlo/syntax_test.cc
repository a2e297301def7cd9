#include <gmock/gmock.h>

#include "stablehlo/module_limits.h"
#include "stablehlo/print_module.h"
#include "stablehlo/programs.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Function i calls function i + 1 `calls` times.
std::string call_chain(int length, int calls, bool callers_first) {
  std::string text = "func.func private @end() { return }\n";
  for (int step = 0; step < length; ++step) {
    const int i = callers_first ? step : length - 1 - step;
    const std::string callee = i + 1 == length ? "end" : fmt::format("f{}", i + 1);
    text += fmt::format("func.func {} @f{}() {{ {} return }}\n", i == 0 ? "public" : "private", i,
                        repeated(fmt::format("call @{}() : () -> () ", callee), calls));
  }
  return text;
}

TEST(Syntax, PrettyAndGenericFormsAgree) {
  EXPECT_EQ(print(read_module(kPrettyProgram)), print(read_module(kGenericProgram)));
}

TEST(Syntax, ReadsConvolutionAttributes) {
  const Op op = read_module(kPrettyProgram).main().body.ops[0];
  EXPECT_EQ(op.name, "convolution");
  EXPECT_EQ(std::pair(op.location.line, op.location.column), std::pair(6, 10));
  EXPECT_THAT(op.location.origin, ::testing::Pointee(std::string("model.py:4")));
  EXPECT_THAT(op.integers("window_strides"), ElementsAre(2));
  EXPECT_THAT(op.integers("padding"), ElementsAre(-1, 3));
  EXPECT_THAT(op.integers("lhs_dilation"), ElementsAre(2));
  EXPECT_THAT(op.integers("rhs_dilation"), ElementsAre(3));
  EXPECT_THAT(op.integers("window_reversal"), ElementsAre(1));
  EXPECT_EQ(op.integer("kernel_output_feature_dimension"), 0);
  EXPECT_EQ(op.integer("output_feature_dimension"), 2);
  EXPECT_THAT(op.integers("output_spatial_dimensions"), ElementsAre(1));
  EXPECT_EQ(op.integer("feature_group_count"), 2);
  EXPECT_THROW(op.integer("padding"), SourceError);
  EXPECT_THROW(op.text("callee"), SourceError);
}

TEST(Syntax, RawDimensionNumbersEqualLabels) {
  const auto convolution = [](std::string_view numbers) {
    return print(read_module(
        with_arguments("%x: tensor<2x2x2x2xf32>",
                       fmt::format(R"("stablehlo.convolution"(%x, %x) {{dimension_numbers = #stablehlo.conv<{}>}})"
                                   " : (tensor<2x2x2x2xf32>, tensor<2x2x2x2xf32>) -> tensor<2x1x1x2xf32>",
                                   numbers))));
  };
  EXPECT_EQ(convolution("[1, b, 0, f]x[i, 0, o, 1]->[f, 1, 0, b]"),
            convolution("raw input_batch_dimension = 1, input_feature_dimension = 3, input_spatial_dimensions = [2, 0],"
                        "kernel_input_feature_dimension = 0, kernel_output_feature_dimension = 2,"
                        "kernel_spatial_dimensions = [1, 3], output_batch_dimension = 3, output_feature_dimension = 0,"
                        "output_spatial_dimensions = [2, 1]"));
}

TEST(Syntax, ReducersSeeEnclosingValuesAndCallsResolve) {
  const Module module = read_module(kPrettyProgram);
  const Function& argmax = module.callee(module.main().body.ops.back());
  EXPECT_EQ(argmax.name, "<argmax>");
  const Op& reduce = argmax.body.ops.back();
  const Region& reducer = reduce.regions[0];
  EXPECT_THAT(reducer.ops[1].operands,
              ElementsAre(argmax.body.arguments[1], reducer.arguments[0], reducer.arguments[2]));
  EXPECT_THAT(argmax.body.results, ElementsAre(reduce.results[1]));
}

TEST(Syntax, FindsTheEntry) {
  const auto entry = [](std::string_view source) { return read_module(source).main().name; };
  EXPECT_EQ(entry("func.func @f() { return } func.func @\"main\"() { return }"), "main");
  EXPECT_EQ(entry("module { module @m { func.func private @f() { return } func.func @g() { return } } }"), "g");
  EXPECT_EQ(entry("\xEF\xBB\xBF#map = affine_map<(d) -> (d)>\r\nfunc.func @f() { return }\r\n{-# a: {} #-}"), "f");
}

TEST(Syntax, ModuleErrors) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "1:1: got 0 public functions and no @main"},
      {"func.func @f() { return } func.func @g() { return }", "1:1: got 2 public functions and no @main"},
      {"HloModule jit_f, entry_computation_layout={()->()}", "1:1: got classic HLO text, expected StableHLO: export"},
      {"\xC3\xA9", "1:1: expected a StableHLO module or func.func, got '\\xC3'"},
      {"\xFF", "1:1: the text is not valid UTF-8 at '\\xFF'"},
      {"module {\n", "2:1: expected '}' to end the module, got the end of the text"},
      {"module attributes {a = [1}", "1:26: expected ']' in the brackets opened at 1:19, got '}'"},
      {"module @\"a\n\"", "1:9: the string does not end"},
      {"func.func private @f()\nfunc.func @main() { return }", "2:1: expected the function's body"},
      {"func.func @f() { }", "1:18: expected an op or a return, got '}'"},
      {"func.func @f() { return }\nfunc.func @f() { return }", "2:1: function @f is already defined at 1:1"},
      {"func.func @f() -> tensor<f32> { return }", "1:33: got 0 results, expected 1 as @f declares"},
      {"func.func @f(%a: tensor<i8>) -> tensor<f32> {\nreturn %a : tensor<i8> }",
       "2:1: result 0 has type tensor<i8>, expected tensor<f32> as @f declares"},
      {"func.func @f() {\ncall @g() : () -> () return }", "2:1: function @g is not defined"},
      {"func.func @f() { call @g() : () -> () return }\nfunc.func private @g() { call @f() : () -> () return }",
       "2:26: unsupported recursive call of @f"},
      {R"("func.func"() <{sym_name = "f"}> ({ return }) : () -> ())", "1:1: func.func: attribute function_type is"},
  };
  for (const auto& [source, error] : cases) EXPECT_THAT(error_of(source), StartsWith(std::string(error)));
}

TEST(Syntax, OpErrors) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"%0 = stablehlo.infeed(%i = %a) : !strange", "2:6: unsupported op stablehlo.infeed"},
      {R"(%0:2 = "stablehlo.recv"(%a) <{)", "2:8: unsupported op stablehlo.recv"},
      {"%0 = mhlo.fusion %a, %a : tensor<f32>", "2:6: unsupported op mhlo.fusion"},
      {"%0 = stablehlo.chlo.erf %a : tensor<f32>", "2:6: unsupported op stablehlo.chlo.erf"},
      {"%0 = stablehlo.abs %0 : tensor<f32>", "2:20: value %0 is not defined"},
      {"%a = stablehlo.abs %a : tensor<f32>", "2:1: value %a is already defined at 1:17"},
      {"%0 = stablehlo.abs %a#1 : tensor<f32>", "2:20: %a has no result #1"},
      {"%0:2 = stablehlo.abs %a : tensor<f32>", "2:1: got names for 2 results, expected 1"},
      {"%0 = stablehlo.abs %a : tensor<f64>", "2:20: %a has type tensor<f32>, expected tensor<f64>"},
      {"%0 = stablehlo.add %a, %a : (tensor<f32>) -> tensor<f32>",
       "2:29: got 1 operand type, expected one for each of 2"},
      {"%0 = stablehlo.abs %a tensor<f32>", "2:23: expected ':', got 'tensor'"},
      {"stablehlo.reverse %a, axes = []", "2:23: stablehlo.reverse: unknown attribute 'axes', expected dims"},
      {"stablehlo.reverse %a {dimension = []}", "2:23: stablehlo.reverse: unknown attribute 'dimension', expected"},
      {"stablehlo.reverse %a, dims = [], dims = []", "2:1: stablehlo.reverse: attribute dimensions is given twice"},
      {"stablehlo.reverse %a, dims = [1.5]", "2:31: expected an integer, got '1.5'"},
      {"stablehlo.iota dim = 99999999999999999999", "2:22: expected an integer that fits 64 bits"},
      {"stablehlo.convolution(%a, %a) dim_numbers = [b, 1, f]", "2:45: wrong labels for the input's axes"},
      {"stablehlo.convolution(%a, %a) dim_numbers = [b, f]x[b, f]", "2:53: expected i, o or a number, got 'b'"},
      {"stablehlo.reverse %a, dims = dense<0> : tensor<99999999999xi64>", "2:30: expected one element of i64 for each"},
      {"stablehlo.reduce(%a init: %a) across dimensions = [] : (tensor<f32>, tensor<f32>) -> tensor<f32> "
       "reducer(%x: tensor<f32>, %y: tensor<f32>) { stablehlo.return %x : tensor<f32> }\nstablehlo.abs %x",
       "3:15: value %x is not defined"},
  };
  for (const auto& [ops, error] : cases) {
    EXPECT_THAT(error_of(with_arguments("%a: tensor<f32>", ops)), StartsWith(std::string(error)));
  }
}

TEST(Syntax, TypeErrors) {
  const std::pair<std::string, std::string> cases[] = {
      {"tensor<2x?xf32>", "its arguments have dynamic sizes"},
      {"tensor<*xf32>", "1:28: unsupported tensor of unknown rank"},
      {"tensor<2xcomplex<f16>>", "1:30: unsupported element type complex<f16>"},
      {"tensor<tf32>", "unsupported element type tf32"},
      {"tensor<0xi3>", "unsupported element type i3"},
      {"tensor<!quant.uniform<i8:f32, 1.0>>", "unsupported element type !quant.uniform"},
      {"tensor<2xf32, #sparse>", "unsupported tensor encoding"},
      {repeated("tuple<", 20000), "tuples nest too deeply"},
      {"!stablehlo.future", "unsupported type !stablehlo.future"},
      {"tensor<-1xf32>", "expected a size or an element type, got '-1xf32'"},
      {"tensor<4294967296x4294967296xi8>", "is too large"},
      {"tensor<0x4294967296x4294967296xi8>", "is too large"},
      {"tensor<" + repeated("1x", kMaxRank + 1) + "f32>", "too many axes, expected at most 32"},
      {"tensor<" + repeated("z", 1000) + ">", repeated("z", 48) + "..., expected"},
  };
  for (const auto& [type, error] : cases) EXPECT_THAT(error_of(with_arguments("%a: " + type, "")), HasSubstr(error));
  EXPECT_EQ(error_of(with_arguments("%a: tensor<" + repeated("1x", kMaxRank) + "f32>", "")), "");
}

TEST(Syntax, LimitsNesting) {
  constexpr int kDeep = 20000;
  EXPECT_THAT(error_of(repeated("module {", kDeep)), HasSubstr("modules nest too deeply"));
  EXPECT_THAT(error_of(with_arguments("", repeated(R"("stablehlo.reduce"() ({)", kDeep))),
              HasSubstr("regions nest too deeply"));
  const std::string brackets = repeated("[", kDeep) + repeated("]", kDeep);
  EXPECT_EQ(error_of("module attributes {a = " + brackets + "} { func.func @f() { return } }"), "");
  EXPECT_THAT(error_of(with_arguments("", "stablehlo.constant dense<" + brackets + "> : tensor<1xf32>")),
              HasSubstr("expected a number, got '['"));
}

TEST(Syntax, LimitsCalls) {
  for (const bool callers_first : {true, false}) {
    EXPECT_EQ(error_of(call_chain(kMaxCallDepth, 1, callers_first)), "");
    EXPECT_THAT(error_of(call_chain(kMaxCallDepth + 1, 1, callers_first)), HasSubstr("nest too deeply"));
    EXPECT_EQ(error_of(call_chain(16, 2, callers_first)), "");
    EXPECT_THAT(error_of(call_chain(100, 2, callers_first)), HasSubstr("too large with its calls inlined"));
  }
}

}  // namespace
}  // namespace steppe::stablehlo
