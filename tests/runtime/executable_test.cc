#include "runtime/executable.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "runtime/buffer.h"
#include "steppe/error.h"

namespace steppe::runtime {
namespace {

using Kind = BufferRef::Kind;
using When = Stage::When;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TensorType int32s(std::vector<int64_t> shape) { return {ElementType::kInt32, std::move(shape)}; }

std::vector<int32_t> elements_of(const Array& array) {
  const auto* data = static_cast<const int32_t*>(array.data());
  return {data, data + array.type().element_count()};
}

// buffers[1] = buffers[0] + parameters[0], on the block of grid axis 0.
void add_parameter(void* const* buffers, const int64_t* block, const int64_t* parameters) {
  for (int64_t i = block[origin_slot(0)]; i < block[origin_slot(0)] + block[size_slot(0)]; ++i) {
    static_cast<int32_t*>(buffers[1])[i] =
        static_cast<const int32_t*>(buffers[0])[i] + static_cast<int32_t>(parameters[0]);
  }
}

Launch adding(int64_t count, BufferRef from, BufferRef to, int64_t addend, int threads = 1) {
  return {.grid = {{count, 3, std::max<int64_t>(count / 3, count > 0 ? 1 : 0)}},
          .parallel_axes = 1,
          .threads = threads,
          .stages = {{.buffers = {from, to}, .parameters = {addend}}}};
}

Executable identity(const TensorType& type) {
  return {{.arguments = {type},
           .results = {type},
           .steps = {adding(type.element_count(), {Kind::kArgument, 0}, {Kind::kResult, 0}, 0)}},
          {{add_parameter}}};
}

std::vector<int32_t> through_identity(const ArrayView& view) {
  return elements_of(identity(view.type).call({&view, 1})[0]);
}

struct Event {
  int stage;
  std::vector<int64_t> block;
  auto operator<=>(const Event&) const = default;
};

// Threads are told apart by their scratch.
struct Trace {
  std::mutex mutex;
  std::map<void*, std::vector<Event>> by_thread;
};

// Parameters: the stage's number and the grid's rank.
void record(void* const* buffers, const int64_t* block, const int64_t* parameters) {
  Trace& trace = *static_cast<Trace*>(buffers[0]);
  {
    const std::scoped_lock lock(trace.mutex);
    trace.by_thread[buffers[1]].push_back(
        {static_cast<int>(parameters[0]), {block, block + origin_slot(static_cast<int>(parameters[1]))}});
  }
  if (block[kPartSlot] == 1) std::this_thread::yield();  // uneven tasks provoke stealing
}

int64_t block_count(std::span<const GridAxis> axes) {
  int64_t count = 1;
  for (const GridAxis& axis : axes) count *= axis.count;
  return count;
}

Launch random_launch(std::mt19937& random, int threads) {
  const auto below = [&](int64_t limit) { return static_cast<int>(random() % limit); };
  Launch launch = {.threads = threads};
  const int rank = below(6);
  for (int axis = 0; axis < rank; ++axis) {
    const int count = 1 + below(6);
    const int block = 1 + below(4);
    launch.grid.push_back({((count - 1) * block) + 1 + below(2 * block), block, count});
  }
  launch.parallel_axes = below(rank + 1);
  launch.parts = 1 + below(std::min<int64_t>(5, block_count(std::span(launch.grid).subspan(launch.parallel_axes))));
  for (const When when : {When::kOnChange, When::kOnChange, When::kEveryStep, When::kLastStep}) {
    launch.stages.push_back({.when = when,
                             .watched_axes = static_cast<uint64_t>(below(1 << rank)),
                             .buffers = {{Kind::kResult, 0}, {Kind::kScratch, 0}},
                             .parameters = {std::ssize(launch.stages), rank}});
  }
  return launch;
}

struct Step {
  std::vector<int64_t> block;
  bool is_last;
};

// By the words of base/launch.h.
std::vector<Step> specified_steps(const Launch& launch) {
  const int64_t blocks = block_count(std::span(launch.grid).first(launch.parallel_axes));
  const int64_t steps = block_count(launch.grid) / blocks;
  std::vector<Step> all;
  for (int64_t task = 0; task < blocks * launch.parts; ++task) {
    const int64_t part = task / blocks;
    const int64_t begin = part * steps / launch.parts;
    const int64_t end = (part + 1) * steps / launch.parts;
    for (int64_t step = begin; step < end; ++step) {
      std::vector<int64_t> block(origin_slot(static_cast<int>(launch.grid.size())));
      block[kFirstStepSlot] = step == begin ? 1 : 0;
      block[kPartSlot] = part;
      int64_t rest = (task % blocks * steps) + step;
      for (int axis = static_cast<int>(launch.grid.size()); axis-- > 0; rest /= launch.grid[axis].count) {
        const GridAxis& along = launch.grid[axis];
        block[origin_slot(axis)] = rest % along.count * along.block;
        block[size_slot(axis)] = rest % along.count == along.count - 1 ? along.last_size() : along.block;
      }
      all.push_back({block, step == end - 1});
    }
  }
  return all;
}

// What one thread must do to take these steps.
std::vector<Event> specified_events(const Launch& launch, const std::vector<Step>& steps) {
  std::vector<Event> events;
  std::map<int, std::vector<int64_t>> last_place;
  for (const Step& step : steps) {
    for (int i = 0; i < std::ssize(launch.stages); ++i) {
      const Stage& stage = launch.stages[i];
      std::vector<int64_t> place = {0};  // unlike the empty place of a stage that has not run
      for (int axis = 0; axis < std::ssize(launch.grid); ++axis) {
        if (((stage.watched_axes >> axis) & 1U) != 0) place.push_back(step.block[origin_slot(axis)]);
      }
      if (stage.when == When::kOnChange && last_place[i] == place) continue;
      if (stage.when == When::kLastStep && !step.is_last) continue;
      last_place[i] = place;
      events.push_back({i, step.block});
    }
  }
  return events;
}

std::map<void*, std::vector<Event>> trace_of(const Launch& launch) {
  Trace trace;
  void* result = &trace;
  const Executable executable({.results = {int32s({})}, .steps = {launch}, .scratch_bytes = 1}, {{record}});
  executable.run({}, {&result, 1}, allocate_buffer);
  return trace.by_thread;
}

TEST(Launch, OneThreadTakesTheSpecifiedStepsInOrder) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Launch launch = random_launch(random, 1);
    const auto trace = trace_of(launch);
    ASSERT_EQ(trace.size(), 1);
    ASSERT_TRUE(trace.begin()->second == specified_events(launch, specified_steps(launch))) << "seed " << seed;
  }
}

