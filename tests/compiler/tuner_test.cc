// The tuner under a clock that advances by one tick whenever it is read. The runtime reads it after each block, so a
// plan's time is its count of blocks.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/interrupt.h"
#include "compiler/convolution_text.h"
#include "compiler/disk_cache.h"
#include "compiler/memory_cache.h"
#include "compiler/work.h"
#include "reference/compare.h"
#include "runtime/thread_pool.h"
#include "support/arrays.h"

namespace steppe::test {
namespace {

using compiler::TuningStatistics;
using testing::HasSubstr;
using testing::Not;

constexpr double kTick = 1e-4;
// The same on every host.
const kernel::CpuTarget kTarget{.threads = 4};

// Three products, of which the first two are alike.
const std::string kProducts =
    with(R"(
func.func @main(%a: $A, %b: $A, %w: $W, %c: $C) -> ($A, $A, $C) {
  %0 = stablehlo.dot_general %a, %w, contracting_dims = [1] x [0] : ($A, $W) -> $A
  %1 = stablehlo.dot_general %b, %w, contracting_dims = [1] x [0] : ($A, $W) -> $A
  %2 = stablehlo.dot_general %c, %w, contracting_dims = [1] x [0] : ($C, $W) -> $C
  return %0, %1, %2 : $A, $A, $C
})",
         {{"$A", "tensor<4000x64xf32>"}, {"$W", "tensor<64x64xf32>"}, {"$C", "tensor<3000x64xf32>"}});

class Tuner : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "steppe-tuner-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override {
    set_interrupt_check(nullptr);
    std::filesystem::remove_all(folder_);
  }

  CompiledProgram compile(const std::string& source, double seconds) {
    ticks_ = 0;
    compiler::Settings settings{.target = kTarget,
                                .cache = {memory_, std::make_shared<compiler::DiskCache>(folder_)},
                                .tuning = {seconds, [&] { return kTick * static_cast<double>(++ticks_); }}};
    return compiler::compile_module(stablehlo::read_module(source), settings);
  }

  double seconds_taken() const { return kTick * static_cast<double>(ticks_); }

 private:
  // One thread does the work of all four, so the clock is read in the same order on every run.
  runtime::BorrowedTeam team_{
      {[](void (*work)(void*), void* data, unsigned, unsigned) { work(data); }, [] { return 0; }, 4}};
  std::filesystem::path folder_;
  std::shared_ptr<compiler::MemoryCache> memory_ = std::make_shared<compiler::MemoryCache>();
  std::atomic<int64_t> ticks_ = 0;
};

int64_t count_blocks(const CompiledProgram& program) {
  int64_t total = 0;
  for (const Step& step : program.executable.list().steps) {
    int64_t blocks = 1;
    for (const GridAxis& axis : std::get<Launch>(step).grid) blocks *= axis.count;
    total += blocks;
  }
  return total;
}

TEST_F(Tuner, KeepsOneDeadlineForTheWholeProgram) {
  for (const double seconds : {0.03, 0.06, 0.12}) {
    const TuningStatistics tuning = compile(kProducts, seconds).statistics.tuning;
    EXPECT_EQ(tuning.kernels, 2);
    EXPECT_GT(tuning.runs, 0);
    EXPECT_THAT(seconds_taken(), testing::AllOf(testing::Gt(0.9 * seconds), testing::Lt(1.1 * seconds)));
  }
}

TEST_F(Tuner, FindsWhatIsFasterOnItsClockAndStaysRight) {
  const CompiledProgram tuned = compile(kProducts, 6);
  EXPECT_EQ(tuned.statistics.tuning.improved, 2);
  EXPECT_LT(count_blocks(tuned), count_blocks(compile(kProducts, 0)));
  EXPECT_THAT(describe(tuned), HasSubstr("chosen      by tuning among"));
  const stablehlo::Module module = stablehlo::read_module(kProducts);
  const std::vector<Array> arguments = random_arguments_for(module, 0);
  const std::vector<Array> results = run_guarded(tuned.executable, arguments, GuardSide::kEnd);
  EXPECT_TRUE(reference::check_results(module, views_of(arguments), results).passed());
}

TEST_F(Tuner, StopsLosersTriesEqualCodeOnceAndEndsWhenNothingIsLeft) {
  const TuningStatistics tuning = compile(ConvolutionText{64, 8, 8, {2000}, {1}}.program(), 1000).statistics.tuning;
  EXPECT_GT(tuning.duplicates, 0);
  EXPECT_GT(2 * tuning.stopped_runs, tuning.candidates);
  EXPECT_LT(seconds_taken(), 100);
}

TEST(Probe, StopsARunAtTheFirstBlockPastItsDeadline) {
  const stablehlo::Module module = stablehlo::read_module(kProducts);
  const CompiledProgram program = compiler::compile_module(module, {.target = kTarget});
  ASSERT_GT(count_blocks(program), 20);
  std::atomic<int> now = 0;
  runtime::Probe probe{[&] { return static_cast<double>(++now); }, 6};
  program.executable.call(views_of(random_arguments_for(module, 0)), {}, &probe);
  EXPECT_TRUE(probe.is_late);
  EXPECT_LE(now, 6 + (2 * 4) + 1);  // each thread may just have begun a block
}

TEST_F(Tuner, RemembersItsChoicesForLaterTuningsOnly) {
  const std::string untuned = describe(compile(kProducts, 0));
  const std::string tuned = describe(compile(kProducts, 3));
  ASSERT_NE(tuned, untuned);
  for (const double seconds : {3.0, 0.5}) {
    const CompiledProgram again = compile(kProducts, seconds);
    EXPECT_EQ(again.statistics.tuning.remembered, 2);
    EXPECT_EQ(again.statistics.tuning.runs, 0);
    EXPECT_EQ(describe(again), tuned);
  }
  EXPECT_EQ(describe(compile(kProducts, 0)), untuned);
  const int64_t blocks = count_blocks(compile(kProducts, 3));
  const CompiledProgram longer = compile(kProducts, 4);
  EXPECT_GT(longer.statistics.tuning.runs, 0);
  EXPECT_LE(count_blocks(longer), blocks);
}

TEST_F(Tuner, KeepsWhatItFoundBeforeAnInterrupt) {
  static int checks_left;
  checks_left = 60;
  set_interrupt_check([](steppe::Work work) {
    if (work == steppe::Work::kDispensable && --checks_left == 0) throw std::logic_error("interrupted");
  });
  EXPECT_THROW(compile(kProducts, 100), std::logic_error);
  const CompiledProgram resumed = compile(kProducts, kTick);
  EXPECT_EQ(resumed.statistics.tuning.remembered, 0);
  EXPECT_GT(resumed.statistics.tuning.improved, 0);
}

TEST_F(Tuner, LeavesTinyKernelsAlone) {
  const CompiledProgram program = compile(ConvolutionText{1, 2, 2, {9}, {3}}.program(), 5);
  EXPECT_EQ(program.statistics.tuning.runs, 0);
  EXPECT_THAT(describe(program), Not(HasSubstr("by tuning")));
}

}  // namespace
}  // namespace steppe::test
