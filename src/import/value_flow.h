// Where a function's values come from and whether they go anywhere.
#pragma once

#include <vector>

#include "stablehlo/op_list.h"

namespace steppe::import {

// Made by one walk of the function, which must outlive it.
class ValueFlow {
 public:
  ValueFlow(const stablehlo::Function& function, const std::vector<bool>& needs_result);

  // Null for an argument.
  const stablehlo::Op* definition_of(stablehlo::ValueId value) const { return definitions_[value]; }
  // Whether it may reach a needed result or an effect of the function.
  bool is_needed(stablehlo::ValueId value) const { return is_needed_[value]; }

 private:
  void walk(const stablehlo::Region& region);

  std::vector<const stablehlo::Op*> definitions_;
  std::vector<bool> is_needed_;
};

}  // namespace steppe::import
