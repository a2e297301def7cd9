// The vendors' compilers that need no GPU. Any number of threads may call them at once.
#pragma once

#include <string>

#include "kernel/gpu_target.h"

namespace steppe::codegen::gpu {

struct MachineCode {
  std::string bytes;
  int spilled_registers = 0;
};

// A place to look for NVRTC if the loader does not find it, such as a Python package's. For the whole process.
void add_nvrtc_folder(std::string folder);
// Throws InputError if no NVRTC is installed whose code the target's driver loads.
std::string nvrtc_version(const kernel::GpuTarget& target);
MachineCode compile_with_nvrtc(const std::string& source, const kernel::GpuTarget& target);

// Runs Intel's `ocloc`, and gives no bytes. Throws InputError if it is not installed.
MachineCode compile_with_ocloc(const std::string& source, const kernel::GpuTarget& target);

}  // namespace steppe::codegen::gpu
