#include "legalize/legalize.h"

#include <algorithm>
#include <utility>

#include "legalize/passes.h"

namespace steppe::legalize {
namespace {

using stablehlo::Function;

// Finds the functions that have something to rewrite, themselves or in what they call.
class Survey {
 public:
  explicit Survey(const stablehlo::Module& module)
      : module_(module), is_visited_(module.functions.size()), needs_work_(module.functions.size()) {
    visit(module.main());
  }

  const std::vector<bool>& needs_work() const { return needs_work_; }

 private:
  bool visit(const Function& function) {
    const size_t index = &function - module_.functions.data();
    if (!is_visited_[index]) {
      is_visited_[index] = true;
      needs_work_[index] =
          visit(function, function.body) || !std::ranges::all_of(function.value_types, is_native, &TensorType::element);
    }
    return needs_work_[index];
  }

  bool visit(const Function& function, const stablehlo::Region& region) {
    bool found = false;
    for (const stablehlo::Op& op : region.ops) {
      found |= op.name == "call" ? visit(module_.callee(op)) : needs_expansion(function, op);
      for (const stablehlo::Region& inner : op.regions) found |= visit(function, inner);
    }
    return found;
  }

  const stablehlo::Module& module_;
  std::vector<bool> is_visited_;
  std::vector<bool> needs_work_;
};

}  // namespace

stablehlo::Module legalize(stablehlo::Module module) {
  const Survey survey(module);
  if (!survey.needs_work()[module.entry]) return module;
  if (const index::SizeSet varying = module.coverage.varying(); varying != 0)
    throw index::FixedSizesNeeded(varying, "complex and tiny types and random bits need fixed sizes");
  Function main = expand_ops(module, survey.needs_work());
  if (std::ranges::any_of(main.value_types, is_complex, &TensorType::element)) main = split_complex(main);
  if (std::ranges::any_of(main.value_types, is_tiny, &TensorType::element)) main = widen_tiny(main);
  module.functions[module.entry] = std::move(main);
  return module;
}

}  // namespace steppe::legalize
