#pragma once

#include <memory>
#include <vector>

#include "compiler/compile_source.h"
#include "pjrt/abi.h"

namespace steppe::pjrt {

using Compiled = std::shared_ptr<const compiler::CompiledProgram>;

// What the caller can ask about a program, in the forms that it reads.
struct Executable {
  explicit Executable(Compiled program);

  Compiled compiled;
  std::vector<abi::NamedValue> costs;
  std::vector<abi::ElementCode> elements;
  std::vector<std::int64_t> joined_shapes;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
  std::vector<const RowMajor*> argument_layouts;
  std::vector<const RowMajor*> result_layouts;
};

}  // namespace steppe::pjrt
