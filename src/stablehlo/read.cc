#include "stablehlo/read.h"

#include "stablehlo/bytecode/read_bytecode.h"
#include "stablehlo/parse_module.h"
#include "stablehlo/plain_text.h"
#include "stablehlo/verify.h"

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

}  // namespace

Module read_module(std::string_view source) {
  Module module = bytecode::is_bytecode(source) ? bytecode::read_bytecode(source) : parse_text(source);
  verify(module);
  if (module.is_for_xla) {
    for (Function& function : module.functions) follow_xla_scatter(function.body);
  }
  return module;
}

}  // namespace steppe::stablehlo
