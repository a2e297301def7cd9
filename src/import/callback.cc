#include "import/callback.h"

#include <charconv>
#include <string>
#include <utility>

#include "base/text.h"
#include "ops/call.h"

namespace steppe::import {

std::vector<ir::TensorId> import_callback(const ops::Builder& builder, const stablehlo::Function& function,
                                          const stablehlo::Op& op, const std::vector<ir::TensorId>& operands) {
  const std::string& target = op.text("call_target_name");
  if (target != "steppe_callback") throw SourceError(op.location, "unsupported custom call {}", quote(target));

  const std::string& config = op.text("backend_config");
  const char* end = config.data() + config.size();
  int64_t id = 0;
  if (const auto [stop, error] = std::from_chars(config.data(), end, id); error != std::errc() || stop != end) {
    throw SourceError(op.location, "steppe_callback: backend_config is {}, expected the number of a callback",
                      quote(config));
  }
  Routine routine{.name = "callback", .parameters = {id}, .has_effect = op.integer("has_side_effect") != 0};
  for (const stablehlo::ValueId value : op.operands) routine.operands.push_back(function.value_types[value]);
  for (const stablehlo::ValueId value : op.results) routine.results.push_back(function.value_types[value]);
  return ops::call(builder, std::move(routine), operands);
}

}  // namespace steppe::import
