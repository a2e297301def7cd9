#include "base/files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <utility>

#include "steppe/error.h"

namespace steppe {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_reading(std::string_view name) {
  const char* reason = std::strerror(errno);
  throw InputError(fmt::format("cannot read {}: {}", name, reason));
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail_reading(path.native());
  return read_stream(file.get(), path.native(), most_bytes);
}

std::string read_stream(std::FILE* stream, std::string_view name, std::int64_t most_bytes) {
  const auto check_size = [&](auto bytes) {
    if (std::cmp_greater(bytes, most_bytes))
      throw InputError(fmt::format("{} is too large, expected at most {} bytes", name, most_bytes));
  };
  std::string contents;
  if (struct stat status{}; fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode)) {
    check_size(status.st_size);
    contents.reserve(status.st_size);
  }
  std::array<char, 1U << 16U> chunk{};
  while (std::feof(stream) == 0) {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream);
    if (std::ferror(stream) != 0) fail_reading(name);
    check_size(contents.size() + count);
    contents.append(chunk.data(), count);
  }
  return contents;
}

void write_atomically(const std::filesystem::path& path, const std::function<bool(const std::string&)>& write) {
  const std::string temporary = path.parent_path() / fmt::format(".steppe-{:08x}.tmp", std::random_device()());
  const File file(std::fopen(temporary.c_str(), "wbx"));
  try {
    if (!file || !write(temporary) || fsync(fileno(file.get())) != 0 ||
        std::rename(temporary.c_str(), path.c_str()) != 0) {
      const char* reason = std::strerror(errno);
      throw Error(fmt::format("cannot write {}: {}", path.string(), reason));
    }
  } catch (...) {
    if (file) std::remove(temporary.c_str());
    throw;
  }
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces) {
  write_atomically(path, [&](const std::string& temporary) {
    const File file(std::fopen(temporary.c_str(), "wb"));
    if (!file) return false;
    for (const std::string_view piece : pieces) {
      if (std::fwrite(piece.data(), 1, piece.size(), file.get()) != piece.size()) return false;
    }
    return std::fflush(file.get()) == 0;
  });
}

}  // namespace steppe
