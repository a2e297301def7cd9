#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

namespace steppe::runtime {
namespace {

namespace fs = std::filesystem;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

enum class Version : std::uint8_t { kOne, kTwo };

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

// Lines are "ID:CONTROLLERS:PATH", with no controllers in version 2.
std::optional<fs::path> own_group(const fs::path& root, Version version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path)) {
    if (version == Version::kTwo ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

double quota_in(const fs::path& folder, Version version) {
  // Having no quota is written "max" or -1.
  double quota = 0;
  double period = 0;
  if (version == Version::kTwo) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

// `folder` is where the group `mounted` is seen.
double quota_down_to(const fs::path& group, const fs::path& mounted, fs::path folder, Version version) {
  double tightest = quota_in(folder, version);
  for (const fs::path& name : group.lexically_relative(mounted)) {
    if (name == "..") break;
    folder /= name;
    tightest = std::min(tightest, quota_in(folder, version));
  }
  return tightest;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  double tightest = kUnlimited;
  // Lines are "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS".
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string unused;
    std::string mounted;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> mounted >> mount_point;
    std::istringstream(line.substr(separator)) >> unused >> type >> unused >> options;
    const Version version = type == "cgroup2" ? Version::kTwo : Version::kOne;
    if (version == Version::kOne && !lists_cpu(options)) continue;
    if (const std::optional<fs::path> group = own_group(root, version)) {
      const fs::path folder = root / fs::path(mount_point).relative_path();
      tightest = std::min(tightest, quota_down_to(*group, mounted, folder, version));
    }
  }
  return tightest < kUnlimited ? std::optional(tightest) : std::nullopt;
}

}  // namespace steppe::runtime
