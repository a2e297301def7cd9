#include "stablehlo/verify_calls.h"

#include <algorithm>

#include "base/text.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

// Checks what inlining the calls would give, visiting each function once.
class CallChecker {
 public:
  explicit CallChecker(const Module& module) : module_(module), visits_(module.functions.size()) {}

  void check_all() {
    for (const Function& function : module_.functions) summarize(function, function.location, 0);
  }

 private:
  struct Summary {
    int64_t size = 0;
    int height = 0;
    const Op* tensor_op = nullptr;  // the first with an operand or result above rank 0
  };

  struct Visit {
    bool started = false;
    bool finished = false;
    Summary summary;
  };

  static void check_depth(const Location& location, int depth) {
    if (depth > kMaxCallDepth) {
      throw SourceError(location, "calls and regions nest too deeply, expected at most {} levels", kMaxCallDepth);
    }
  }

  Summary summarize(const Function& function, const Location& caller, int depth) {
    Visit& visit = visits_[&function - module_.functions.data()];
    if (!visit.finished) {
      if (visit.started) throw SourceError(caller, "unsupported recursive call of @{}", printable(function.name));
      visit.started = true;
      visit.summary = summarize(function, function.body, depth);
      visit.finished = true;
    }
    return visit.summary;
  }

  Summary summarize(const Function& function, const Region& region, int depth) {
    Summary summary{.size = std::ssize(region.results)};
    const auto is_tensor = [&](ValueId value) { return !function.value_types[value].shape.empty(); };
    for (const Op& op : region.ops) {
      summary.size += 1 + std::ssize(op.operands);
      if (summary.tensor_op == nullptr &&
          (std::ranges::any_of(op.operands, is_tensor) || std::ranges::any_of(op.results, is_tensor))) {
        summary.tensor_op = &op;
      }
      const auto include = [&](const Summary& inner) {
        check_depth(op.location, depth + 1 + inner.height);
        summary.size += inner.size;
        summary.height = std::max(summary.height, inner.height + 1);
        if (summary.tensor_op == nullptr) summary.tensor_op = inner.tensor_op;
      };
      if (op.name == "call") {
        check_depth(op.location, depth + 1);
        include(summarize(module_.callee(op), op.location, depth + 1));
      }
      if (op.name == "custom_call") {
        for (const std::string& name : std::get<std::vector<std::string>>(op.attributes.at("called_computations"))) {
          check_depth(op.location, depth + 1);
          include(summarize(module_.functions[module_.function_index.at(name)], op.location, depth + 1));
        }
      }
      for (const Region& inner : op.regions) {
        const Summary inner_summary = summarize(function, inner, depth + 1);
        if (!op.is_control_flow()) check_scalar_region(op, inner_summary);
        include(inner_summary);
      }
      if (summary.size > kMaxInlinedSize) {
        throw SourceError(op.location, "@{} is too large with its calls inlined, expected at most {} ops and operands",
                          printable(function.name), kMaxInlinedSize);
      }
    }
    return summary;
  }

  static void check_scalar_region(const Op& op, const Summary& region) {
    if (region.tensor_op == nullptr) return;
    const std::string place = op.location.column == 0
                                  ? fmt::format("op {}", op.location.line)
                                  : fmt::format("the op at {}:{}", op.location.line, op.location.column);
    throw SourceError(region.tensor_op->location,
                      "{}: unsupported tensor with axes in the region of {}, expected rank 0",
                      qualified_name(region.tensor_op->name), place);
  }

  const Module& module_;
  std::vector<Visit> visits_;
};

}  // namespace

void verify_calls(const Module& module) { CallChecker(module).check_all(); }

}  // namespace steppe::stablehlo
