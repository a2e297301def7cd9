// The fixture of tests that count the work of compiled programs: kernels, operations, code and memory.
#pragma once

#include <gtest/gtest.h>

#include "compiler/harness.h"
#include "stablehlo/read.h"

namespace steppe::test {

using compiler::CompiledProgram;
using compiler::Statistics;

// Fills in the $NAMES of a program.
inline std::string with(std::string text, const std::vector<std::pair<std::string, std::string>>& values) {
  for (const auto& [name, value] : values) {
    for (size_t at = text.find(name); at != std::string::npos; at = text.find(name, at))
      text.replace(at, name.size(), value);
  }
  return text;
}

class Work : public testing::TestWithParam<kernel::CpuTarget> {
 protected:
  static CompiledProgram compile(const std::string& source) {
    return compiler::compile_module(stablehlo::read_module(source), {.target = GetParam()});
  }
  static Statistics count(const std::string& source) { return compile(source).statistics; }
  static testing::AssertionResult is_right(const std::string& source) {
    return agrees_with_reference(source, {.settings = {.target = GetParam()}});
  }

  static void expect_little_temporary_memory(const std::string& source) {
    expect_little_temporary_memory(compile(source));
  }
  static void expect_little_temporary_memory(const CompiledProgram& program) {
    int64_t allowed = 8 << 20;
    for (const TensorType& type : program.executable.list().arguments) allowed += type.byte_size();
    for (const TensorType& type : program.executable.list().results) allowed += type.byte_size();
    EXPECT_LE(program.statistics.temporary_bytes, allowed) << describe(program);
  }
};

}  // namespace steppe::test
