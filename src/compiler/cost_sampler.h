// Runs and prices the candidate plans for a program's largest kernel, so that the cost model can be fitted to them.
#pragma once

#include "compiler/back_end.h"
#include "steppe/steppe.h"

namespace steppe::compiler {

class CostSampler {
 public:
  CostSampler(std::string_view source, const CompileOptions& options);
  CostSampler(const CostSampler&) = delete;
  CostSampler& operator=(const CostSampler&) = delete;
  ~CostSampler() = default;

  // The best predicted first. None if no kernel is worth tuning.
  std::vector<std::string> starts();
  std::vector<std::string> neighbours(const std::string& choice) const { return space_->neighbours(choice); }

  // The least seconds of each, in rounds that go through them all.
  std::vector<double> measure(const std::vector<std::string>& choices, int rounds);
  std::vector<double> predict(const std::vector<std::string>& choices, const std::vector<double>& coefficients);
  // What `explain` would say of its schedule.
  std::string describe(const std::string& choice);

 private:
  Settings settings_;
  std::unique_ptr<BackEnd> back_end_;
  std::unique_ptr<schedule::ChoiceSpace> space_;
  std::map<std::string, std::function<double(std::span<const double>)>> pricers_;
};

}  // namespace steppe::compiler
