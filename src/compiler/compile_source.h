#pragma once

#include <memory>
#include <string_view>

#include "compiler/pipeline.h"
#include "steppe/steppe.h"

namespace steppe::compiler {

// What steppe::compile wraps: reads text or bytecode, applies the environment's settings, and logs the time.
// With a `target`, such as "sm_90", the program is for that GPU in place of the device, and cannot run.
std::shared_ptr<const CompiledProgram> compile_source(std::string_view source, const CompileOptions& options,
                                                      std::string_view target = {});

// The device that programs run on unless they name one, in words. Throws InputError if it cannot be used.
std::string describe_default_device();

// What a front end knows that the op list does not say. Each is as in Settings.
struct Hints {
  std::vector<int64_t> varying_sizes;
  std::vector<int> frozen_arguments;
  std::vector<int> free_results;
  std::string target;  // as above
};

// For a front end that writes the op list itself, which is verified here, and has its own count of threads.
std::shared_ptr<const CompiledProgram> compile_op_list(stablehlo::Module module, int threads, Hints hints,
                                                       const CompileOptions& options);

}  // namespace steppe::compiler
