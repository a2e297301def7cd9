#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <sstream>
#include <thread>

#include "codegen/cpu/loader.h"
#include "codegen/harness.h"
#include "kernel/host.h"
#include "steppe/error.h"

namespace steppe::codegen {
namespace {

using enum ElementType;
using enum ScalarOp;
using kernel::Builder;
using kernel::Isa;
using kernel::Value;

// Stores what `body` gives, an int64, into buffer 0.
kernel::Function integer_function(const std::function<Value(Builder&)>& body) {
  Builder builder;
  const int result = builder.add_buffer({.element = kInt64, .written = true});
  builder.store({result, builder.index(0)}, body(builder));
  return builder.finish();
}

int64_t run(const NativeCode& code, const std::vector<int64_t>& block = {},
            const std::vector<int64_t>& parameters = {}) {
  int64_t result = -1;
  const std::array<void*, 2> buffers{&result, nullptr};
  code.entry(buffers.data(), block.data(), parameters.data());
  return result;
}

void add_to(Builder& builder, Value variable, Value amount) {
  builder.write(variable, builder.apply(kAdd, {builder.read(variable), amount}));
}

TEST(ControlFlow, NestedLoopsAndBranches) {
  const kernel::Function function = integer_function([](Builder& builder) {
    const Value total = builder.variable(builder.index(0));
    builder.loop(builder.block_value(0), builder.block_value(1), 3, [&](Value i) {
      const Value inner = builder.variable(builder.index(100));
      builder.loop(builder.index(0), i, 1, [&](Value j) {
        builder.branch(
            builder.apply(kLess, {j, builder.index(2)}), [&] { add_to(builder, inner, j); },
            [&] { add_to(builder, inner, i); });
      });
      builder.branch(builder.apply(kNotEqual, {i, builder.index(4)}),
                     [&] { add_to(builder, total, builder.read(inner)); });
    });
    return builder.read(total);
  });
  for (Isa isa : host_isas()) {
    const NativeCode code = compile_function(function, isa);
    for (int64_t end = -4; end < 12; ++end) {
      int64_t total = 0;
      for (int64_t i = -2; i < end; i += 3) {
        int64_t inner = 100;
        for (int64_t j = 0; j < i; ++j) inner += j < 2 ? j : i;
        if (i != 4) total += inner;
      }
      EXPECT_EQ(run(code, {-2, end}), total);
    }
  }
}

TEST(ControlFlow, LoadsThatDoNotRunTouchNothing) {
  const kernel::Function function = integer_function([](Builder& builder) {
    const int absent = builder.add_buffer({kInt64});
    const Value total = builder.variable(builder.index(7));
    const auto add_load = [&] { add_to(builder, total, builder.load({absent, builder.index(0)}, 1)); };
    builder.loop(builder.index(0), builder.block_value(1), 1, [&](Value i) {
      builder.loop(builder.index(0), builder.block_value(0), 1, [&](Value) { add_load(); });
      builder.branch(builder.apply(kLess, {i, builder.block_value(0)}), add_load);
    });
    return builder.read(total);
  });
  for (Isa isa : host_isas()) EXPECT_EQ(run(compile_function(function, isa), {0, 5}), 7);
}

TEST(ControlFlow, LoadsSeeEarlierStores) {
  const kernel::Function function = integer_function([](Builder& builder) {
    const kernel::Address fixed{0, builder.index(0)};
    builder.store(fixed, builder.index(1));
    builder.loop(builder.index(0), builder.block_value(1), 1, [&](Value) {
      const Value old = builder.load(fixed, 1);
      builder.store({0, builder.block_value(0)}, builder.apply(kAdd, {old, old}));
    });
    return builder.load(fixed, 1);
  });
  EXPECT_EQ(run(compile_function(function, kernel::host_isa()), {0, 5}), 32);
}

TEST(Parameters, HoldScalarsInTheirLowBits) {
  std::vector<int64_t> parameters;
  const kernel::Function function = integer_function([&](Builder& builder) {
    const Value total = builder.variable(builder.parameter(1000));
    add_to(builder, total, builder.convert(builder.parameter(0xfe, kInt8), kInt64));
    add_to(builder, total, builder.convert(builder.parameter(1, kBool), kInt64));
    add_to(builder, total, builder.convert(builder.parameter(std::bit_cast<std::int32_t>(20.0F), kFloat32), kInt64));
    add_to(builder, total, builder.convert(builder.parameter(std::bit_cast<int64_t>(300.0), kFloat64), kInt64));
    parameters = builder.parameters();
    return builder.read(total);
  });
  EXPECT_EQ(run(compile_function(function, kernel::host_isa()), {}, parameters), 1319);
}

TEST(Jit, CompilesOnManyThreads) {
  std::array<int64_t, 4> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (int64_t& total : totals) {
      threads.emplace_back([&total] {
        for (int64_t i = 0; i < 40; ++i) {
          const kernel::Function function = integer_function([&](Builder& builder) {
            const Value cube = builder.convert(builder.block_value(0), kFloat64);
            return builder.apply(kMultiply, {builder.convert(builder.apply(kCbrt, {cube}), kInt64), builder.index(i)});
          });
          total += run(compile_function(function, host_isas()[i % host_isas().size()]), {10});
        }
      });
    }
  }
  EXPECT_THAT(totals, testing::Each(40 * 39));
}

TEST(Jit, CodeLivesExactlyAsLongAsItsOwner) {
  const auto constant = [](int64_t value) {
    return compile_function(integer_function([&](Builder& builder) { return builder.index(value); }), Isa::kSse2);
  };
  const NativeCode kept = constant(1);
  NativeCode dropped = constant(2);
  auto* entry = reinterpret_cast<char*>(dropped.entry);
  char* page = entry - (reinterpret_cast<std::uintptr_t>(entry) % 4096);
  const auto is_resident = [&] {
    unsigned char flags = 0;
    return mincore(page, 1, &flags) == 0 && (flags & 1) != 0;
  };
  EXPECT_TRUE(is_resident());
  dropped = {};
  EXPECT_FALSE(is_resident());
  EXPECT_EQ(run(kept), 1);
}

TEST(Jit, ThousandsOfFunctionsTakeFewMappings) {
  const auto count_mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  };
  const auto image_of = [](int64_t value) {
    return compile_image(integer_function([&](Builder& builder) { return builder.index(value); }), Isa::kSse2);
  };
  const std::array images = {image_of(0), image_of(1) + std::string(5000, '\0')};
  std::vector<NativeCode> loaded(5000);
  const auto before = count_mappings();
  for (size_t i = 0; i < loaded.size(); ++i) loaded[i] = load_image(images[i % 2]);
  for (size_t i = 0; i < loaded.size(); i += 3) loaded[i] = {};
  EXPECT_LT(count_mappings(), before + 100);
  for (size_t i = 0; i < loaded.size(); i += 3) loaded[i] = load_image(images[i % 2]);
  for (size_t i = 0; i < loaded.size(); ++i) ASSERT_EQ(run(loaded[i]), i % 2);
}

