#include "cli/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>

#include "steppe/error.h"

namespace steppe::cli {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

std::string read_file(const std::string& path) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  std::string contents;
  std::array<char, 1U << 16U> chunk{};
  while (file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file));
  }
  if (file == nullptr || std::ferror(file) != 0) {
    const char* reason = std::strerror(errno);
    throw InputError(fmt::format("cannot read {}: {}", display_name(path), reason));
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

bool write_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file) return false;
  for (const std::string_view piece : pieces) {
    if (std::fwrite(piece.data(), 1, piece.size(), file.get()) != piece.size()) return false;
  }
  return std::fflush(file.get()) == 0;
}

}  // namespace steppe::cli
