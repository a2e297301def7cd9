#include "compiler/private_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/whole_file.h"
#include "steppe/error.h"

namespace steppe::compiler {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view verb, const fs::path& path, int error) {
  throw Error(fmt::format("cannot {} {}: {}", verb, path.string(), std::strerror(error)));
}

struct stat private_status(int descriptor, const fs::path& path) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("read", path, errno);
  if (status.st_uid != geteuid()) throw Error(fmt::format("{} belongs to another user", path.string()));
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error(fmt::format("other users may write to {}", path.string()));
  }
  return status;
}

std::chrono::nanoseconds modified(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

void make_folders(const fs::path& path) {
  const auto make = [&] { return mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  if (make()) return;
  if (errno == ENOENT && path.has_relative_path()) {
    make_folders(path.parent_path());
    if (make()) return;
  }
  fail("create", path, errno);
}

// Gives 0 or the error's number.
int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

struct CloseListing {
  void operator()(DIR* listing) const { closedir(listing); }
};

}  // namespace

std::optional<PrivateFolder> PrivateFolder::open(const fs::path& path) {
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.is_open()) {
    if (errno == ENOENT) return std::nullopt;
    fail("open", path, errno);
  }
  private_status(folder.get(), path);
  return PrivateFolder(path, std::move(folder));
}

PrivateFolder PrivateFolder::create(const fs::path& path) {
  if (std::optional<PrivateFolder> folder = open(path)) return std::move(*folder);
  make_folders(path);
  if (std::optional<PrivateFolder> folder = open(path)) return std::move(*folder);
  fail("create", path, ENOENT);
}

// A pipe in a file's place must not block.
Descriptor PrivateFolder::open_file(const std::string& name, int flags) const {
  return Descriptor(
      openat(folder_.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR));
}

std::optional<std::string> PrivateFolder::read(const std::string& name, std::int64_t most_bytes,
                                               std::chrono::seconds stale) const {
  const fs::path path = path_ / name;
  const Descriptor file = open_file(name, O_RDONLY);
  if (!file.is_open()) {
    if (errno == ENOENT) return std::nullopt;
    fail("read", path, errno);
  }
  const struct stat status = private_status(file.get(), path);
  if (status.st_size > most_bytes) fail("read", path, EFBIG);
  std::string contents(status.st_size, '\0');
  const ssize_t size = ::read(file.get(), contents.data(), contents.size());
  if (size < 0) fail("read", path, errno);
  contents.resize(size);
  if (std::chrono::system_clock::now().time_since_epoch() - stale > modified(status)) futimens(file.get(), nullptr);
  return contents;
}

void PrivateFolder::replace(const std::string& name, std::string_view contents) const {
  const auto fill = [&](std::FILE* file) {
    return std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  };
  const std::error_code error =
      write_whole_file(folder_.get(), name, fill, {.mode = S_IRUSR | S_IWUSR, .outlasts_power_cut = false});
  if (error) fail("write", path_ / name, error.value());
}

std::int64_t PrivateFolder::grow(const std::string& name, std::int64_t bytes) const {
  const fs::path path = path_ / name;
  const Descriptor file = open_file(name, O_WRONLY | O_CREAT | O_APPEND);
  if (!file.is_open()) fail("write", path, errno);
  if (const int error = write_all(file.get(), std::string(bytes, '.'))) fail("write", path, error);
  return private_status(file.get(), path).st_size;
}

void PrivateFolder::remove(const std::string& name) const {
  if (unlinkat(folder_.get(), name.c_str(), 0) == 0 || errno == ENOENT) return;
  const int error = errno;
  fail("remove", path_ / name, error);
}

std::vector<PrivateFolder::File> PrivateFolder::files() const {
  const std::unique_ptr<DIR, CloseListing> listing(opendir(path_.c_str()));
  if (!listing) fail("list", path_, errno);
  std::vector<File> files;
  while (const dirent* entry = readdir(listing.get())) {
    struct stat status{};
    if (fstatat(folder_.get(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode)) {
      files.push_back({entry->d_name, status.st_size, modified(status)});
    }
  }
  return files;
}

}  // namespace steppe::compiler
