#include "compiler/disk_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/arithmetic.h"
#include "base/log.h"
#include "base/whole_file.h"
#include "compiler/private_folder.h"
#include "steppe/error.h"

namespace steppe::compiler {
namespace {

using codegen::Fingerprint;

// An entry holds a checksum of the rest, its key, and its contents. Its name is its key and this suffix.
constexpr std::string_view kSuffix = ".kernel";
constexpr size_t kKeyDigits = 32;

// Grows by a byte for each block that is stored, so its size tells any process when to trim, without a scan or a lock.
constexpr const char* kTally = "steppe.tally";
constexpr int64_t kBlockBytes = 4096;

// An entry's time says when it was last used, to within this.
constexpr std::chrono::seconds kTimePrecision = std::chrono::hours(1);

int64_t blocks_of(int64_t bytes) { return std::max<int64_t>(ceil_div(bytes, kBlockBytes), 1); }

std::string name_of(const Fingerprint& key) { return fmt::format("{:016x}{:016x}{}", key[0], key[1], kSuffix); }

std::string bytes_of(const Fingerprint& value) { return {reinterpret_cast<const char*>(value.data()), sizeof value}; }

std::string encode(const Fingerprint& key, std::string_view contents) {
  const std::string checked = bytes_of(key).append(contents);
  return bytes_of(codegen::fingerprint(checked)) + checked;
}

// Also those that a writer has not finished, or never will.
std::vector<PrivateFolder::File> entries_in(const PrivateFolder& folder) {
  std::vector<PrivateFolder::File> files = folder.files();
  std::erase_if(files, [](const PrivateFolder::File& file) {
    const std::string_view name = file.name;
    const bool is_entry =
        name.find_first_not_of("0123456789abcdef") == kKeyDigits && name.substr(kKeyDigits) == kSuffix;
    return !is_entry && !is_unfinished_file(name);
  });
  return files;
}

std::optional<PrivateFolder> open_traces(const std::filesystem::path& kernels) {
  return PrivateFolder::open(kernels.parent_path() / "traces");
}

std::vector<PrivateFolder::File> traces_in(const PrivateFolder& folder) {
  std::vector<PrivateFolder::File> files = folder.files();
  std::erase_if(files, [](const PrivateFolder::File& file) { return !file.name.ends_with(".trace"); });
  return files;
}

DiskCache::Usage usage_of(const std::vector<PrivateFolder::File>& entries) {
  DiskCache::Usage usage{.entries = std::ssize(entries)};
  for (const PrivateFolder::File& entry : entries) usage.bytes += blocks_of(entry.bytes) * kBlockBytes;
  return usage;
}

DiskCache::Usage remove(const PrivateFolder& folder, const std::vector<PrivateFolder::File>& entries) {
  for (const PrivateFolder::File& entry : entries) folder.remove(entry.name);
  return usage_of(entries);
}

// Keeps the most recently used entries, up to three quarters of the limit, so that scans are rare.
void trim(const PrivateFolder& folder, int64_t limit) {
  // What others add from here on is counted at least once.
  folder.remove(kTally);
  std::vector<PrivateFolder::File> entries = entries_in(folder);
  std::ranges::sort(entries, std::greater(), &PrivateFolder::File::modified);
  int64_t seen = 0;
  int64_t kept = 0;
  for (const PrivateFolder::File& entry : entries) {
    seen += blocks_of(entry.bytes);
    if (seen * kBlockBytes <= limit / 4 * 3) {
      kept = seen;
    } else {
      folder.remove(entry.name);
    }
  }
  folder.grow(kTally, kept);
}

}  // namespace

DiskCache::DiskCache(const std::filesystem::path& root, int64_t limit) : folder_(root / "kernels"), limit_(limit) {}

std::optional<std::string> DiskCache::load(const Fingerprint& key) const {
  try {
    const std::optional<PrivateFolder> folder = PrivateFolder::open(folder_);
    const std::optional<std::string> stored =
        folder ? folder->read(name_of(key), limit_, kTimePrecision) : std::nullopt;
    if (!stored) return std::nullopt;
    std::string contents = stored->substr(std::min(2 * sizeof key, stored->size()));
    if (*stored == encode(key, contents)) return contents;
    log(LogLevel::kInfo, "kernel cache: {} is damaged, so its code is compiled again",
        (folder_ / name_of(key)).string());
  } catch (const Error& error) {
    log(LogLevel::kInfo, "kernel cache: {}, so the code is compiled again", error.what());
  }
  return std::nullopt;
}

void DiskCache::store(const Fingerprint& key, std::string_view contents) const {
  try {
    const PrivateFolder folder = PrivateFolder::create(folder_);
    const std::string entry = encode(key, contents);
    const int64_t blocks = blocks_of(std::ssize(entry));
    const int64_t tally = folder.grow(kTally, blocks);
    // Nothing is flushed: the checksum finds what a power cut leaves.
    folder.replace(name_of(key), entry);
    if (tally * kBlockBytes > limit_) trim(folder, limit_);
  } catch (const Error& error) {
    log(LogLevel::kInfo, "kernel cache: {}, so the code is not saved", error.what());
  }
}

DiskCache::Usage DiskCache::usage() const {
  const std::optional<PrivateFolder> folder = PrivateFolder::open(folder_);
  return folder ? usage_of(entries_in(*folder)) : Usage();
}

DiskCache::Usage DiskCache::clear() const {
  const std::optional<PrivateFolder> folder = PrivateFolder::open(folder_);
  if (!folder) return {};
  folder->remove(kTally);
  return remove(*folder, entries_in(*folder));
}

DiskCache::Usage DiskCache::usage_of_traces() const {
  const std::optional<PrivateFolder> folder = open_traces(folder_);
  return folder ? usage_of(traces_in(*folder)) : Usage();
}

DiskCache::Usage DiskCache::clear_traces() const {
  const std::optional<PrivateFolder> folder = open_traces(folder_);
  return folder ? remove(*folder, traces_in(*folder)) : Usage();
}

}  // namespace steppe::compiler
