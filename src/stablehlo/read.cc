#include "stablehlo/read.h"

#include "stablehlo/parse_module.h"
#include "stablehlo/verify.h"

namespace steppe::stablehlo {

Module read_module(std::string_view source) {
  if (source.starts_with("ML\xEFR")) {
    throw SourceError({1, 1},
                      "got MLIR bytecode, expected StableHLO text: export the program with "
                      "jax.jit(f).lower(...).as_text()");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  Module module = parse_module(source);
  verify(module);
  return module;
}

}  // namespace steppe::stablehlo
