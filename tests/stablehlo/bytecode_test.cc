// Reads what JAX wrote (see fixtures/write_fixtures.py), whole and damaged.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <sstream>

#include "stablehlo/print_module.h"
#include "stablehlo/programs.h"

namespace steppe::stablehlo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;

constexpr std::array kFixtures = {"tensors.mlirbc", "tensors_1.0.0.mlirbc", "donating.mlirbc", "sharded.mlirbc",
                                  "tuples.mlirbc"};

std::string fixture(std::string_view name) {
  const std::ifstream file(fmt::format("{}/{}", STEPPE_FIXTURES, name), std::ios::binary);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  EXPECT_FALSE(bytes.view().empty()) << name;
  return bytes.str();
}

std::string replaced(std::string bytes, std::string_view from, std::string_view to) {
  return bytes.replace(bytes.find(from), from.size(), to);
}

std::string origin_of(const Module& module, std::string_view name) {
  const auto op = std::ranges::find(module.main().body.ops, name, &Op::name);
  return op != module.main().body.ops.end() && op->location.origin ? *op->location.origin : "none";
}

// Any other exception than InputError fails the test.
std::string clean_error_of(std::string_view source) {
  // With nothing after the bytes, a sanitizer sees a read past their end.
  const std::vector<char> exact(source.begin(), source.end());
  std::string error = error_of({exact.data(), exact.size()});
  EXPECT_TRUE(error.empty() || error.starts_with("byte ") || error.starts_with("op ")) << error;
  EXPECT_TRUE(std::ranges::all_of(error, [](char c) { return c >= ' ' && c <= '~'; })) << error;
  EXPECT_LT(error.size(), 1000) << error;
  return error;
}

TEST(Bytecode, OldAndNewVersionsAgreeWithText) {
  const std::string expected = print(read_module(fixture("tensors.mlir")));
  EXPECT_EQ(print(read_module(fixture("tensors.mlirbc"))), expected);
  EXPECT_EQ(print(read_module(fixture("tensors_1.0.0.mlirbc"))), expected);
}

TEST(Bytecode, OriginIsTheInnermostFrame) {
  const Module module = read_module(fixture("tensors.mlirbc"));
  EXPECT_EQ(origin_of(module, "convolution"), "write_fixtures.py:19 (layer)");
  EXPECT_EQ(origin_of(module, "tanh"), "write_fixtures.py:20 (layer)");
  EXPECT_EQ(origin_of(module, "reduce_window"), "write_fixtures.py:25 (tensors)");
}

TEST(Bytecode, ErrorsNameTheOrigin) {
  // The op becomes one that takes two operands.
  const std::string error = error_of(replaced(fixture("sharded.mlirbc"), "abs_v1", "add_v1"));
  EXPECT_THAT(error, StartsWith("op "));
  EXPECT_THAT(error, HasSubstr(", traced at write_fixtures.py:40 (sharded): stablehlo.add: got 1 operand, expected 2"));
}

TEST(Bytecode, ModuleName) { EXPECT_EQ(read_module(fixture("tensors.mlirbc")).name, "jit_tensors"); }

TEST(Bytecode, Donations) {
  EXPECT_THAT(read_module(fixture("donating.mlirbc")).main().donations, ElementsAre(Pair(1, 1), Pair(2, kAnyResult)));
}

TEST(Bytecode, ShardingsAreIdentities) {
  EXPECT_EQ(print(read_module(fixture("sharded.mlirbc"))), print(read_module(R"(
      func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
        %0 = stablehlo.negate %x : tensor<4xf32>
        %1 = stablehlo.abs %0 : tensor<4xf32>
        return %1 : tensor<4xf32>
      })")));
}

TEST(Bytecode, TuplesAreFlattened) {
  EXPECT_EQ(print(read_module(fixture("tuples.mlirbc"))), print(read_module(R"(
      func.func @main(%a: tensor<2xf32>, %b: tensor<i8>, %c: tensor<i1>) -> (tensor<i1>, tensor<2xf32>) {
        %0 = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
        return %c, %0 : tensor<i1>, tensor<2xf32>
      })")));
}

TEST(Bytecode, NewerVersionsAreNamed) {
  const std::string bytes = fixture("tuples.mlirbc");
  EXPECT_THAT(error_of(replaced(bytes, "v1.13.0", "v1.99.0")),
              StartsWith("byte 5: the bytecode has StableHLO version 1.99.0, which is newer than"));
  EXPECT_THAT(error_of(replaced(bytes, "R\x0D", "R\x0F")),
              StartsWith("byte 4: the bytecode has format version 7, which is newer than"));
  EXPECT_THAT(error_of(replaced(bytes, "constant_v1", "constant_v9")),
              HasSubstr("unknown op vhlo.constant_v9: the bytecode is corrupt, or newer"));
}

TEST(Bytecode, EveryTruncationIsRejected) {
  for (const char* name : kFixtures) {
    const std::string bytes = fixture(name);
    for (size_t length = 4; length < bytes.size(); ++length) {
      ASSERT_THAT(clean_error_of(std::string_view(bytes).substr(0, length)), HasSubstr("cut short"))
          << name << " at " << length;
    }
  }
}

TEST(Bytecode, MutationsGiveAModuleOrAnInputError) {
  constexpr int kSeeds = 2000;
  for (const char* name : kFixtures) {
    const std::string bytes = fixture(name);
    int accepted = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      SCOPED_TRACE(fmt::format("{} with seed {}", name, seed));
      std::mt19937 random(seed);
      std::string mutated = bytes;
      for (size_t edits = 1 + (random() % 3); edits > 0; --edits) {
        char& byte = mutated[4 + (random() % (bytes.size() - 4))];
        // A step of 2 is a step of 1 in a short varint, and 0 starts the longest.
        const std::array choices = {byte + 2, byte - 2, 0, static_cast<int>(random() % 256)};
        byte = static_cast<char>(choices[random() % choices.size()]);
      }
      EXPECT_NO_THROW(accepted += clean_error_of(mutated).empty() ? 1 : 0);
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, kSeeds / 2);
  }
}

}  // namespace
}  // namespace steppe::stablehlo