TEST(Launch, ThreadsTakeEachTaskOnceAndWhole) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Launch launch = random_launch(random, 2 + static_cast<int>(seed % 4));
    const std::vector<Step> specified = specified_steps(launch);
    std::map<std::vector<int64_t>, size_t> untaken;
    for (size_t i = 0; i < specified.size(); ++i) untaken[specified[i].block] = i;

    for (const auto& [scratch, events] : trace_of(launch)) {
      std::vector<Step> taken;
      size_t previous = 0;
      for (const Event& event : events) {
        if (launch.stages[event.stage].when != When::kEveryStep) continue;
        const auto step = untaken.extract(event.block);
        ASSERT_FALSE(step.empty()) << "seed " << seed;
        ASSERT_TRUE(event.block[kFirstStepSlot] == 1 || step.mapped() == previous + 1) << "seed " << seed;
        previous = step.mapped();
        taken.push_back(specified[previous]);
      }
      ASSERT_TRUE(events == specified_events(launch, taken)) << "seed " << seed;
    }
    ASSERT_TRUE(untaken.empty()) << "seed " << seed;
  }
}

TEST(Launch, OneThreadMeansTheCallingThread) {
  const auto note_thread = [](void* const* buffers, const int64_t* block, const int64_t*) {
    static_cast<std::thread::id*>(buffers[0])[block[origin_slot(0)]] = std::this_thread::get_id();
  };
  std::vector<std::thread::id> threads(10000);
  void* result = threads.data();
  const Launch launch = {
      .grid = {{10000, 1, 10000}}, .parallel_axes = 1, .stages = {{.buffers = {{Kind::kResult, 0}}}}};
  Executable({.results = {int32s({})}, .steps = {launch}}, {{note_thread}}).run({}, {&result, 1}, allocate_buffer);
  EXPECT_THAT(threads, Each(std::this_thread::get_id()));
}

TEST(Launch, TakesManyBuffers) {
  const auto copy_last = [](void* const* buffers, const int64_t*, const int64_t*) {
    std::memcpy(buffers[0], buffers[200], 4);
  };
  std::vector<BufferRef> buffers(200, {Kind::kResult, 0});
  buffers.push_back({Kind::kArgument, 0});
  const Executable executable(
      {.arguments = {int32s({})}, .results = {int32s({})}, .steps = {Launch{.stages = {{.buffers = buffers}}}}},
      {{copy_last}});
  const int32_t value = 42;
  EXPECT_THAT(elements_of(executable.call({{{&value, int32s({})}}})[0]), ElementsAre(42));
}

TEST(Launch, IgnoresAndKeepsTheCallersRoundingMode) {
  const auto add_tiny = [](void* const* buffers, const int64_t*, const int64_t*) {
    *static_cast<float*>(buffers[0]) += 1e-20F;
  };
  const Executable executable(
      {.results = {int32s({})}, .steps = {Launch{.stages = {{.buffers = {{Kind::kResult, 0}}}}}}}, {{add_tiny}});
  float value = 1;
  void* result = &value;
  volatile float afterwards = 1;
  std::fesetround(FE_UPWARD);
  executable.run({}, {&result, 1}, allocate_buffer);
  afterwards = afterwards + 1e-20F;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(value, 1);
  EXPECT_GT(afterwards, 1);
}

