#include "base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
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

OutputFolder::OutputFolder(std::filesystem::path path)
    : path_(std::move(path)), folder_(open(path_.empty() ? "." : path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (folder_.is_open()) {
    remove_unfinished_files(folder_.get());
  } else {
    why_not_open_ = {errno, std::generic_category()};
  }
}

void OutputFolder::write(const std::string& name, const FillFile& fill) const {
  std::error_code error = why_not_open_;
  if (!error && (name.empty() || name == "." || name == "..")) error = std::make_error_code(std::errc::is_a_directory);
  if (!error) error = write_whole_file(folder_.get(), name, fill);
  if (error) throw Error(fmt::format("cannot write {}: {}", (path_ / name).string(), error.message()));
}

void OutputFolder::write(const std::string& name, std::initializer_list<std::string_view> pieces) const {
  write(name, [&](std::FILE* file) {
    return std::ranges::all_of(pieces, [&](std::string_view piece) {
      return piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1;
    });
  });
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces) {
  OutputFolder(path.parent_path()).write(path.filename(), pieces);
}

}  // namespace steppe
