// Compiles a program, runs it on guarded buffers and checks it against the reference.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "compiler/explain/recording.h"
#include "support/guarded_buffer.h"
#include "support/user_data.h"

namespace steppe::test {

struct Trial {
  compiler::Settings settings;
  GuardSide guard = GuardSide::kEnd;
  uint64_t seed = 0;  // for random arguments
  Data data = Data::kNormal;
};

// This many from 0, unless STEPPE_TEST_SEEDS and STEPPE_TEST_FIRST_SEED say otherwise.
testing::internal::ParamGenerator<uint64_t> test_seeds(uint64_t count);

// Each instruction set that the host has, and then 16 lanes with masks, which any host runs by splitting the vectors.
std::vector<kernel::CpuTarget> test_targets(int threads);

// Consecutive seeds rotate through the targets, one to three threads, both guard sides, and the cheapest schedule
// against two random ones. Each seven have all kinds of data.
Trial trial_for_seed(uint64_t seed);

std::string describe(const Trial& trial);

// Arguments are read-only. Throws std::runtime_error if the code wrote beside a buffer.
std::vector<Array> run_guarded(const runtime::Executable& executable, const std::vector<Array>& arguments,
                               GuardSide side);

// A failure holds the trial, the program and its explanation. If the process faults, they go to standard error.
testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial,
                                               const std::vector<Array>& arguments);
// On random arguments.
testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial);
// On random arguments of these types, for a program that was made of this source with the trial's settings.
testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial,
                                               compiler::DynamicProgram& program, const std::vector<TensorType>& types);

}  // namespace steppe::test
