#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/spills.h"
#include "kernel/function.h"
#include "kernel/target.h"

namespace steppe::codegen {

struct NativeCode {
  void (*entry)(void* const* buffers, const std::int64_t* block, const std::int64_t* parameters) = nullptr;
  std::shared_ptr<const void> owner;  // the code lives as long as this does
  size_t bytes = 0;                   // of memory that it takes
  Spills spills;
  std::function<std::string()> image;  // gives what it was loaded from
};

// Machine code for load_image. Safe to call from many threads, which then compile in parallel.
std::string compile_image(const kernel::Function& function, kernel::Isa isa);

// Compiles and loads.
NativeCode compile_function(const kernel::Function& function, kernel::Isa isa);

// The instructions that compile_function gives.
std::string assembly_of(const kernel::Function& function, kernel::Isa isa);

}  // namespace steppe::codegen
