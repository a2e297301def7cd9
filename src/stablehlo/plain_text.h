#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace steppe::stablehlo {

// A program's text as UTF-8 with line feeds, without a byte-order mark or the Markdown around it, and with each line
// where it was. Nothing if it is that already. Throws SourceError unless it is in UTF-8 or as its mark says.
std::optional<std::string> plain_text(std::string_view source);

// As UTF-8 that `plain_text` accepts, where only comments and strings hold what it would refuse.
std::string with_invalid_bytes_escaped(std::string_view source);

}  // namespace steppe::stablehlo
