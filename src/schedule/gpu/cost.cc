#include "schedule/gpu/cost.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/arithmetic.h"

namespace steppe::schedule::gpu {
namespace {

constexpr double kIssuedLanes = 128;
constexpr int kMostBlocksOnCore = 16;
constexpr double kMostPartialBytes = 32 << 20;

double partial_bytes(const Problem& problem, int parts) {
  return problem.compute.volume(problem.compute.output_axes()) * problem.sum_bytes * parts;
}

// The demand of a chain's blocks, each of which does the work of all of these.
Demand in_turns(Demand demand, const Problem& problem) {
  // Shared memory answers in about this share of the time, and a barrier takes as long.
  constexpr double kSharedLatency = 0.06;
  const Slice& slice = *problem.slice;
  const auto waits = [](const ThreadAccess& access) { return access.load && !access.is_shared; };
  if (std::ranges::none_of(problem.accesses, waits)) demand.round_trips *= kSharedLatency;
  for (double Demand::* work : kAddedWork) demand.*work *= demand.blocks * slice.runs;
  demand.round_trips += kSharedLatency * slice.runs;
  demand.blocks = slice.blocks;
  // Tensors of different lifetimes leave gaps between them.
  demand.shared_bytes += slice.shared_bytes + (slice.shared_bytes / 2);
  return demand;
}

}  // namespace

// From the vendors' guides and published microbenchmarks, until `bench/fit_costs.py` rewrites them on a GPU.
constexpr Coefficients kGpu{
    .launch = 3000,
    .block = 40,
    .memory_latency = 550,
    .instruction_latency = 2.5,
    .cache_bytes_per_cycle = 32,
    .exposed_share = 0.2,
};

Problem::Problem(const ir::Graph& whole, const ir::Compute& flat, const kernel::GpuTarget& gpu,
                 std::optional<Slice> in_chain)
    : schedule::Problem{whole, flat}, target(gpu), slice(std::move(in_chain)), accesses(accesses_of(graph, flat)) {
  const double repeats = slice ? slice->blocks * slice->runs : 1;
  std::array<std::map<ir::TensorId, double>, 2> stored_and_loaded;
  for (ThreadAccess& access : accesses) {
    access.is_shared = slice && std::ranges::count(slice->shared_tensors, access.tensor) != 0;
    if (access.is_shared) continue;
    double& total = stored_and_loaded[access.load ? 1 : 0][access.tensor];
    total = std::min(access.tensor_bytes,
                     total + (repeats * access.bytes * access.pieces(typical_extents(flat), access.bytes)));
  }
  for (const auto& totals : stored_and_loaded) {
    for (const auto& [tensor, total] : totals) {
      moved[tensor] += total;
      bytes += total;
    }
  }
  for (const ir::Reduction& reduction : flat.reductions) sum_bytes += size_of(flat.body[reduction.term].type);
}

Time time_of(const kernel::GpuTarget& target, const Demand& demand, double bytes, const Coefficients& costs) {
  const int registers = std::min(demand.registers, target.thread_registers);
  const double resident = std::max(1, std::min({kMostBlocksOnCore, target.core_threads / demand.threads,
                                                target.core_registers / (registers * demand.threads),
                                                target.core_shared_bytes / std::max(1, demand.shared_bytes)}));
  const double on_core = std::ceil(demand.blocks / target.cores);
  const double waves = std::max(1.0, on_core / resident);
  const std::array<std::pair<double, std::string_view>, 6> bounds{{
      {on_core * (costs.block + (demand.instructions * demand.threads / kIssuedLanes)), "it runs more instructions"},
      {on_core * demand.tile_cycles, "its tensor cores multiply more padding"},
      {on_core * demand.line_visits, "its threads' accesses lie further apart"},
      {on_core * demand.cache_bytes / costs.cache_bytes_per_cycle, "it reads its operands more often"},
      {waves * ((demand.round_trips * costs.memory_latency) + (demand.instructions * costs.instruction_latency)),
       "it has too few threads to hide the wait for memory"},
      {bytes / target.memory_bytes_per_cycle, "it moves more memory"},
  }};
  const auto [longest, bound] = *std::ranges::max_element(bounds);
  double cycles = costs.launch + ((1 - costs.exposed_share) * longest);
  for (const auto& [time, name] : bounds) cycles += costs.exposed_share * time;
  return {cycles, bound};
}

double combining_cycles(const Problem& problem, const Demand& demand, const Coefficients& costs) {
  const double stored = partial_bytes(problem, demand.parts) / problem.target.memory_bytes_per_cycle;
  if (!demand.combining) return stored + costs.launch + (2 * costs.memory_latency);
  // The device's cache answers in about half the time of its memory, and the count takes one trip there.
  return stored + std::max((1 + demand.combining->round_trips) * costs.memory_latency / 2,
                           demand.combining->bytes / costs.cache_bytes_per_cycle);
}

std::optional<Candidate> rate(const Problem& problem, Plan plan, Demand demand, const Coefficients& costs) {
  const kernel::GpuTarget& target = problem.target;
  if (problem.slice) demand = in_turns(demand, problem);
  if (demand.threads > target.block_threads || demand.shared_bytes > target.block_shared_bytes) return std::nullopt;
  const double partial = demand.parts > 1 ? partial_bytes(problem, demand.parts) : 0;
  auto [cycles, bound] = time_of(target, demand, problem.bytes + partial, costs);
  if (demand.parts > 1) cycles += combining_cycles(problem, demand, costs);
  return Candidate{std::move(plan), demand, cycles, bound};
}

double multiply_add_cost(const kernel::GpuTarget& target, ElementType type) {
  const double rate = type == ElementType::kFloat64 ? target.float64_rate : target.float32_rate;
  return row_of(kernel::multiply_add_of(type)).time * kIssuedLanes / rate;
}

double instructions_for(const Problem& problem, const ir::Scalar& scalar) {
  if (scalar.kind == ir::Scalar::Kind::kHolds) return static_cast<double>(scalar.guard.margins().size());
  return cost_of(scalar) * (scalar.type == ElementType::kFloat64 ? kIssuedLanes / problem.target.float64_rate : 1);
}

std::vector<int> part_counts(const Problem& problem, double blocks, int64_t steps) {
  std::vector<int> counts{1};
  if (!problem.may_split) return counts;
  for (const int blocks_on_core : {1, 2, 4, 8}) {
    const double wanted = problem.target.cores * blocks_on_core / blocks;
    // Rounding up past a whole wave would leave most cores waiting for a few.
    const auto asked = std::min(steps, static_cast<int64_t>(blocks_on_core == 1 ? std::ceil(wanted) : wanted));
    if (asked < 2) continue;
    const auto parts = static_cast<int>(ceil_div(steps, ceil_div(steps, asked)));
    if (parts > counts.back() && partial_bytes(problem, parts) <= std::max(problem.bytes, kMostPartialBytes))
      counts.push_back(parts);
  }
  return counts;
}

}  // namespace steppe::schedule::gpu
