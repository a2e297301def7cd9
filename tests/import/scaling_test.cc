// The work of importing, counted in the bytes that it allocates. The linker sends operator new through here.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "import/import.h"
#include "stablehlo/read.h"

namespace {

size_t allocated_bytes = 0;

}  // namespace

void* real_new(size_t bytes) asm("__real__Znwm");
void* counted_new(size_t bytes) asm("__wrap__Znwm");

void* counted_new(size_t bytes) {
  allocated_bytes += bytes;
  return real_new(bytes);
}

namespace steppe::import {
namespace {

// `step` makes %x{1} from %x{0}.
double bytes_for_each(std::string_view step, int count) {
  std::string text = "func.func @main(%x0: tensor<4x4xf32>) -> tensor<4x4xf32> {\n";
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(step), i, i + 1) + "\n";
  const stablehlo::Module module =
      stablehlo::read_module(text + fmt::format("return %x{} : tensor<4x4xf32> }}", count));
  allocated_bytes = 0;
  import_module(module, {});
  return static_cast<double>(allocated_bytes) / count;
}

TEST(Import, ARoutineCostsTheSameHoweverManyThereAre) {
  for (const std::string_view step :
       {R"(%x{1} = "stablehlo.sort"(%x{0}) ({{ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
             %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
             stablehlo.return %less : tensor<i1>
           }}) {{dimension = 1 : i64}} : (tensor<4x4xf32>) -> tensor<4x4xf32>)",
        "%x{1}, %i{1} = chlo.top_k(%x{0}, k = 4) : tensor<4x4xf32> -> (tensor<4x4xf32>, tensor<4x4xi32>)",
        R"(%a{1}, %s{1}, %x{1}, %v{1}, %info{1} = stablehlo.custom_call @lapack_sgesdd_ffi(%x{0})
             {{mhlo.backend_config = {{mode = 83 : ui8}}}}
             : (tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4x4xf32>, tensor<4x4xf32>, tensor<i32>))"}) {
    // Counts a power of two apart find the vectors that double equally full.
    EXPECT_LT(bytes_for_each(step, 8000), 1.02 * bytes_for_each(step, 500)) << step;
  }
}

}  // namespace
}  // namespace steppe::import
