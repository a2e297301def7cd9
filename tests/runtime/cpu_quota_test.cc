#include "runtime/cpu_quota.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace steppe::runtime {
namespace {

namespace fs = std::filesystem;

class CpuQuota : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  std::optional<double> quota() const { return cpu_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "steppe-root-XXXXXX";
};

TEST_F(CpuQuota, IsAbsentWithoutControlGroups) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(CpuQuota, IsTheTightestAlongAVersion2Hierarchy) {
  write("proc/self/mountinfo",
        "21 1 8:1 / / rw - ext4 /dev/root rw\n"
        "30 21 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  write("proc/self/cgroup", "0::/pods/one/app\n");
  write("sys/fs/cgroup/pods/one/app/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pods/other/cpu.max", "10000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/pods/one/cpu.max", "400000 100000\n");
  EXPECT_EQ(quota(), 4);
  write("sys/fs/cgroup/pods/cpu.max", "125000 50000\n");
  EXPECT_EQ(quota(), 2.5);
  write("sys/fs/cgroup/pods/one/app/cpu.max", "50000 100000\n");
  EXPECT_EQ(quota(), 0.5);
}

TEST_F(CpuQuota, FindsAVersion1GroupWhoseParentIsTheMountsRoot) {
  write("proc/self/mountinfo",
        "31 21 0:27 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 21 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc/job\n0::/\n");
  const fs::path mount = "sys/fs/cgroup/cpu,cpuacct";
  write(mount / "cpu.cfs_quota_us", "-1\n");
  write(mount / "cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write(mount / "cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(quota(), 3);
  write(mount / "job/cpu.cfs_quota_us", "150000\n");
  write(mount / "job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), 1.5);
}

TEST_F(CpuQuota, IgnoresDamagedFiles) {
  write("proc/self/mountinfo", "30 21 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n - cgroup\n");
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "100000 0\n");
  EXPECT_EQ(quota(), std::nullopt);
}

}  // namespace
}  // namespace steppe::runtime
