#include "stablehlo/read.h"

#include <algorithm>
#include <numeric>

#include "stablehlo/bytecode/read_bytecode.h"
#include "stablehlo/dynamic/refine.h"
#include "stablehlo/normalize.h"
#include "stablehlo/parse_module.h"
#include "stablehlo/plain_text.h"

namespace steppe::stablehlo {

namespace {

// The specification drops the part of a window that lies outside. XLA drops all of it, and JAX's gradients rely on
// that.
void follow_xla_scatter(Region& region) {
  for (Op& op : region.ops) {
    if (op.name == "scatter") op.attributes["drops_whole_windows"] = int64_t{1};
    for (Region& inner : op.regions) follow_xla_scatter(inner);
  }
}

Module parse_text(std::string_view source) {
  const std::optional<std::string> plain = plain_text(source);
  return parse_module(plain ? std::string_view(*plain) : source);
}

Module verified(Module module) {
  normalize(module);
  if (module.is_for_xla) {
    for (Function& function : module.functions) follow_xla_scatter(function.body);
  }
  return module;
}

}  // namespace

Module read_maybe_dynamic(std::string_view source) {
  Module module = bytecode::is_bytecode(source) ? bytecode::read_bytecode(source) : parse_text(source);
  if (has_dynamic_arguments(module)) return module;
  const auto has_dynamic_values = [](const Function& function) {
    return std::ranges::any_of(function.value_types, is_dynamic);
  };
  if (std::ranges::none_of(module.functions, has_dynamic_values)) return verified(std::move(module));
  index::Assumptions none({}, 0);
  return at_sizes(module, none, {});
}

Module read_module(std::string_view source) {
  Module module = read_maybe_dynamic(source);
  if (has_dynamic_arguments(module))
    throw SourceError(module.main().location, "its arguments have dynamic sizes, expected fixed ones here");
  return module;
}

Module read_module(std::string_view source, std::span<const TensorType> arguments) {
  Module module = read_maybe_dynamic(source);
  if (!has_dynamic_arguments(module)) return module;
  const std::vector<int64_t> sizes = dynamic_sizes_in(module, arguments);
  std::vector<int> symbols(sizes.size());
  std::iota(symbols.begin(), symbols.end(), 0);
  index::Assumptions fixed(sizes, ~index::SizeSet{0});
  return at_sizes(module, fixed, symbols);
}

bool has_dynamic_arguments(const Module& module) {
  return std::ranges::any_of(types_of(module.main(), module.main().body.arguments), is_dynamic);
}

std::vector<int64_t> dynamic_sizes_in(const Module& module, std::span<const TensorType> arguments) {
  const Function& main = module.main();
  STEPPE_INVARIANT(arguments.size() == main.body.arguments.size());
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& declared = main.value_types[main.body.arguments[i]];
    STEPPE_INVARIANT(is_instance(arguments[i], declared));
    for (size_t axis = 0; axis < declared.shape.size(); ++axis) {
      if (declared.shape[axis] == kDynamicSize) sizes.push_back(arguments[i].shape[axis]);
    }
  }
  return sizes;
}

Module at_sizes(const Module& module, index::Assumptions& assumptions, std::span<const int> symbols) {
  return verified(refine(module, assumptions, symbols));
}

}  // namespace steppe::stablehlo
