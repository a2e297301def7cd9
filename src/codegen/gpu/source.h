// Kernel IR as CUDA C or OpenCL C. The body of a kernel is the same text in both.
#pragma once

#include <string>

#include "kernel/function.h"
#include "kernel/gpu_target.h"

namespace steppe::codegen::gpu {

// A whole file, which needs no header. Its one kernel takes the global buffers in order.
std::string source_of(const kernel::Function& function, const kernel::GpuTarget& target);

std::string entry_name(const kernel::Function& function);

}  // namespace steppe::codegen::gpu
