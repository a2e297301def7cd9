// The settings that come from environment variables. Each throws InputError for a value that it does not know.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernel/target.h"

namespace steppe::compiler {

// This machine, within STEPPE_ISA and STEPPE_THREADS.
kernel::CpuTarget target_from_environment(std::optional<int> offered_threads = {});

// What the caller asked for, or else STEPPE_TUNE. Nothing if neither says.
std::optional<double> tuning_seconds(std::optional<double> asked);

// Whether Winograd and FFT are allowed, by the caller's word, or by STEPPE_ALGORITHMS if that is empty.
bool allows_transforms(std::string_view algorithms);

// `device` may be empty, for STEPPE_DEVICE or else "cpu". That the device exists is not checked.
std::string device_name(std::string_view device);

// Whether STEPPE_PROFILE asks for the times of a machine with a core for each thread.
bool simulates_cores();

}  // namespace steppe::compiler
