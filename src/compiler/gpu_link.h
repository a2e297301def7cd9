// Gives a GPU's schedule its machine code: from memory, from disk, or else from the vendor's compiler.
#pragma once

#include "compiler/link.h"
#include "compiler/pipeline.h"
#include "runtime/gpu/device.h"

namespace steppe::compiler {

kernel::GpuTarget target_of(const runtime::gpu::Device& device);

// Such as "NVIDIA H100, sm_90, 132 cores".
std::string describe(const kernel::GpuTarget& target);

// For an absent GPU it only counts the spills.
Linked link_for_gpu(const schedule::Schedule& schedule, const Settings& settings, const KernelCache& cache);

// Needs: the images are of this build, for this device and its driver.
Linked link_images_for_gpu(LaunchList list, std::span<const std::string> images, const Settings& settings);

}  // namespace steppe::compiler
