#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace steppe {

// These throw InputError, also for more than `most_bytes`. A file of known size is refused before it is read.
std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes);
std::string read_stream(std::FILE* stream, std::string_view name, std::int64_t most_bytes);

// `write` fills a temporary file, and returns false, with errno set, if it fails. Readers of `path` see the old file
// or the whole new one. Throws Error.
void write_atomically(const std::filesystem::path& path,
                      const std::function<bool(const std::string& temporary)>& write);
// The same, for these bytes.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

}  // namespace steppe
