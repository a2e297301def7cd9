// Writes a file so that readers see the old one or all of the new one, and so that a killed writer leaves no other.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>

namespace steppe {

// Fills an empty file, and may be asked to fill another. Returns false, with errno set, if it fails.
using FillFile = std::function<bool(std::FILE*)>;

struct NewFile {
  mode_t mode = 0666;
  bool outlasts_power_cut = true;
};

// The file has no name until it is whole. It needs a hidden one for the instant in which it replaces another, as Linux
// links only to free names, and all the while on a file system without O_TMPFILE.
std::error_code write_whole_file(int folder, const std::string& name, const FillFile& fill, NewFile kind = {});

bool is_unfinished_file(std::string_view name);

// Those whose writers are dead, as far as this process may list and remove them.
void remove_unfinished_files(int folder);

}  // namespace steppe
