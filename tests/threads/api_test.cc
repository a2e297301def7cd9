// `make sanitize-threads` runs this under the thread sanitizer.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "reference/compare.h"
#include "stablehlo/read.h"
#include "steppe/steppe.h"
#include "support/arrays.h"
#include "support/random_contractions.h"
#include "support/random_program.h"

namespace steppe::test {
namespace {

// Large enough for the thread pool.
constexpr const char* kShared = R"(
func.func @main(%x: tensor<96x96xf32>) -> tensor<96x96xf32> {
  %0 = stablehlo.dot %x, %x : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  return %0 : tensor<96x96xf32>
})";

void check(const Program& program, const std::string& source, uint64_t seed) {
  const stablehlo::Module module = stablehlo::read_module(source);
  const std::vector<Array> arguments = random_arguments_for(module, seed);
  const std::vector<ArrayView> views = views_of(arguments);
  const reference::Comparison comparison = reference::check_results(module, views, program(views));
  EXPECT_TRUE(comparison.passed()) << comparison.description() << source;
}

TEST(Threads, EightCompileCallSaveAndLoadAtOnce) {
  const auto folder = std::filesystem::temp_directory_path() / fmt::format("steppe-threads-{}", getpid());
  std::filesystem::create_directory(folder);
  setenv("STEPPE_CACHE_DIR", (folder / "cache").c_str(), 1);
  setenv("STEPPE_THREADS", "4", 1);
  const Program shared = compile(kShared);

  const auto work = [&](uint64_t thread) {
    // Neighbours have seeds in common, and so meet in the caches.
    for (uint64_t seed = thread; seed < thread + 4; ++seed) {
      const auto write = seed % 3 == 0 ? random_convolution : seed % 3 == 1 ? random_sorting_program : random_program;
      const std::string source = write(seed);
      check(compile(source, {.algorithms = "fastest"}), source, seed);
      check(shared, kShared, seed);
    }
    shared.save(folder / "shared");
    check(load(folder / "shared"), kShared, thread);
    EXPECT_NE(shared.explain(), "");
  };
  std::vector<std::jthread> threads(8);
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, i);
  threads.clear();
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace steppe::test
