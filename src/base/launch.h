// A flat list of launches over planned buffers: what the scheduler gives and the runtime runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "base/routine.h"

namespace steppe {

struct BufferRef {
  enum class Kind : std::uint8_t {
    kArgument,
    kResult,
    kConstant,
    kArena,    // temporaries, shared by all threads of one call
    kScratch,  // one thread's own, which keeps its contents during a launch
    kKept,     // what the setup steps leave for all later calls
  };
  Kind kind = Kind::kArena;
  int64_t position = 0;  // an index for the first three, else a byte offset
};

// Block i starts at i * block. The last one takes all that is left, which may be more than `block`.
struct GridAxis {
  int64_t extent = 1;
  int64_t block = 1;
  int64_t count = 1;

  int64_t last_size() const { return extent - ((count - 1) * block); }
};

// Where a function finds the description of its block.
constexpr int kFirstStepSlot = 0;  // 1 in a task's first step, else 0
constexpr int kPartSlot = 1;
constexpr int origin_slot(int grid_axis) { return 2 + (2 * grid_axis); }
constexpr int size_slot(int grid_axis) { return 3 + (2 * grid_axis); }

// One function of a launch.
struct Stage {
  enum class When : std::uint8_t {
    kEveryStep,
    kOnChange,  // unless this thread last ran it, in this launch, at the same place on all `watched_axes`
    kLastStep,  // of each task
  };
  int function = 0;
  When when = When::kEveryStep;
  uint64_t watched_axes = 0;  // a bit for each grid axis
  std::vector<BufferRef> buffers;
  std::vector<int64_t> parameters;
};

// The last two axes of the grid are the rows and columns of tiles. Parts take the rows of steps in turn, and each row
// starts at the diagonal and wraps around. The first stages may leave an int32 that is 0 if the others are not needed.
struct TileOrder {
  int gate_stages = 0;
  int gate_buffer = 0;  // of the last of those
};

// A task is one block of the first `parallel_axes` axes and one part. It steps through that part's share of the
// blocks of the other axes, running the stages in order at each step. Of n steps, part p takes those from
// p * n / parts up to (p + 1) * n / parts. Tasks and steps are numbered with the last axis fastest and the part
// slowest; a thread should take consecutive tasks, so that kOnChange stages are skipped. On a GPU it is one stage over
// one axis of blocks.
struct Launch {
  std::vector<GridAxis> grid;  // at most 64
  int parallel_axes = 0;
  int parts = 1;    // at most the number of steps, unless it is a sweep
  int threads = 1;  // 1 stays on the calling thread
  std::vector<Stage> stages;
  std::optional<TileOrder> sweep;
};

struct RoutineCall {
  int routine = 0;
  std::vector<BufferRef> operands;
  std::vector<BufferRef> results;
};

// Goes on at the step that a value in memory picks from `targets`; at the last if it is out of range, or there is none.
struct Jump {
  std::vector<int> targets;
  std::optional<BufferRef> selector;
  ElementType selector_type = ElementType::kInt32;  // or bool
  // If positive, the selector is true this many times, then false once, and so on. A GPU's host need not wait for it.
  int64_t turns = 0;
};

using Step = std::variant<Launch, RoutineCall, Jump>;

// A result whose buffer must hold an argument at the start.
struct InPlace {
  int argument = 0;
  int result = 0;
};

struct LaunchList {
  std::vector<TensorType> arguments;
  std::vector<TensorType> results;
  std::vector<std::shared_ptr<const std::vector<std::byte>>> constants;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  // for each thread
  std::vector<Routine> routines;
  std::vector<int> donations;  // the arguments that the program asks the caller to give up
  std::vector<InPlace> in_place;
  // The first steps need only frozen arguments, so they can run once for many calls. None of them is a jump.
  int setup_steps = 0;
  int64_t kept_bytes = 0;
};

}  // namespace steppe
