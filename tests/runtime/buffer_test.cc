#include "runtime/buffer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <set>
#include <vector>

#include "steppe/array.h"
#include "steppe/error.h"

namespace steppe::runtime {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kMebibyte = size_t{1} << 20U;

uintptr_t address_of(const std::shared_ptr<void>& buffer) { return reinterpret_cast<uintptr_t>(buffer.get()); }

TEST(Buffer, IsAlignedAndWritableAtEverySize) {
  for (int64_t power = 1; power <= 1 << 23; power *= 2) {
    for (const int64_t bytes : {power - 1, power, power + 1, power * 3 / 2}) {
      const std::shared_ptr<void> buffer = allocate_buffer(bytes);
      ASSERT_NE(buffer, nullptr);
      EXPECT_EQ(address_of(buffer) % 64, 0) << bytes;
      std::memset(buffer.get(), 1, bytes);
    }
  }
}

TEST(BufferPool, StaggersLargeBuffersAfterAHugePageBoundary) {
  BufferPool pool(0);
  std::set<uintptr_t> offsets;
  for (int i = 0; i < 8; ++i) offsets.insert(address_of(pool.allocate(4 * kMebibyte)) % (2 * kMebibyte));
  EXPECT_EQ(offsets.size(), 8);
  EXPECT_LT(*offsets.rbegin(), 4096);
}

TEST(BufferPool, PutsPresentPagesBeforeABuffer) {
  constexpr size_t kPage = 4096;
  BufferPool pool(0);
  for (const size_t bytes : {kMebibyte / 4, 4 * kMebibyte}) {
    const std::shared_ptr<void> buffer = pool.allocate(bytes);
    std::vector<unsigned char> pages(16);
    std::byte* first_page = static_cast<std::byte*>(buffer.get()) - (address_of(buffer) % kPage);
    ASSERT_EQ(mincore(first_page - (pages.size() * kPage), pages.size() * kPage, pages.data()), 0);
    for (const unsigned char page : pages) EXPECT_EQ(page % 2, 1) << bytes;
  }
}

TEST(BufferPool, ReusesOnlyWhatWasReleased) {
  BufferPool pool(100 * kMebibyte);
  for (size_t call = 0; call < 50; ++call) {
    const auto first = pool.allocate((3 * kMebibyte) + call);
    const auto second = pool.allocate(3 * kMebibyte);
    EXPECT_NE(address_of(first) / kMebibyte, address_of(second) / kMebibyte);
  }
  EXPECT_EQ(pool.statistics().mappings_made, 2);
}

TEST(BufferPool, KeepsNoMoreThanItsBound) {
  BufferPool pool(10 * kMebibyte);
  for (size_t mebibytes = 1; mebibytes < 20; ++mebibytes) {
    pool.allocate(mebibytes * kMebibyte);
    EXPECT_GT(pool.statistics().idle_bytes, 0);
    EXPECT_LE(pool.statistics().idle_bytes, 10 * kMebibyte);
  }
}

TEST(Array, ThatCannotBeAllocatedNamesItsSize) {
  const auto make = [](const std::vector<int64_t>& shape) {
    return [shape] { Array({ElementType::kFloat32, shape}); };
  };
  EXPECT_THAT(make({1LL << 58}), ThrowsMessage<Error>(HasSubstr("cannot allocate 1152921504606846976 bytes")));
  EXPECT_THAT(make({1LL << 40, 1LL << 40}), ThrowsMessage<InputError>(HasSubstr("more than 2^63 bytes")));
  EXPECT_THAT(make({-2, -3}), ThrowsMessage<InputError>(HasSubstr("float32[-2, -3]")));
}

}  // namespace
}  // namespace steppe::runtime
