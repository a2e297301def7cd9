#pragma once

#include "cli/commands.h"

namespace steppe::cli {

// Checks and times each kind of kernel on a GPU, and writes a report. Returns false if any fails.
bool check_device(const Options& options);

}  // namespace steppe::cli
