#include "base/whole_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <random>

#include "base/descriptor.h"
#include "base/log.h"

namespace steppe {
namespace {

constexpr std::string_view kPrefix = ".steppe-";
constexpr std::string_view kSuffix = ".tmp";
constexpr size_t kDigits = 8;

std::error_code last_error() { return {errno == 0 ? EIO : errno, std::generic_category()}; }

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

struct CloseListing {
  void operator()(DIR* listing) const { closedir(listing); }
};

// One try at writing a file.
class Draft {
 public:
  Draft(int folder, NewFile kind) : folder_(folder), kind_(kind) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!hidden_name_.empty()) unlinkat(folder_, hidden_name_.c_str(), 0);
  }

  // Gives nothing if the system cannot make or link a file without a name.
  std::optional<std::error_code> write_unnamed(const std::string& name, const FillFile& fill) {
    if (!open(".", O_TMPFILE)) return std::nullopt;
    if (!write(fill)) return last_error();
    // Linking the descriptor itself needs a privilege before Linux 6.10.
    const std::string self = fmt::format("/proc/self/fd/{}", fileno(file_.get()));
    const auto link = [&](const std::string& to) {
      return linkat(AT_FDCWD, self.c_str(), folder_, to.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link(name)) return std::error_code();
    if (errno != EEXIST || !take_hidden_name(link)) return std::nullopt;
    return rename(name);
  }

  std::error_code write_named(const std::string& name, const FillFile& fill) {
    const auto create = [&](const std::string& hidden) { return open(hidden.c_str(), O_CREAT | O_EXCL); };
    return take_hidden_name(create) && write(fill) ? rename(name) : last_error();
  }

 private:
  // The lock shows that the writer lives. Where there are no locks, nobody else gets one either.
  bool open(const char* name, int flags) {
    Descriptor descriptor(openat(folder_, name, flags | O_WRONLY | O_CLOEXEC, kind_.mode));
    if (!descriptor.is_open()) return false;
    flock(descriptor.get(), LOCK_EX | LOCK_NB);
    file_.reset(fdopen(descriptor.get(), "wb"));
    if (file_) descriptor.release();
    return file_ != nullptr;
  }

  bool write(const FillFile& fill) const {
    errno = 0;
    return fill(file_.get()) && std::fflush(file_.get()) == 0 &&
           (!kind_.outlasts_power_cut || fsync(fileno(file_.get())) == 0);
  }

  bool take_hidden_name(const std::function<bool(const std::string&)>& take) {
    std::string name;
    do {
      name = fmt::format("{}{:0{}x}{}", kPrefix, std::random_device()(), kDigits, kSuffix);
      if (take(name)) hidden_name_ = name;
    } while (hidden_name_.empty() && errno == EEXIST);
    return !hidden_name_.empty();
  }

  std::error_code rename(const std::string& name) {
    if (renameat(folder_, hidden_name_.c_str(), folder_, name.c_str()) != 0) return last_error();
    hidden_name_.clear();
    return {};
  }

  int folder_;
  NewFile kind_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  std::string hidden_name_;
};

}  // namespace

std::error_code write_whole_file(int folder, const std::string& name, const FillFile& fill, NewFile kind) {
  // Another process may take a hidden file for a dead writer's: before it is locked, or from another machine.
  constexpr int kTries = 4;
  std::error_code error;
  for (int i = 0; i < kTries; ++i) {
    const std::optional<std::error_code> unnamed = Draft(folder, kind).write_unnamed(name, fill);
    if (!unnamed) log(LogLevel::kDebug, "{} is written under a hidden name, as it cannot go without one", name);
    error = unnamed ? *unnamed : Draft(folder, kind).write_named(name, fill);
    if (error != std::errc::no_such_file_or_directory) break;
  }
  return error;
}

bool is_unfinished_file(std::string_view name) {
  const size_t end = kPrefix.size() + kDigits;
  return name.starts_with(kPrefix) && name.find_first_not_of("0123456789abcdef", kPrefix.size()) == end &&
         name.substr(end) == kSuffix;
}

void remove_unfinished_files(int folder) {
  Descriptor readable(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const std::unique_ptr<DIR, CloseListing> listing(readable.is_open() ? fdopendir(readable.get()) : nullptr);
  if (!listing) return;
  readable.release();
  while (const dirent* entry = readdir(listing.get())) {
    if (!is_unfinished_file(entry->d_name)) continue;
    const Descriptor file(openat(folder, entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file.is_open() && flock(file.get(), LOCK_SH | LOCK_NB) == 0 && unlinkat(folder, entry->d_name, 0) == 0)
      log(LogLevel::kInfo, "removed {}, which a killed process left unfinished", entry->d_name);
  }
}

}  // namespace steppe
