// An op that is being turned into calls of routines.
#pragma once

#include "import/scalar_region.h"
#include "import/value_flow.h"
#include "ops/builder.h"

namespace steppe::import {

struct RoutineOp {
  const ops::Builder& builder;
  const Enclosure& enclosure;
  const ValueFlow& flow;
  const stablehlo::Op& op;
  const std::vector<ir::TensorId>& operands;
  const std::vector<ir::Type>& results;  // with the sizes that vary

  // As the program has them, and not as they are stored.
  const TensorType& operand_type(size_t i) const { return enclosure.function.value_types[op.operands[i]]; }
  const TensorType& result_type(size_t i) const { return enclosure.function.value_types[op.results[i]]; }

  bool needs_result(size_t i) const { return flow.is_needed(op.results[i]); }

  // For a result that is empty, or that nothing needs.
  ir::TensorId blank_result(size_t i) const {
    const ir::Type type = results[i].varies() ? results[i] : ir::Type(storage_type(results[i]));
    return builder.define(type,
                          [&](ir::Compute& compute, const auto&) { return compute.body.constant(type.element, 0); });
  }

  // For a routine that cannot take sizes that vary.
  void require_fixed_sizes() const {
    for (ir::TensorId operand : operands) builder.fixed(builder.graph.type_of(operand).count(), "its sizes");
    for (const ir::Type& type : results) builder.fixed(type.count(), "its sizes");
  }

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw SourceError(op.location, "{}: {}", op.name == "custom_call" ? op.text("call_target_name") : op.name,
                      fmt::format(format, std::forward<Args>(args)...));
  }

  void expect_count(std::string_view what, size_t count, size_t expected) const {
    if (count != expected) fail("got {} {}, expected {}", count, what, expected);
  }
  void expect_result(size_t i, const TensorType& expected) const {
    if (result_type(i) == expected) return;
    fail("result {} has type {}, expected {}", i, to_string(result_type(i)), to_string(expected));
  }
};

}  // namespace steppe::import
