// What a kernel asks of a GPU, and how long that takes.
#pragma once

#include <map>
#include <string_view>

#include "kernel/gpu_target.h"
#include "schedule/analysis/problem.h"
#include "schedule/gpu/access.h"
#include "schedule/gpu/plan.h"

namespace steppe::schedule::gpu {

// Of the registers of a plan that spilled, what the next may ask for.
constexpr double kRegistersAfterSpill = 0.8;

// The model sees every GPU as NVIDIA's: 32 threads make one request, served in lines by the core's cache and in
// sectors by the device's.
constexpr int kRequestThreads = 32;
constexpr int kCacheLineBytes = 128;
constexpr int kSectorBytes = 32;
// To take one axis out of the number of a thread or block.
constexpr double kInstructionsPerDigit = 4;

// What a compute of a chain is planned for. Each block of the chain does all of its work, `runs` times.
struct Slice {
  double blocks = 1;
  double runs = 1;
  int threads = 1;
  int shared_bytes = 0;  // that the chain's tensors take
  std::vector<ir::TensorId> shared_tensors;
};

struct Problem : schedule::Problem {
  Problem(const ir::Graph& whole, const ir::Compute& flat, const kernel::GpuTarget& gpu,
          std::optional<Slice> in_chain = {});

  const kernel::GpuTarget& target;
  std::optional<Slice> slice;
  std::vector<ThreadAccess> accesses;
  std::map<ir::TensorId, double> moved;  // of its bytes, by tensor
  int sum_bytes = 0;                     // of all its reductions, for one output
};

struct Demand {
  double blocks = 1;
  int threads = 1;
  int registers = 32;
  int shared_bytes = 0;
  // Of one thread.
  double instructions = 0;
  double round_trips = 1;  // to memory, one after the other
  // Of one block.
  double line_visits = 0;  // to the core's cache or shared memory
  double cache_bytes = 0;  // from and to the device's cache
  double tile_cycles = 0;
  int parts = 1;
  // Of the last block of a tile, if it combines the parts.
  struct Combining {
    double round_trips = 0;
    double bytes = 0;
  };
  std::optional<Combining> combining;
};

// What adds up over the work that one block does.
inline constexpr std::array kAddedWork{&Demand::instructions, &Demand::round_trips, &Demand::line_visits,
                                       &Demand::cache_bytes, &Demand::tile_cycles};

struct Candidate {
  Plan plan;
  Demand demand;
  double cycles = 0;
  std::string_view bound;  // as in "it moves more memory"
};

// Of a product whose last blocks combine its parts: each has a counter.
inline int64_t counted_tiles(const Candidate& candidate) {
  return candidate.demand.combining ? static_cast<int64_t>(candidate.demand.blocks) / candidate.demand.parts : 0;
}

// In cycles, unless their names say otherwise.
struct Coefficients {
  double launch;
  double block;
  double memory_latency;
  double instruction_latency;  // one thread alone waits for the results of its own instructions
  double cache_bytes_per_cycle;
  double exposed_share;  // the units never overlap perfectly
};

extern const Coefficients kGpu;

struct Time {
  double cycles = 0;
  std::string_view bound;
};

// Of one launch that moves this much to or from memory.
Time time_of(const kernel::GpuTarget& target, const Demand& demand, double bytes, const Coefficients& costs = kGpu);

// What the parts of a split reduction take to be combined.
double combining_cycles(const Problem& problem, const Demand& demand, const Coefficients& costs = kGpu);

// Nothing if the target cannot hold it. For a slice, the result has the demand of the chain's blocks.
std::optional<Candidate> rate(const Problem& problem, Plan plan, Demand demand, const Coefficients& costs = kGpu);

// Instructions for a scalar or a multiply-add, with a slow float64 unit counted in.
double instructions_for(const Problem& problem, const ir::Scalar& scalar);
double multiply_add_cost(const kernel::GpuTarget& target, ElementType type);

// Into how many parts a reduction of this many steps might be split, so that the blocks fill the device. 1 is first.
std::vector<int> part_counts(const Problem& problem, double blocks, int64_t steps);

}  // namespace steppe::schedule::gpu
