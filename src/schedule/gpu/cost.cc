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

Problem::Problem(const ir::Graph& graph, const ir::Compute& flat, const kernel::GpuTarget& gpu)
    : compute(flat), target(gpu), accesses(accesses_of(graph, flat)) {
  PerAxis whole;
  for (const ir::Axis& axis : flat.axes) whole.push_back(axis.typical());
  std::map<ir::TensorId, double> loaded;
  for (const Access& access : accesses) {
    const double touched =
        std::min(access.tensor_bytes, access.element_bytes * access.pieces(whole, access.element_bytes));
    if (!access.load) bytes += touched;
    if (!access.load) continue;
    double& total = loaded[flat.body[*access.load].source];
    total = std::min(access.tensor_bytes, total + touched);
  }
  for (const auto& [tensor, total] : loaded) bytes += total;
  for (const ir::Reduction& reduction : flat.reductions) sum_bytes += size_of(flat.body[reduction.term].type);
}

std::optional<Candidate> rate(const Problem& problem, Plan plan, const Demand& demand, const Coefficients& costs) {
  const kernel::GpuTarget& target = problem.target;
  if (demand.threads > target.block_threads || demand.shared_bytes > target.block_shared_bytes) return std::nullopt;
  const int registers = std::min(demand.registers, target.thread_registers);
  const double resident = std::max(1, std::min({kMostBlocksOnCore, target.core_threads / demand.threads,
                                                target.core_registers / (registers * demand.threads),
                                                target.core_shared_bytes / std::max(1, demand.shared_bytes)}));
  const double on_core = std::ceil(demand.blocks / target.cores);
  const double waves = std::max(1.0, on_core / resident);
  const double partial = demand.parts > 1 ? partial_bytes(problem, demand.parts) : 0;
  const std::array<std::pair<double, std::string_view>, 6> bounds{{
      {on_core * (costs.block + (demand.instructions * demand.threads / kIssuedLanes)), "it runs more instructions"},
      {on_core * demand.tile_cycles, "its tensor cores multiply more padding"},
      {on_core * demand.line_visits, "its threads' accesses lie further apart"},
      {on_core * demand.cache_bytes / costs.cache_bytes_per_cycle, "it reads its operands more often"},
      {waves * ((demand.round_trips * costs.memory_latency) + (demand.instructions * costs.instruction_latency)),
       "it has too few threads to hide the wait for memory"},
      {(problem.bytes + partial) / target.memory_bytes_per_cycle, "it moves more memory"},
  }};
  const auto [longest, bound] = *std::ranges::max_element(bounds);
  double cycles = costs.launch + ((1 - costs.exposed_share) * longest);
  for (const auto& [time, name] : bounds) cycles += costs.exposed_share * time;
  if (demand.parts > 1) cycles += costs.launch + (partial / target.memory_bytes_per_cycle);
  return Candidate{std::move(plan), demand, cycles, bound};
}

double multiply_add_cost(const kernel::GpuTarget& target, ElementType type) {
  if (type == ElementType::kFloat64) return kIssuedLanes / target.float64_rate;
  return (is_float(type) ? 1 : size_of(type) == 8 ? 6 : 2) * kIssuedLanes / target.float32_rate;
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
