#include "runtime/memory_nodes.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <string>

namespace steppe::runtime {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(MemoryNodes, KeepNeighbouringThreadsTogetherWithinTheAffinity) {
  std::string root = testing::TempDir() + "steppe-root-XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  EXPECT_THAT(processors_for_threads(std::vector{0, 1}, root), IsEmpty());
  // Some machines number their processors across the nodes.
  for (int processor = 0; processor < 6; ++processor) {
    std::filesystem::create_directories(root + "/sys/devices/system/cpu/cpu" + std::to_string(processor) + "/node" +
                                        std::to_string(processor % 2));
  }
  const std::vector even{0, 2, 4};
  const std::vector odd{1, 5};
  EXPECT_THAT(processors_for_threads(std::vector{0, 1, 2, 4, 5}, root), ElementsAre(even, even, even, odd, odd));
  EXPECT_THAT(processors_for_threads(even, root), IsEmpty());
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace steppe::runtime
