// A file that the command line names, where "-" is standard input.
#pragma once

#include "base/files.h"

namespace steppe::cli {

inline std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

inline std::string read_input(const std::string& path, std::int64_t most_bytes) {
  return path == "-" ? read_stream(stdin, display_name(path), most_bytes) : read_file(path, most_bytes);
}

}  // namespace steppe::cli
