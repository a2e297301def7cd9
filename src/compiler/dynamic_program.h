// A program whose arguments have dynamic dimensions. It is planned when a call brings sizes that no plan serves well.
#pragma once

#include <mutex>

#include "compiler/plan_set.h"

namespace steppe::compiler {

// Any number of threads may use it.
class DynamicProgram {
 public:
  struct Call {
    std::shared_ptr<const CompiledProgram> plan;
    std::vector<int64_t> sizes;
    runtime::Executable executable;
  };

  DynamicProgram(stablehlo::Module module, Settings settings, std::string name);

  // Throws InputError for types that the program does not take.
  Call prepare(std::span<const TensorType> arguments);
  std::optional<Call> last_call() const;
  runtime::gpu::Device* device() const { return settings_.device; }

 private:
  PlanSet::Plan plan_for(const std::vector<int64_t>& sizes);

  stablehlo::Module module_;
  Settings settings_;
  std::string name_;
  PlanSet plans_;
  mutable std::mutex mutex_;
  std::optional<Call> last_;
};

}  // namespace steppe::compiler
