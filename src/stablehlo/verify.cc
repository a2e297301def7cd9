#include "stablehlo/verify.h"

#include <algorithm>
#include <set>

#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/op_table.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

void check_count(const OpChecker& checker, std::string_view noun, size_t actual, int expected) {
  if (expected != kVariadic && std::cmp_not_equal(actual, expected)) {
    checker.fail("got {}, expected {}", counted(actual, noun), expected);
  }
}

class FunctionVerifier {
 public:
  FunctionVerifier(const Module& module, Function& function) : module_(module), function_(function) {}

  void verify() {
    verify_ops(function_.body.ops);
    settle_donations();
  }

 private:
  void verify_ops(std::vector<Op>& ops) {
    std::vector<Op> verified;
    verified.reserve(ops.size());
    for (Op& op : ops) verify_op(std::move(op), verified);
    ops = std::move(verified);
  }

  void verify_op(Op op, std::vector<Op>& verified) {
    const OpSpec* spec = find_op(op.name);
    STEPPE_INVARIANT(spec != nullptr);
    OpChecker checker(module_, function_, constants_, op);
    check_count(checker, "operand", op.operands.size(), spec->operands);
    check_count(checker, "result", op.results.size(), spec->results);
    check_count(checker, "region", op.regions.size(), spec->regions);
    if (!op.operands.empty()) checker.expect_elements("the operand", checker.operand(0), spec->elements);
    spec->check(checker);
    for (Op& inserted : checker.inserted()) {
      inherit_varying_shape(op, inserted);
      verify_op(std::move(inserted), verified);
    }
    for (Region& inner : op.regions) verify_ops(inner.ops);
    if (op.name == "constant" && is_integer(checker.result().element)) {
      constants_.emplace(op.results[0], op.literal("value"));
    }
    verified.push_back(std::move(op));
  }

  // An op that is written in terms of others keeps its varying sizes only if those work element by element.
  void inherit_varying_shape(const Op& original, const Op& inserted) {
    auto& shapes = function_.varying_shapes;
    const auto varying = shapes.find(original.results.empty() ? -1 : original.results[0]);
    for (ValueId result : varying == shapes.end() ? std::vector<ValueId>{} : inserted.results) {
      const std::vector<int64_t>& shape = function_.value_types[result].shape;
      if (shape.empty()) continue;
      if (shape != function_.value_types[varying->first].shape || original.results.size() > 1)
        throw index::FixedSizesNeeded(index::product(varying->second).sizes(), original.name + " needs fixed sizes");
      shapes[result] = varying->second;
    }
  }

  // A donation is only a wish, so one that names an unfit result is left open.
  void settle_donations() {
    const Region& body = function_.body;
    std::erase_if(function_.donations,
                  [&](const auto& entry) { return entry.first < 0 || entry.first >= std::ssize(body.arguments); });
    std::set<int> taken;
    for (auto& [argument, result] : function_.donations) {
      const bool fits = result >= 0 && result < std::ssize(body.results) &&
                        function_.value_types[body.arguments[argument]] == function_.value_types[body.results[result]];
      if (!fits || !taken.insert(result).second) result = kAnyResult;
    }
  }

  const Module& module_;
  Function& function_;
  Constants constants_;
};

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

void verify(Module& module) {
  for (Function& function : module.functions) FunctionVerifier(module, function).verify();
  CallChecker(module).check_all();
}

}  // namespace steppe::stablehlo
