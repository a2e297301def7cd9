#include "compiler/pipeline.h"

#include <algorithm>
#include <chrono>

#include "base/hash.h"
#include "base/log.h"
#include "compiler/explain.h"
#include "import/import.h"
#include "legalize/legalize.h"
#include "library/library.h"
#include "optimize/passes.h"
#include "schedule/plan_cache.h"
#include "schedule/schedule.h"

namespace steppe::compiler {
namespace {

// Times a step, and verifies and logs the graph that it gives.
template <typename Step, typename... Inputs>
auto run(std::string_view name, Step step, Inputs&&... inputs) {
  const auto start = std::chrono::steady_clock::now();
  auto output = step(std::forward<Inputs>(inputs)...);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  log(LogLevel::kDebug, "{} took {:.2f} ms", name, time.count());
  if constexpr (std::is_same_v<decltype(output), ir::Graph>) {
    verify(output);
    if (is_logged(LogLevel::kDebug)) log(LogLevel::kDebug, "after {}:\n{}", name, to_string(output));
  }
  return output;
}

schedule::Planning planning_for(const Settings& settings) {
  // Never destroyed: another thread may be compiling while the process exits.
  static const auto& shared_plans = *new std::shared_ptr(std::make_shared<schedule::PlanCache>());
  schedule::Planning planning{settings.target, schedule::cpu::rank_plans, nullptr, settings.varying_sizes};
  if (!settings.schedule_seed) {
    planning.cache = settings.shares_plans ? shared_plans : std::make_shared<schedule::PlanCache>();
    return planning;
  }
  planning.choose = [seed = *settings.schedule_seed](const schedule::cpu::Problem& problem,
                                                     bool may_split_reduction) mutable {
    seed = hash_combine(seed, 1);
    return std::vector{schedule::cpu::random_plan(problem, may_split_reduction, seed)};
  };
  return planning;
}

Statistics statistics_of(const schedule::Schedule& schedule) {
  Statistics statistics{.kernels = static_cast<int>(schedule.kernels.size()),
                        .functions = static_cast<int>(schedule.functions.size())};
  for (const kernel::Function& function : schedule.functions) statistics.instructions += std::ssize(function.code);
  for (const schedule::KernelReport& kernel : schedule.kernels) statistics.operations += kernel.operations;
  int threads = 1;
  for (const Step& step : schedule.list.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) threads = std::max(threads, launch->threads);
  }
  statistics.temporary_bytes = schedule.list.arena_bytes + (schedule.list.scratch_bytes * threads);
  return statistics;
}

}  // namespace

CompiledProgram compile_module(stablehlo::Module module, const Settings& settings) {
  module = run("legalize", legalize::legalize, std::move(module));
  ir::Graph graph = run("import", import::import_module, module);
  graph = run("add_sparsely", optimize::add_sparsely, std::move(graph));
  graph = run("order_updates", optimize::order_updates, std::move(graph));
  graph = run("prove_ranges", optimize::prove_ranges, std::move(graph));
  graph = run("fuse_producers", optimize::fuse_producers, std::move(graph));
  graph = run("factor_sums", optimize::factor_sums, std::move(graph));
  graph = run("separate_gathers", optimize::separate_gathers, std::move(graph));
  graph = run("tabulate", optimize::tabulate, std::move(graph));
  graph = run("fuse_consumers", optimize::fuse_consumers, std::move(graph));
  graph = run("hoist_invariants", optimize::hoist_invariants, std::move(graph));
  graph = run("make_tables_first", optimize::make_tables_first, std::move(graph));
  graph = run("forward_stores", optimize::forward_stores, std::move(graph));
  graph = run("share_storage", optimize::share_storage, std::move(graph));
  schedule::Schedule schedule = run("schedule", schedule::schedule_graph, std::move(graph), planning_for(settings));
  GeneratedCode code = run("generate_code", generate_code, schedule.functions, settings.target, settings.cache);

  std::vector<RoutineFunction> routines;
  routines.reserve(schedule.list.routines.size());
  for (const Routine& routine : schedule.list.routines)
    routines.push_back(library::prepare(routine, settings.target.threads));

  Statistics statistics = statistics_of(schedule);
  statistics.cached_functions = code.cached;
  std::string explanation = explain(schedule, statistics, settings.target);
  return {runtime::Executable(std::move(schedule.list), std::move(code.functions), std::move(routines)), statistics,
          std::move(explanation)};
}

}  // namespace steppe::compiler
