// Runs a few blocks of a kernel on zeros, and counts their traffic.
#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdio>
#include <exception>
#include <set>

#include "cuda_double/module.h"

// Scales the counts to all blocks. Takes CUDA C or OpenCL C without sizes that vary, and returns false if it fails.
extern "C" bool double_count(const char* source, unsigned blocks, steppe::test::Traffic* traffic) try {
  // Only the pages that are touched get memory, so any buffer fits.
  constexpr size_t kBufferBytes = size_t{1} << 36U;
  const steppe::test::Module module(source, /*is_counted=*/true);
  const size_t bytes = kBufferBytes * module.parameter_count();
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return false;
  std::vector<unsigned long long> parameters(module.parameter_count());
  for (size_t i = 0; i < parameters.size(); i += module.is_opencl() ? 2 : 1)
    parameters[i] = std::bit_cast<std::uintptr_t>(memory) + (i * kBufferBytes);
  // The golden ratio spreads them over the grid, whatever its shape.
  constexpr unsigned kSamples = 3;
  std::set<unsigned> sampled;
  for (unsigned i = 0; i < kSamples; ++i) sampled.insert(static_cast<unsigned>((0.2 + (0.618 * i)) * blocks) % blocks);
  *traffic = module.count({sampled.begin(), sampled.end()}, parameters.data());
  munmap(memory, bytes);
  auto counts = std::bit_cast<std::array<double, sizeof *traffic / sizeof(double)>>(*traffic);
  for (double& count : counts) count *= static_cast<double>(blocks) / static_cast<double>(sampled.size());
  *traffic = std::bit_cast<steppe::test::Traffic>(counts);
  return true;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return false;
}
