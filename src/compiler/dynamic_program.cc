#include "compiler/dynamic_program.h"

#include "compiler/compile_source.h"
#include "stablehlo/read.h"

namespace steppe::compiler {

DynamicProgram::DynamicProgram(stablehlo::Module module, Settings settings, std::string name)
    : module_(std::move(module)), settings_(std::move(settings)), name_(std::move(name)), plans_(name_) {
  settings_.shares_plans = true;
}

DynamicProgram::Call DynamicProgram::prepare(std::span<const TensorType> arguments) {
  const std::vector<int64_t> sizes = stablehlo::dynamic_sizes_in(module_, arguments);
  const PlanSet::Plan plan = plan_for(sizes);
  std::optional<Call> call = last_call();
  if (call && call->plan == plan.program && call->sizes == sizes) return *std::move(call);
  call = {plan.program, sizes, executable_at(*plan.program, sizes)};
  const std::scoped_lock lock(mutex_);
  return *(last_ = std::move(call));
}

std::optional<DynamicProgram::Call> DynamicProgram::last_call() const {
  const std::scoped_lock lock(mutex_);
  return last_;
}

PlanSet::Plan DynamicProgram::plan_for(const std::vector<int64_t>& sizes) {
  const std::scoped_lock lock(planning_);
  std::optional<PlanSet::Plan> plan = plans_.find(sizes);
  while (!plan) {
    try {
      index::Assumptions assumptions(sizes, plans_.fixed());
      const auto read = [&] { return stablehlo::at_sizes(module_, assumptions); };
      plan = plans_.add(std::make_shared<const CompiledProgram>(compile_named(read, name_, settings_)));
      // Or changing sizes would have no deadline.
      settings_.tuning.seconds = 0;
    } catch (const index::FixedSizesNeeded& need) {
      plans_.fix(need.sizes(), need.what());
    }
  }
  return *std::move(plan);
}

}  // namespace steppe::compiler
