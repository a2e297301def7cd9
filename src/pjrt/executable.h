#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/compile_source.h"
#include "pjrt/abi.h"

namespace steppe::pjrt {

using Compiled = std::shared_ptr<const compiler::CompiledProgram>;

// What the caller can ask about a program, in the forms that it reads.
struct Executable {
  Executable(Compiled program, std::shared_ptr<const std::string> code);

  Compiled compiled;
  std::shared_ptr<const std::string> source;
  std::vector<abi::NamedValue> costs;
  std::vector<abi::ElementCode> elements;
  std::vector<std::int64_t> joined_shapes;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

}  // namespace steppe::pjrt
