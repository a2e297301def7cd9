// All that compiling gave, as bytes. Only the build that wrote them reads them, so their layout may change at will.
#pragma once

#include "compiler/pipeline.h"

namespace steppe::compiler::saved {

struct Code {
  LaunchList list;
  std::vector<std::string> images;
  Statistics statistics;
  std::vector<schedule::KernelReport> kernels;
  std::string name;
};

std::string encode(Code code);

// Time and memory are in proportion to the size, whatever it claims. Throws InputError.
Code decode(std::string_view bytes);

}  // namespace steppe::compiler::saved