TEST(Jit, ReportsMalformedFunctions) {
  const kernel::Function escaping = integer_function([](Builder& builder) {
    Value counter = 0;
    builder.loop(builder.index(0), builder.block_value(0), 1, [&](Value i) { counter = i; });
    return counter;
  });
  EXPECT_THROW(compile_function(escaping, Isa::kSse2), InternalError);
  const kernel::Function mistyped =
      integer_function([](Builder& builder) { return builder.apply(kExp, {builder.index(1)}); });
  EXPECT_THROW(compile_function(mistyped, Isa::kSse2), InternalError);
}

// The instructions from the first label that a later jump returns to, up to that jump.
std::vector<std::string> inner_loop(const std::string& assembly) {
  std::vector<std::string> lines;
  std::istringstream stream(assembly);
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line);
    if (!line.starts_with("\tj")) continue;
    const auto label = std::ranges::find(lines, line.substr(line.rfind('\t') + 1) + ":");
    if (label != lines.end()) return {label + 1, lines.end()};
  }
  return {};
}

int64_t count(const std::vector<std::string>& lines, std::string_view text) {
  return std::ranges::count_if(lines, [&](const std::string& line) { return line.find(text) != std::string::npos; });
}

kernel::Function tile(int rows, int columns, int lanes) {
  Builder builder;
  const int left = builder.add_buffer({});
  const int right = builder.add_buffer({});
  const int result = builder.add_buffer({.written = true});
  const auto place = [&](int i) { return kernel::Address{result, builder.block_value(0), int64_t{i} * lanes}; };
  Values sums;
  for (int i = 0; i < rows * columns; ++i) sums.push_back(builder.variable(builder.load(place(i), lanes)));
  builder.loop(builder.index(0), builder.parameter(0), 1, [&](Value k) {
    const auto offset = [&](int slot, Value stride) {
      return builder.apply(kAdd, {builder.block_value(slot), builder.apply(kMultiply, {k, stride})});
    };
    const Value left_offset = offset(1, builder.index(rows));
    const Value right_offset = offset(2, builder.parameter(0));
    for (int i = 0; i < rows * columns; ++i) {
      const Value a = builder.splat(builder.load({left, left_offset, i / columns}, 1), lanes);
      const Value b = builder.load({right, right_offset, int64_t{i % columns} * lanes}, lanes);
      builder.write(sums[i], builder.apply(kMultiplyAdd, {a, b, builder.read(sums[i])}));
    }
  });
  for (int i = 0; i < rows * columns; ++i) builder.store(place(i), builder.read(sums[i]));
  return builder.finish();
}

