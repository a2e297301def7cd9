#include "compiler/pipeline.h"

#include <algorithm>
#include <chrono>

#include "base/hash.h"
#include "base/log.h"
#include "compiler/link.h"
#include "compiler/memory_cache.h"
#include "import/import.h"
#include "legalize/legalize.h"
#include "optimize/passes.h"
#include "runtime/thread_pool.h"
#include "schedule/fixed_work.h"
#include "schedule/layouts.h"
#include "schedule/plan_cache.h"
#include "schedule/schedule.h"

namespace steppe::compiler {
namespace {

constexpr int kMostSpillRounds = 2;
// A plan takes tens of KiB.
constexpr size_t kSharedPlans = 512;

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
  static const auto& shared_plans = *new std::shared_ptr(std::make_shared<schedule::PlanCache>(kSharedPlans));
  schedule::Planning planning{settings.target,        schedule::cpu::rank_plans, nullptr,
                              settings.varying_sizes, settings.may_transform,    settings.forced_algorithm};
  if (!settings.schedule_seed) {
    planning.cache = settings.shares_plans ? shared_plans : std::make_shared<schedule::PlanCache>();
    // The log of one thread is easier to read.
    if (!is_logged(LogLevel::kDebug)) planning.share_work = runtime::run_on_threads;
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

// Schedules a graph and generates its code, again as long as something is learnt. The caches keep what does not change.
class Builder {
 public:
  Builder(ir::Graph graph, const Settings& settings)
      : graph_(std::move(graph)), settings_(settings), planning_(planning_for(settings)), cache_(settings.cache) {
    if (!cache_.memory) cache_.memory = std::make_shared<MemoryCache>();
  }

  void build() {
    schedule_ = run("schedule", schedule::schedule_graph, graph_, planning_);
    linked_ = run("generate_code", link, schedule_, settings_.target, cache_);
    generated_ += static_cast<int>(schedule_.functions.size()) - linked_->cached_functions;
  }

  bool finds_new_spills() {
    constexpr double kNoticeable = 1.08;
    const size_t known = planning_.spills.size();
    for (const schedule::KernelReport& kernel : schedule_.kernels) {
      if (!kernel.traits.is_product || settings_.schedule_seed) continue;
      const schedule::Piece& main = *std::ranges::find(kernel.pieces, schedule::Job::kComputing, &schedule::Piece::job);
      const int number = std::get<Launch>(schedule_.list.steps[main.step]).stages[main.stage].function;
      const kernel::Function& function = schedule_.functions[number];
      if (schedule::slowdown_of(function, linked_->spills[number]) > kNoticeable)
        planning_.spills.emplace(hash_of(function), linked_->spills[number]);
    }
    return planning_.spills.size() > known;
  }

  bool tuning_finds_gains() {
    Tuned tuned = run("tune", tune, graph_, planning_, settings_.tuning, cache_);
    planning_.settled = std::move(tuned.choices);
    tuning_ = tuned.statistics;
    return !planning_.settled.empty();
  }

  CompiledProgram finish(std::string name) && {
    Statistics statistics = statistics_of(schedule_);
    statistics.cached_functions = std::max(0, statistics.functions - generated_);
    statistics.tuning = tuning_;
    std::erase_if(graph_.free_results, [](const auto& result) { return result.second.empty(); });
    return {std::move(linked_->executable),
            statistics,
            settings_.target,
            std::move(schedule_.kernels),
            std::move(linked_->spills),
            std::move(name),
            std::move(graph_.free_results)};
  }

 private:
  ir::Graph graph_;
  const Settings& settings_;
  schedule::Planning planning_;
  KernelCache cache_;
  schedule::Schedule schedule_;
  std::optional<Linked> linked_;
  int generated_ = 0;
  TuningStatistics tuning_;
};

}  // namespace

CompiledProgram compile_module(stablehlo::Module module, const Settings& settings) {
  module = run("legalize", legalize::legalize, std::move(module));
  ir::Graph graph = run("import", import::import_module, module);
  for (int position : settings.frozen_arguments) graph.tensors[graph.arguments.at(position)].is_fixed = true;
  for (int position : settings.free_results) graph.free_results[position] = {};
  graph = run("add_sparsely", optimize::add_sparsely, std::move(graph));
  graph = run("order_updates", optimize::order_updates, std::move(graph));
  graph = run("prove_ranges", optimize::prove_ranges, std::move(graph));
  graph = run("add_in_place", optimize::add_in_place, std::move(graph));
  graph = run("grow_concatenations", optimize::grow_concatenations, std::move(graph));
  graph = run("fuse_producers", optimize::fuse_producers, std::move(graph));
  graph = run("reduce_once", optimize::reduce_once, std::move(graph));
  graph = run("factor_sums", optimize::factor_sums, std::move(graph));
  graph = run("separate_gathers", optimize::separate_gathers, std::move(graph));
  graph = run("tabulate", optimize::tabulate, std::move(graph));
  graph = run("merge_reductions", optimize::merge_reductions, std::move(graph));
  graph = run("fuse_consumers", optimize::fuse_consumers, std::move(graph));
  graph = run("hoist_invariants", optimize::hoist_invariants, std::move(graph));
  graph = run("make_tables_first", optimize::make_tables_first, std::move(graph));
  graph = run("forward_stores", optimize::forward_stores, std::move(graph));
  graph = run("choose_layouts", schedule::choose_layouts, std::move(graph), settings.target);
  graph = run("separate_fixed_work", schedule::separate_fixed_work, std::move(graph), settings.target);
  graph = run("share_storage", optimize::share_storage, std::move(graph));

  Builder builder(std::move(graph), settings);
  builder.build();
  for (int round = 0; round < kMostSpillRounds && builder.finds_new_spills(); ++round) builder.build();
  if (settings.tuning.seconds > 0 && builder.tuning_finds_gains()) builder.build();
  return std::move(builder).finish(std::move(module.name));
}

}  // namespace steppe::compiler