TEST(Executable, PassesDataThroughEveryKindOfBufferForConcurrentCallers) {
  constexpr int64_t kCount = 20000;
  const TensorType type = int32s({kCount});
  Launch staged = adding(kCount, {Kind::kArena, 64}, {Kind::kScratch, 128}, 10, 3);
  staged.stages.push_back({.buffers = {{Kind::kScratch, 128}, {Kind::kResult, 1}}, .parameters = {100}});
  const Executable executable({.arguments = {type},
                               .results = {int32s({2}), type},
                               .constants = {std::make_shared<std::vector<std::byte>>(8, std::byte{1})},
                               .steps = {adding(2, {Kind::kConstant, 0}, {Kind::kResult, 0}, 1),
                                         adding(kCount, {Kind::kArgument, 0}, {Kind::kArena, 64}, 1, 2), staged},
                               .arena_bytes = 64 + type.byte_size(),
                               .scratch_bytes = 128 + type.byte_size()},
                              {{add_parameter}});
  const auto call_often = [&](int32_t first) {
    std::vector<int32_t> input(kCount);
    std::vector<int32_t> expected(kCount);
    for (int32_t start = first; start < first + 30; ++start) {
      std::iota(input.begin(), input.end(), start);
      std::iota(expected.begin(), expected.end(), start + 111);
      const std::vector<Array> results = executable.call({{{input.data(), type}}});
      ASSERT_THAT(elements_of(results[0]), ElementsAre(0x01010102, 0x01010102));
      ASSERT_EQ(elements_of(results[1]), expected);
    }
  };
  std::vector<std::jthread> callers(4);
  for (int i = 0; i < 4; ++i) callers[i] = std::jthread(call_often, i * 1000);
}

TEST(Executable, RefusesAPlanThatPointsOutsideItsBuffers) {
  EXPECT_THROW(Executable({.steps = {adding(1, {Kind::kArgument, 0}, {Kind::kArena, 0}, 0)}}, {{add_parameter}}),
               InternalError);
  EXPECT_THROW(Executable({.steps = {adding(1, {Kind::kArena, 0}, {Kind::kArena, 0}, 0)}}, {}), InternalError);
}

TEST(Arguments, MayHaveAnyStrides) {
  const std::vector<int32_t> data = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  EXPECT_THAT(through_identity({data.data(), int32s({2, 3}), {12, 4}}), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(through_identity({data.data(), int32s({3, 2}), {4, 12}}), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(through_identity({data.data(), int32s({2, 2}), {24, 4}}), ElementsAre(0, 1, 6, 7));
  EXPECT_THAT(through_identity({data.data(), int32s({2, 3}), {24, 4}}), ElementsAre(0, 1, 2, 6, 7, 8));
  EXPECT_THAT(through_identity({&data[5], int32s({2, 3}), {-12, -4}}), ElementsAre(5, 4, 3, 2, 1, 0));
  EXPECT_THAT(through_identity({&data[1], int32s({2, 2, 2}), {0, 8, 0}}), ElementsAre(1, 1, 3, 3, 1, 1, 3, 3));
  EXPECT_THAT(through_identity({data.data(), int32s({1, 2, 1}), {999, 4, -7}}), ElementsAre(0, 1));
}

TEST(Arguments, MayBeMisaligned) {
  alignas(4) const std::array<uint8_t, 10> bytes = {9, 1, 0, 0, 0, 2, 0, 0, 0, 0};
  EXPECT_THAT(through_identity({&bytes[1], int32s({2})}), ElementsAre(1, 2));
  EXPECT_THAT(through_identity({bytes.data(), int32s({2}), {5}}), ElementsAre(265, 2));
}

TEST(Arguments, MayBeEmpty) {
  EXPECT_THAT(through_identity({nullptr, int32s({4, 0}), {3, -1}}), ElementsAre());
  EXPECT_THAT(through_identity({nullptr, int32s({1LL << 40, 1LL << 40, 0})}), ElementsAre());
}

TEST(Arguments, WrongOnesAreNamed) {
  const Executable executable = identity(int32s({2, 3}));
  const std::vector<int32_t> data(6);
  const auto expect_error = [&](const std::vector<ArrayView>& arguments, const char* message) {
    EXPECT_THAT([&] { executable.call(arguments); }, ThrowsMessage<InputError>(HasSubstr(message)));
  };
  expect_error({}, "the program takes 1 argument (int32[2, 3]), but got 0");
  expect_error({{data.data(), int32s({3, 2})}}, "argument 0 is int32[3, 2], but the program expects int32[2, 3]");
  expect_error({{data.data(), {ElementType::kFloat32, {2, 3}}}}, "argument 0 is float32[2, 3], but");
  expect_error({{data.data(), int32s({2, 3}), {4}}}, "argument 0 has 1 strides, but int32[2, 3] needs 2");
  expect_error({{nullptr, int32s({2, 3})}}, "argument 0 has a null pointer");
}

}  // namespace
}  // namespace steppe::runtime
