// The pieces of the HTML page that its files share.
#pragma once

#include "compiler/explain/report.h"

namespace steppe::compiler {

// For text and for quoted attributes.
std::string escaped(std::string_view text);

// The style class for how near a kernel is to its floor: "near", "middle", "far" or "unknown".
std::string_view grade_of(const Timing& timing);

// An SVG plot of each timed kernel's rate against its operations per byte. Empty if there is none to plot.
std::string roofline_of(const Report& report);

}  // namespace steppe::compiler
