#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/compile_source.h"
#include "pjrt/abi.h"

namespace steppe::pjrt {

using Compiled = std::shared_ptr<const compiler::CompiledProgram>;

// What the caller can ask about a program, in the forms that it reads.
struct Executable {
  explicit Executable(Compiled program);

  // Also adds the program to this thread's recording, if it has one.
  abi::SizeFirstList<abi::NamedValue> costs();

  Compiled compiled;
  std::vector<abi::ElementCode> elements;
  std::vector<std::int64_t> joined_shapes;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
  std::vector<const RowMajor*> argument_layouts;
  std::vector<const RowMajor*> result_layouts;

 private:
  std::once_flag has_costs_;
  std::string description_;
  std::vector<abi::NamedValue> costs_;
};

}  // namespace steppe::pjrt
