#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace steppe::cli {

// "-" is standard input. Throws InputError.
std::string read_file(const std::string& path);
std::string display_name(const std::string& path);

// `write` fills a temporary file, and returns false, with errno set, if it fails. Readers of `path` see the old file
// or the whole new one. Throws Error.
void write_atomically(const std::filesystem::path& path,
                      const std::function<bool(const std::string& temporary)>& write);

// Returns false if it fails.
bool write_file(const std::string& path, std::initializer_list<std::string_view> pieces);

}  // namespace steppe::cli
