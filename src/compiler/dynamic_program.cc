#include "compiler/dynamic_program.h"

#include "compiler/compile_source.h"
#include "stablehlo/read.h"

namespace steppe::compiler {

DynamicProgram::DynamicProgram(stablehlo::Module module, Settings settings, std::string name)
    : module_(std::move(module)), settings_(std::move(settings)), name_(std::move(name)), plans_(name_) {
  settings_.shares_plans = true;
}

DynamicProgram::Call DynamicProgram::prepare(std::span<const TensorType> arguments) {
  const std::scoped_lock lock(mutex_);
  const std::vector<int64_t> sizes = plans_.symbols_for(stablehlo::dynamic_sizes_in(module_, arguments));
  const PlanSet::Plan plan = plan_for(sizes);
  if (!last_ || last_->plan != plan.program || last_->sizes != sizes)
    last_ = {plan.program, sizes, executable_at(*plan.program, sizes)};
  return *last_;
}

std::optional<DynamicProgram::Call> DynamicProgram::last_call() const {
  const std::scoped_lock lock(mutex_);
  return last_;
}

PlanSet::Plan DynamicProgram::plan_for(const std::vector<int64_t>& sizes) {
  std::optional<PlanSet::Plan> plan = plans_.find(sizes);
  while (!plan) {
    try {
      index::Assumptions assumptions(sizes, plans_.fixed());
      const auto read = [&] { return stablehlo::at_sizes(module_, assumptions, plans_.symbols()); };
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
