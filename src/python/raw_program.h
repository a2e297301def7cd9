// A program that runs on bare addresses, for a front end that owns the tensors and checks them itself.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "compiler/compile_source.h"
#include "runtime/thread_pool.h"

namespace steppe::python {

struct RawProgram {
  std::shared_ptr<const compiler::CompiledProgram> compiled;
  runtime::OpenMpTeam team;
  // Those of the call, if they vary, and the code with their numbers.
  std::vector<int64_t> sizes;
  runtime::Executable executable = compiled->executable;
  mutable std::shared_ptr<const compiler::CompiledProgram> reported;  // with the reports for them, once it is explained
};

// The classes RawProgram, PlanSet, Kept and Team, and the functions that go with them.
void define_raw_program(nanobind::module_& module);

}  // namespace steppe::python
