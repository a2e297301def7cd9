#include "stablehlo/read.h"

#include "stablehlo/bytecode/read_bytecode.h"
#include "stablehlo/parse_module.h"
#include "stablehlo/verify.h"

namespace steppe::stablehlo {

Module read_module(std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  Module module = bytecode::is_bytecode(source) ? bytecode::read_bytecode(source) : parse_module(source);
  verify(module);
  return module;
}

}  // namespace steppe::stablehlo
