#include "compiler/kernel_cache.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <set>
#include <thread>

#include "compiler/disk_cache.h"
#include "compiler/memory_cache.h"
#include "kernel/builder.h"

namespace steppe::compiler {
namespace {

namespace fs = std::filesystem;
using codegen::Fingerprint;
using ::testing::HasSubstr;

constexpr int64_t kBlock = 4096;

kernel::Function storing(int64_t value) {
  kernel::Builder builder;
  const int result = builder.add_buffer({.element = ElementType::kInt64, .written = true});
  builder.store({result, builder.index(0)}, builder.index(value));
  return builder.finish();
}

int64_t run(const runtime::LoadedFunction& function) {
  int64_t result = -1;
  const std::array<void*, 1> buffers{&result};
  function.entry(buffers.data(), nullptr, nullptr);
  return result;
}

// Checks the code too.
int count_cached(const KernelCache& cache, const std::vector<int64_t>& values) {
  std::vector<kernel::Function> functions(values.size());
  std::ranges::transform(values, functions.begin(), storing);
  const GeneratedCode code = generate_code(functions, {.threads = 2}, cache);
  for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(run(code.functions[i]), values[i]);
  return code.cached;
}

template <typename Work>
std::string log_of(Work work) {
  setenv("STEPPE_LOG", "1", 1);
  ::testing::internal::CaptureStderr();
  work();
  unsetenv("STEPPE_LOG");
  return ::testing::internal::GetCapturedStderr();
}

class Disk : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "steppe-cache-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root_ = name;
  }
  void TearDown() override { fs::remove_all(root_); }

  const fs::path& root() const { return root_; }
  KernelCache on_disk() const { return {.disk = std::make_shared<DiskCache>(root_)}; }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> paths;
    for (const auto& file : fs::directory_iterator(DiskCache(root_).folder())) {
      if (file.path().extension() == ".kernel") paths.push_back(file.path());
    }
    return paths;
  }

 private:
  fs::path root_;
};

TEST(Key, DependsOnEveryFieldAndTheInstructionSet) {
  const std::vector<std::function<void(kernel::Function&)>> changes = {
      [](auto&) {},
      [](auto& f) { f.buffers[0].element = ElementType::kUInt64; },
      [](auto& f) { f.buffers[0].space = kernel::MemorySpace::kBlock; },
      [](auto& f) { f.buffers[0].written = false; },
      [](auto& f) { f.code.back().opcode = kernel::Opcode::kScatter; },
      [](auto& f) { f.code.back().op = ScalarOp::kMultiply; },
      [](auto& f) { f.code.back().type.element = ElementType::kUInt64; },
      [](auto& f) { f.code.back().type.lanes = 2; },
      [](auto& f) { f.code.back().operands.push_back(0); },
      [](auto& f) { f.code.back().immediates.back() = int64_t{1} << 40; },
  };
  std::set<Fingerprint> keys;
  for (const auto& change : changes) {
    kernel::Function function = storing(1);
    change(function);
    for (const kernel::Isa isa : {kernel::Isa::kSse2, kernel::Isa::kAvx2})
      keys.insert(codegen::fingerprint(function, isa));
  }
  EXPECT_EQ(keys.size(), 2 * changes.size());
  EXPECT_EQ(codegen::build_id().size(), 20);
}

TEST(Memory, KeepsTheMostRecentlyUsedWithinItsLimit) {
  const KernelCache cache{.memory = std::make_shared<MemoryCache>(2 * kBlock)};
  const GeneratedCode first = generate_code(std::array{storing(7)}, {}, cache);
  EXPECT_EQ(count_cached(cache, {1}), 0);
  EXPECT_EQ(count_cached(cache, {2}), 0);
  EXPECT_EQ(count_cached(cache, {1}), 1);
  EXPECT_EQ(count_cached(cache, {3}), 0);
  EXPECT_EQ(count_cached(cache, {1, 3}), 2);
  EXPECT_EQ(count_cached(cache, {2, 7}), 0);
  EXPECT_EQ(run(first.functions[0]), 7);
}

TEST(Settings, TestsRunWithoutACache) {
  const KernelCache cache = cache_from_environment();
  EXPECT_EQ(count_cached(cache, {1}), 0);
  EXPECT_EQ(count_cached(cache, {1}), 0);
}

