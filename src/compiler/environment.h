// The settings that come from environment variables. Each throws InputError for a value that it does not know.
#pragma once

#include <optional>
#include <string_view>

#include "kernel/target.h"

namespace steppe::compiler {

// This machine, within STEPPE_ISA and STEPPE_THREADS.
kernel::CpuTarget target_from_environment(std::optional<int> offered_threads = {});

// `device` may be empty, for STEPPE_DEVICE or else the CPU.
void check_device(std::string_view device);

}  // namespace steppe::compiler
