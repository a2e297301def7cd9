#include "library/parallel.h"

#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <atomic>

namespace steppe::test {
namespace {

TEST(Parallel, NoWorkerFlushesSubnormals) {
  const unsigned before = _mm_getcsr();
  _mm_setcsr(before | unsigned{_MM_FLUSH_ZERO_ON});
  std::atomic<int> flushing = 0;
  library::for_ranges(64, 1, 4,
                      [&](int64_t, int64_t) { flushing += (_mm_getcsr() & unsigned{_MM_FLUSH_ZERO_ON}) != 0 ? 1 : 0; });
  _mm_setcsr(before);
  EXPECT_EQ(flushing, 0);
}

}  // namespace
}  // namespace steppe::test