TEST_F(Disk, ServesALaterCompilerFromPrivateFiles) {
  EXPECT_EQ(count_cached(on_disk(), {1, 2}), 0);
  EXPECT_EQ(count_cached(on_disk(), {2, 3, 1}), 2);
  EXPECT_EQ(fs::status(on_disk().disk->folder()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entries().at(0)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Disk, RebuildsADamagedEntry) {
  count_cached(on_disk(), {2});
  const fs::path other = root() / "other";
  fs::rename(entries().at(0), other);
  count_cached(on_disk(), {1});
  const fs::path entry = entries().at(0);
  const std::vector<std::function<void()>> damages = {
      [&] { fs::resize_file(entry, 0); },
      [&] { fs::resize_file(entry, 20); },
      [&] { fs::resize_file(entry, fs::file_size(entry) - 1); },
      [&] { fs::resize_file(entry, uint64_t{1} << 32); },
      [&] { std::fstream(entry).seekp(-1, std::ios::end).put('?'); },
      [&] { fs::copy_file(other, entry, fs::copy_options::overwrite_existing); },
      [&] { fs::permissions(entry, fs::perms::all); },
      [&] { fs::remove(entry), fs::create_symlink(other, entry); },
      [&] { fs::remove(entry), mkfifo(entry.c_str(), S_IRUSR); },
  };
  for (size_t i = 0; i < damages.size(); ++i) {
    SCOPED_TRACE(i);
    damages[i]();
    EXPECT_THAT(log_of([&] { EXPECT_EQ(count_cached(on_disk(), {1}), 0); }), HasSubstr(entry.string()));
    EXPECT_EQ(log_of([&] { EXPECT_EQ(count_cached(on_disk(), {1}), 1); }), "");
  }
}

TEST_F(Disk, AFolderThatCannotBeUsedIsLogged) {
  std::ofstream(root() / "file") << "text";
  const KernelCache below_a_file{.disk = std::make_shared<DiskCache>(root() / "file")};
  EXPECT_THAT(log_of([&] { count_cached(below_a_file, {1}); }), HasSubstr("Not a directory, so the code is not saved"));

  count_cached(on_disk(), {1});
  fs::permissions(on_disk().disk->folder(), fs::perms::all);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(count_cached(on_disk(), {1}), 0); }), HasSubstr("other users may write to"));
}

TEST_F(Disk, StaysWithinItsLimitAndKeepsWhatIsUsed) {
  const DiskCache cache(root(), 16 * kBlock);
  const auto now = fs::file_time_type::clock::now();
  for (uint64_t i = 0; i < 16; ++i) cache.store({0, i}, "old");
  for (const fs::path& entry : entries()) fs::last_write_time(entry, now - std::chrono::hours(2));
  EXPECT_EQ(cache.load({0, 5}), "old");
  for (uint64_t i = 0; i < 11; ++i) cache.store({1, i}, "new");
  EXPECT_EQ(cache.load({0, 5}), "old");
  for (uint64_t i = 0; i < 11; ++i) EXPECT_EQ(cache.load({1, i}), "new");

  for (uint64_t i = 0; i < 100; ++i) {
    // Another process knows nothing of the earlier ones.
    DiskCache(root(), cache.limit()).store({2, i}, std::string(i * 1000, 'x'));
    ASSERT_LE(cache.usage().bytes, cache.limit());
  }
}

TEST_F(Disk, ClearRemovesOnlyItsOwnFiles) {
  const DiskCache cache(root());
  EXPECT_EQ(cache.clear().entries, 0);
  cache.store({1, 2}, "a");
  std::ofstream(cache.folder() / ".steppe-0123abcd.tmp") << "left by a crash";
  const std::array others = {root() / entries().at(0).filename(), cache.folder() / "my.kernel",
                             cache.folder() / (std::string(32, 'a') + ".txt"), cache.folder() / std::string(32, 'a')};
  for (const fs::path& path : others) std::ofstream(path) << "mine";
  EXPECT_EQ(cache.usage().bytes, 2 * kBlock);
  EXPECT_EQ(cache.clear().entries, 2);
  EXPECT_EQ(cache.load({1, 2}), std::nullopt);
  for (const fs::path& path : others) EXPECT_TRUE(fs::exists(path)) << path;
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.folder()), {}), 3);
}

TEST_F(Disk, ReadersNeverSeeAnUnfinishedEntry) {
  std::atomic<int> hits = 0;
  const auto work = [&] {
    const DiskCache cache(root() / "not" / "yet" / "made", 32 * kBlock);
    for (uint64_t i = 0; i < 300; ++i) {
      const std::string contents(3000 * (i % 5), static_cast<char>(i % 5));
      cache.store({0, i % 5}, contents);
      const std::optional<std::string> loaded = cache.load({0, i % 5});
      hits += loaded ? 1 : 0;
      EXPECT_EQ(loaded.value_or(contents), contents);
      if (i % 50 == 49) cache.clear();
    }
  };
  const std::string log = log_of([&] {
    const std::array threads = {std::jthread(work), std::jthread(work), std::jthread(work), std::jthread(work)};
  });
  EXPECT_THAT(log, ::testing::Not(HasSubstr("compiled again")));
  EXPECT_GT(hits, 0);
}

}  // namespace
}  // namespace steppe::compiler
