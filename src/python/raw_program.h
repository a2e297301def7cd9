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
};

// The classes RawProgram, Kept and Team, and the functions `ask_for_huge_pages` and `hash_of_samples`.
void define_raw_program(nanobind::module_& module);

}  // namespace steppe::python