TEST(Assembly, TilesHoldOnlyLoadsAndMultiplyAdds) {
  constexpr int kMostScalarInstructions = 9;
  for (auto [isa, rows, columns] : {std::tuple{Isa::kAvx512, 6, 4},
                                    {Isa::kAvx512, 12, 2},
                                    {Isa::kAvx512, 28, 1},
                                    {Isa::kAvx2, 6, 2},
                                    {Isa::kAvx2, 12, 1}}) {
    const std::string assembly = assembly_of(tile(rows, columns, isa == Isa::kAvx512 ? 16 : 8), isa);
    const std::vector<std::string> loop = inner_loop(assembly);
    SCOPED_TRACE(assembly);
    EXPECT_EQ(count(loop, "\tvfmadd"), rows * columns);
    EXPECT_LE(count(loop, "\tv"), (rows * columns) + rows + columns);
    EXPECT_LE(std::ssize(loop) - count(loop, "\tv"), kMostScalarInstructions);
    EXPECT_THAT(assembly, testing::Not(testing::HasSubstr("%rsp")));
  }
}

std::vector<std::string> elementwise_loop(Isa isa, kernel::Type type,
                                          const std::function<Value(Builder&, Value)>& body) {
  Builder builder;
  const int in = builder.add_buffer({type.element});
  const int out = builder.add_buffer({.element = type.element, .written = true});
  builder.loop(builder.index(0), builder.block_value(0), type.lanes,
               [&](Value i) { builder.store({out, i}, body(builder, builder.load({in, i}, type.lanes))); });
  return inner_loop(assembly_of(builder.finish(), isa));
}

TEST(Assembly, SinhAndCoshShareTheirWork) {
  const auto one = elementwise_loop(Isa::kAvx512, {kFloat64, 8},
                                    [](Builder& builder, Value x) { return builder.apply(kSinh, {x}); });
  const auto both = elementwise_loop(Isa::kAvx512, {kFloat64, 8}, [](Builder& builder, Value x) {
    return builder.apply(kAdd, {builder.apply(kSinh, {x}), builder.apply(kCosh, {x})});
  });
  EXPECT_EQ(count(both, "vfm"), count(one, "vfm") + 1);
  EXPECT_EQ(count(both, "div") + count(both, "call"), 0);
}

TEST(Assembly, InvariantLoadsAndCallsLeaveTheLoop) {
  const auto loop = elementwise_loop(Isa::kAvx2, {kFloat32, 8}, [](Builder& builder, Value x) {
    const Value angle = builder.load({builder.add_buffer({.written = true}), builder.index(0)}, 8);
    return builder.apply(kMultiply, {x, builder.apply(kSin, {angle})});
  });
  EXPECT_EQ(count(loop, "vmulps"), 1);
  EXPECT_EQ(count(loop, "call"), 0);
}

TEST(Assembly, StaysWithinTheInstructionSet) {
  EXPECT_THAT(assembly_of(tile(2, 1, 16), Isa::kAvx2), testing::Not(testing::HasSubstr("zmm")));
  EXPECT_THAT(assembly_of(tile(2, 1, 16), Isa::kSse2), testing::Not(testing::ContainsRegex("\tv|ymm|call")));
}

TEST(Target, FollowsTheHostUnderACap) {
  EXPECT_EQ(kernel::host_isa() >= Isa::kAvx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  EXPECT_EQ(kernel::host_isa() == Isa::kAvx512,
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"));
  EXPECT_EQ(kernel::host_target(Isa::kAvx512, 1).isa, kernel::host_isa());
  const kernel::CpuTarget target = kernel::host_target(Isa::kSse2, 3);
  EXPECT_EQ(target.vector_bytes, 16);
  EXPECT_EQ(target.threads, 3);
  EXPECT_FALSE(target.mask_registers);
  EXPECT_LT(target.l1_bytes, target.l2_bytes);
}

TEST(Printing, ShowsStructureAndOperands) {
  Builder builder;
  const int out = builder.add_buffer({.written = true});
  const Value zero = builder.index(0);
  const Value half = builder.number({kFloat32, 4}, 0.5);
  builder.loop(zero, builder.parameter(8), 4,
               [&](Value i) { builder.store({out, i, 2}, builder.apply(kExp, {half})); });
  EXPECT_EQ(to_string(builder.finish()),
            "b0: f32 written\n"
            "%0 = constant i64 0\n"
            "%1 = constant f32x4 0.5\n"
            "%2 = parameter i64 0\n"
            "%3 = loop %0, %2, 4\n"
            "  %4 = exp f32x4 %1\n"
            "  store f32x4 b0[%3 + 2], %4\n"
            "end\n");
}

}  // namespace
}  // namespace steppe::codegen
