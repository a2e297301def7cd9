#pragma once

#include <string>

#include "steppe/array.h"

namespace steppe::cli {

// One line: the type, and then the elements if they are few, else their range and mean.
std::string summarize(const Array& array);

}  // namespace steppe::cli
