#include "legalize/rewriter.h"

#include <algorithm>
#include <set>
#include <utility>

namespace steppe::legalize {
namespace {

template <typename Item>
void append(std::vector<Item>& list, const std::vector<Item>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

bool moves_elements(const Op& op) {
  static const std::set<std::string_view> kNames = {
      "broadcast_in_dim", "concatenate", "dynamic_slice", "dynamic_update_slice", "gather", "pad", "reshape", "reverse",
      "select",           "slice",       "transpose"};
  return kNames.contains(op.name);
}

bool is_routine(const Op& op) {
  return op.name == "fft" || op.name == "cholesky" || op.name == "triangular_solve" || op.name == "custom_call";
}

Rewriter::Rewriter(const stablehlo::Function& source)
    : frame_{&source, std::vector<Values>(source.value_types.size()), nullptr},
      target_{.name = source.name, .location = source.location, .donations = source.donations},
      builder_(target_) {}

stablehlo::Function Rewriter::run() {
  const stablehlo::Region& body = frame_.source->body;
  builder_.set_location(target_.location);
  target_.body = builder_.region(whole_types_of(body.arguments), [&](const Values& arguments) {
    splice(body, parts_from(arguments));
    return wholes_of(body.results);
  });
  return std::move(target_);
}

Values Rewriter::parts_of(const Ids& values) const {
  Values parts;
  for (const stablehlo::ValueId value : values) append(parts, parts_of(value));
  return parts;
}

Types Rewriter::part_types_of(const Ids& values) const {
  Types types;
  for (const stablehlo::ValueId value : values) append(types, part_types(type_of(value)));
  return types;
}

bool Rewriter::touches(const Op& op, bool (*is_wanted)(ElementType)) const {
  const auto matches = [&](stablehlo::ValueId value) { return is_wanted(type_of(value).element); };
  return std::ranges::any_of(op.operands, matches) || std::ranges::any_of(op.results, matches);
}

Values Rewriter::copy(const Op& op) {
  if (is_routine(op)) {
    return parts_from(builder_.add(op.name, whole_types_of(op.results), wholes_of(op.operands), op.attributes, {}));
  }
  std::vector<stablehlo::Region> regions;
  regions.reserve(op.regions.size());
  for (const stablehlo::Region& region : op.regions) regions.push_back(copy(region));
  return builder_.add(op.name, part_types_of(op.results), parts_of(op.operands), op.attributes, std::move(regions));
}

stablehlo::Region Rewriter::copy(const stablehlo::Region& region) {
  return builder_.region(part_types_of(region.arguments),
                         [&](const Values& arguments) { return splice(region, arguments); });
}

Values Rewriter::splice(const stablehlo::Region& region, const Values& arguments) {
  bind(region.arguments, arguments);
  for (const Op& op : region.ops) {
    // The ops of JAX's own functions have no origin, so they take their call's.
    Location location = op.location;
    if (!location.origin) location.origin = frame_.origin;
    builder_.set_location(location);
    bind(op.results, rewrite(op));
  }
  return parts_of(region.results);
}

Values Rewriter::splice(const stablehlo::Function& callee, const Values& arguments) {
  Frame caller =
      std::exchange(frame_, {&callee, std::vector<Values>(callee.value_types.size()), builder_.location().origin});
  Values results = splice(callee.body, arguments);
  frame_ = std::move(caller);
  return results;
}

void Rewriter::bind(const Ids& values, const Values& parts) {
  size_t next = 0;
  for (const stablehlo::ValueId value : values) {
    Values bound;
    for (const TensorType& type : part_types(type_of(value))) {
      bound.push_back(spread(parts.at(next++), type.shape));
      STEPPE_INVARIANT(bound.back().element() == type.element);
    }
    frame_.parts[value] = std::move(bound);
  }
  STEPPE_INVARIANT(next == parts.size());
}

Values Rewriter::parts_from(const Values& wholes) {
  Values parts;
  for (const Value whole : wholes) append(parts, to_parts(whole));
  return parts;
}

Values Rewriter::wholes_of(const Ids& values) {
  Values wholes;
  for (const stablehlo::ValueId value : values) wholes.push_back(to_whole(parts_of(value), type_of(value)));
  return wholes;
}

Types Rewriter::whole_types_of(const Ids& values) const {
  Types types;
  for (const stablehlo::ValueId value : values) types.push_back(type_of(value));
  return types;
}

}  // namespace steppe::legalize
