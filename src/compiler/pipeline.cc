#include "compiler/pipeline.h"

#include <algorithm>

#include "base/log.h"
#include "codegen/cpu/loader.h"
#include "codegen/gpu/source.h"
#include "compiler/back_end.h"
#include "compiler/memory_cache.h"
#include "compiler/timed_step.h"
#include "import/import.h"
#include "legalize/legalize.h"
#include "optimize/passes.h"

namespace steppe::compiler {
namespace {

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
  Builder(ir::Graph graph, const Settings& settings, BackEnd& back_end)
      : graph_(std::move(graph)), settings_(settings), back_end_(back_end), cache_(settings.cache) {
    if (!cache_.memory) cache_.memory = std::make_shared<MemoryCache>();
  }

  void build() {
    schedule_ = run("schedule", [&] { return back_end_.schedule(graph_); });
    linked_ = run("generate_code", [&] { return back_end_.link(schedule_, cache_); });
    generated_ += static_cast<int>(schedule_.functions.size()) - linked_->cached_functions;
  }

  bool finds_new_spills() { return back_end_.learn_spills(schedule_, linked_->spills); }

  bool tuning_finds_gains() {
    Tuned tuned = run("tune", tune, graph_, back_end_, settings_.tuning, cache_);
    tuning_ = tuned.statistics;
    back_end_.settle(std::move(tuned.choices));
    return tuning_.improved > 0;
  }

  CompiledProgram finish(std::string name, index::Coverage coverage) && {
    if (schedule_.sizing) std::ranges::copy(schedule_.sizing->guards(), std::back_inserter(coverage.guards));
    Statistics statistics = statistics_of(schedule_);
    statistics.cached_functions = std::max(0, statistics.functions - generated_);
    statistics.tuning = tuning_;
    std::erase_if(graph_.free_results, [](const auto& result) { return result.second.empty(); });
    std::vector<std::string> sources(settings_.gpu && settings_.device == nullptr ? schedule_.functions.size() : 0);
    for (size_t i = 0; i < sources.size(); ++i)
      sources[i] = codegen::gpu::source_of(schedule_.functions[i], *settings_.gpu);
    return {.executable = std::move(linked_->executable),
            .statistics = statistics,
            .target = settings_.target,
            .kernels = std::move(schedule_.kernels),
            .spills = std::move(linked_->spills),
            .name = std::move(name),
            .result_orders = std::move(graph_.free_results),
            .gpu = settings_.gpu,
            .why_no_spills = std::move(linked_->why_no_spills),
            .sources = std::move(sources),
            .images = std::move(linked_->images),
            .coverage = std::move(coverage),
            .sizing = std::move(schedule_.sizing)};
  }

 private:
  ir::Graph graph_;
  const Settings& settings_;
  BackEnd& back_end_;
  KernelCache cache_;
  schedule::Schedule schedule_;
  std::optional<Linked> linked_;
  int generated_ = 0;
  TuningStatistics tuning_;
};

CompiledProgram compile_legal(const stablehlo::Module& module, const Settings& settings) {
  const std::unique_ptr<BackEnd> back_end = back_end_for(settings);
  Builder builder(optimized_graph(module, settings, *back_end), settings, *back_end);
  builder.build();
  while (builder.finds_new_spills()) builder.build();
  if (settings.tuning.seconds > 0 && builder.tuning_finds_gains()) builder.build();
  return std::move(builder).finish(module.name, module.coverage);
}

}  // namespace

ir::Graph optimized_graph(const stablehlo::Module& module, const Settings& settings, const BackEnd& back_end) {
  ir::Graph graph = run("import", import::import_module, module, back_end.needs());
  for (int position : settings.frozen_arguments) graph.tensors[graph.arguments.at(position)].is_fixed = true;
  for (int position : settings.free_results) {
    // The caller could not name the factors of a dimension.
    const ir::Type& type = graph.type_of(graph.results.at(position));
    if (!type.varies() || type.sizes() == graph.result_types[position].sizes()) graph.free_results[position] = {};
  }
  graph = back_end.choose_routines(std::move(graph));
  graph = run("add_sparsely", optimize::add_sparsely, std::move(graph));
  graph = run("order_updates", optimize::order_updates, std::move(graph));
  graph = run("prove_ranges", optimize::prove_ranges, std::move(graph));
  graph = run("index_rotations", optimize::index_rotations, std::move(graph));
  graph = run("add_in_place", optimize::add_in_place, std::move(graph));
  graph = run("grow_concatenations", optimize::grow_concatenations, std::move(graph));
  graph = run("fuse_producers", optimize::fuse_producers, std::move(graph));
  graph = run("drop_exact_roundings", optimize::drop_exact_roundings, std::move(graph));
  graph = run("reduce_once", optimize::reduce_once, std::move(graph));
  graph = run("factor_sums", optimize::factor_sums, std::move(graph));
  graph = run("separate_gathers", optimize::separate_gathers, std::move(graph));
  graph = run("select_ranks", optimize::select_ranks, std::move(graph));
  graph = run("tabulate", optimize::tabulate, std::move(graph));
  graph = run("merge_reductions", optimize::merge_reductions, std::move(graph));
  graph = run("fuse_consumers", optimize::fuse_consumers, std::move(graph));
  graph = run("hoist_invariants", optimize::hoist_invariants, std::move(graph));
  graph = run("make_tables_first", optimize::make_tables_first, std::move(graph));
  graph = run("forward_stores", optimize::forward_stores, std::move(graph));
  graph = run("lower_barriers", optimize::lower_barriers, std::move(graph));
  graph = back_end.lay_out(std::move(graph));
  graph = run("share_storage", optimize::share_storage, std::move(graph));
  if (graph.has_varying_sizes()) graph = run("bind_sizes", optimize::bind_sizes, std::move(graph));
  return graph;
}

CompiledProgram compile_module(stablehlo::Module module, const Settings& settings) {
  module = run("legalize", legalize::legalize, std::move(module));
  try {
    return compile_legal(module, settings);
  } catch (const codegen::MatricesRefused& refusal) {
    log(LogLevel::kInfo, "{}, so the program is planned again without them", refusal.what());
    Settings in_vectors = settings;
    in_vectors.target.dots &= kernel::kVectorDots;
    in_vectors.shares_plans = false;
    return compile_legal(module, in_vectors);
  }
}

}  // namespace steppe::compiler
