#pragma once

#include <filesystem>
#include <optional>

namespace steppe::runtime {

// The tightest CPU quota, in processors, on this process's control groups (v1 or v2) and their ancestors.
// `root` is the folder that holds proc/ and the mount points.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace steppe::runtime
