#include "stablehlo/normalize.h"

#include <algorithm>
#include <set>

#include "stablehlo/op_checker.h"
#include "stablehlo/op_table.h"
#include "stablehlo/spelling.h"
#include "stablehlo/verify_calls.h"

namespace steppe::stablehlo {
namespace {

void check_count(const OpChecker& checker, std::string_view noun, size_t actual, int expected) {
  if (expected != kVariadic && std::cmp_not_equal(actual, expected)) {
    checker.fail("got {}, expected {}", counted(actual, noun), expected);
  }
}

class Normalizer {
 public:
  Normalizer(const Module& module, Function& function) : module_(module), function_(function) {}

  void run() {
    normalize_ops(function_.body.ops);
    settle_donations();
  }

 private:
  void normalize_ops(std::vector<Op>& ops) {
    std::vector<Op> normal;
    normal.reserve(ops.size());
    for (Op& op : ops) normalize_op(std::move(op), normal);
    ops = std::move(normal);
  }

  void normalize_op(Op op, std::vector<Op>& normal) {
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
      normalize_op(std::move(inserted), normal);
    }
    for (Region& inner : op.regions) normalize_ops(inner.ops);
    if (op.name == "constant" && is_integer(checker.result().element)) {
      constants_.emplace(op.results[0], op.literal("value"));
    }
    normal.push_back(std::move(op));
  }

  // An op that is written in terms of others keeps its varying sizes only if those work element by element.
  void inherit_varying_shape(const Op& original, const Op& inserted) {
    auto& shapes = function_.varying_shapes;
    const auto operand = std::ranges::find_if(inserted.operands, [&](ValueId value) { return shapes.contains(value); });
    const bool has_varying_operand = operand != inserted.operands.end();
    if (inserted.name == "convert") {
      if (has_varying_operand) shapes[inserted.results[0]] = shapes.at(*operand);
      return;
    }
    const auto varying = shapes.find(original.results.empty() ? -1 : original.results[0]);
    if (varying == shapes.end() && has_varying_operand)
      throw index::FixedSizesNeeded(index::product(shapes.at(*operand)).sizes(), original.name + " needs fixed sizes");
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

}  // namespace

void normalize(Module& module) {
  for (Function& function : module.functions) Normalizer(module, function).run();
  verify_calls(module);
}

}  // namespace steppe::stablehlo
