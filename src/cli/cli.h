#pragma once

#include <string>
#include <vector>

namespace steppe::cli {

// The `steppe` command. Takes the arguments after the command's name, and gives its exit code.
int run_command_line(const std::vector<std::string>& arguments);

}  // namespace steppe::cli
