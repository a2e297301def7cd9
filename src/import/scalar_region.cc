#include "import/scalar_region.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "import/scalar_ops.h"
#include "ops/movement.h"

namespace steppe::import {
namespace {

using ir::ScalarId;
using stablehlo::Op;
using stablehlo::ValueId;
using Scalars = std::vector<ScalarId>;

// Bodies are copied by recursion, so their depth is bounded.
constexpr int kMaxRegionScalars = 2000;

bool keeps_its_element(const Op& op) {
  static const std::set<std::string_view> kNames = {
      "broadcast_in_dim", "identity", "optimization_barrier", "reshape", "reverse", "slice", "transpose"};
  return kNames.contains(op.name);
}

class RegionInliner {
 public:
  RegionInliner(const Enclosure& enclosure, ir::Compute& compute) : enclosure_(enclosure), compute_(compute) {}

  Scalars run(const stablehlo::Region& region, const Scalars& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) scalars_[region.arguments[i]] = arguments[i];
    for (const Op& op : region.ops) {
      for (const auto& values : {op.operands, op.results}) {
        for (ValueId value : values) check_single(op, enclosure_.function.value_types[value]);
      }
      const Scalars results = apply(op, scalars_of(op.operands));
      for (size_t i = 0; i < results.size(); ++i) scalars_[op.results[i]] = results[i];
      if (compute_.body.size() > kMaxRegionScalars) {
        throw SourceError(op.location, "this region has more than {} operations, which is the limit",
                          kMaxRegionScalars);
      }
    }
    return scalars_of(region.results);
  }

 private:
  static void check_single(const Op& op, const TensorType& type) {
    if (type.element_count() == 1) return;
    throw SourceError(op.location, "{} works on {}, but only single elements are supported inside a reduction's region",
                      op.name, to_string(type));
  }

  Scalars scalars_of(const std::vector<ValueId>& values) {
    Scalars result;
    for (ValueId value : values) {
      const auto [entry, is_outer] = scalars_.try_emplace(value);
      if (is_outer) {
        const std::vector<ir::Expr> origin(enclosure_.function.value_types[value].shape.size());
        entry->second = enclosure_.graph.load(compute_, enclosure_.tensors[value], origin);
      }
      result.push_back(entry->second);
    }
    return result;
  }

  Scalars apply(const Op& op, const Scalars& operands) {
    if (keeps_its_element(op)) return operands;
    if (op.name == "call") {
      const stablehlo::Function& callee = enclosure_.module.callee(op);
      return inline_region({enclosure_.module, callee, enclosure_.graph, {}}, callee.body, compute_, operands);
    }
    if (op.results.size() == 1) {
      const ElementType type = enclosure_.function.value_types[op.results[0]].element;
      if (op.name == "constant") return {ops::constant_scalar(compute_.body, type, *op.literal("value").bytes)};
      if (const auto function = scalar_function(op, type)) return {(*function)(compute_.body, operands)};
    }
    throw SourceError(op.location, "{} is not supported inside a reduction's region, which takes elementwise ops",
                      op.name);
  }

  const Enclosure& enclosure_;
  ir::Compute& compute_;
  std::unordered_map<ValueId, ScalarId> scalars_;
};

}  // namespace

std::optional<std::vector<ScalarOp>> combiners_of(const stablehlo::Region& region) {
  const size_t count = region.results.size();
  std::vector<ScalarOp> combiners;
  for (size_t i = 0; i < count; ++i) {
    const auto op = std::ranges::find(region.ops, std::vector{region.results[i]}, &Op::results);
    if (op == region.ops.end()) return std::nullopt;
    const auto combiner = combiner_of(*op);
    const std::vector pair{region.arguments[i], region.arguments[count + i]};
    if (!combiner || !std::ranges::is_permutation(op->operands, pair)) return std::nullopt;
    combiners.push_back(*combiner);
  }
  return combiners;
}

Scalars inline_region(const Enclosure& enclosure, const stablehlo::Region& region, ir::Compute& compute,
                      const Scalars& arguments) {
  return RegionInliner(enclosure, compute).run(region, arguments);
}

}  // namespace steppe::import
