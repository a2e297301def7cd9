// Gives machine code for kernel functions: from memory, from disk, or else from the code generator.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/spills.h"
#include "kernel/function.h"
#include "kernel/target.h"
#include "runtime/executable.h"

namespace steppe::compiler {

class DiskCache;
class MemoryCache;

// Either level may be absent.
struct KernelCache {
  std::shared_ptr<MemoryCache> memory;
  std::shared_ptr<const DiskCache> disk;
};

// The process's memory cache, and the folder that STEPPE_CACHE_DIR chooses. Neither if that is "off".
KernelCache cache_from_environment();

// Gives a function's machine code, in a form that another process can load.
using ImageSource = std::function<std::string()>;

struct GeneratedCode {
  std::vector<runtime::LoadedFunction> functions;
  std::vector<Spills> spills;  // one for each
  int cached = 0;              // how many of them were not compiled
  std::vector<ImageSource> images;
};

GeneratedCode generate_code(std::span<const kernel::Function> functions, const kernel::CpuTarget& target,
                            const KernelCache& cache);

}  // namespace steppe::compiler
