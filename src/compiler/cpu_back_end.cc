#include <algorithm>

#include "base/hash.h"
#include "compiler/back_end.h"
#include "compiler/timed_step.h"
#include "optimize/passes.h"
#include "runtime/thread_pool.h"
#include "schedule/cpu/plan_cache.h"
#include "schedule/cpu/schedule.h"
#include "schedule/grouping/fixed_work.h"
#include "schedule/grouping/layouts.h"
#include "schedule/grouping/pack_weights.h"

namespace steppe::compiler {
namespace {

constexpr int kMostSpillRounds = 2;
// A plan takes tens of KiB.
constexpr size_t kSharedPlans = 512;

schedule::cpu::Planning planning_for(const Settings& settings) {
  // Never destroyed: another thread may be compiling while the process exits.
  static const auto& shared_plans = *new std::shared_ptr(std::make_shared<schedule::cpu::PlanCache>(kSharedPlans));
  schedule::cpu::Planning planning{{settings.forced_tile_side}, settings.target,
                                   schedule::cpu::rank_plans,   nullptr,
                                   settings.may_transform,      settings.forced_algorithm};
  if (!settings.schedule_seed) {
    planning.cache = settings.shares_plans ? shared_plans : std::make_shared<schedule::cpu::PlanCache>();
    // The log of one thread is easier to read.
    if (!is_logged(LogLevel::kDebug)) planning.share_work = runtime::run_on_threads;
    return planning;
  }
  planning.choose = [seed = *settings.schedule_seed](const schedule::cpu::Problem& problem) mutable {
    seed = hash_combine(seed, 1);
    return std::vector{schedule::cpu::random_plan(problem, seed)};
  };
  return planning;
}

bool takes_only_mixed_bytes(kernel::DotSet dots) {
  using enum ElementType;
  return (dots & kernel::dots_of(kUInt8, kInt8)) != 0 && (dots & kernel::dots_of(kInt8, kInt8)) == 0;
}

class CpuBackEnd final : public BackEnd {
 public:
  explicit CpuBackEnd(const Settings& settings) : settings_(settings), planning_(planning_for(settings)) {}

  ir::Needs needs() const override { return {.scatter_parts = settings_.target.threads}; }

  ir::Graph lay_out(ir::Graph graph) const override {
    const schedule::Machine machine = schedule::cpu::machine_of(settings_.target);
    if (takes_only_mixed_bytes(settings_.target.dots))
      graph = run("offset_bytes", optimize::offset_bytes, std::move(graph));
    graph = run("choose_layouts", schedule::choose_layouts, std::move(graph), machine.vector_bytes);
    graph = run("separate_fixed_work", schedule::separate_fixed_work, std::move(graph), machine);
    return run("pack_weights_of_loops", schedule::pack_weights_of_loops, std::move(graph), machine);
  }

  schedule::Schedule schedule(const ir::Graph& graph) const override { return schedule_graph(graph, planning_); }

  Linked link(const schedule::Schedule& schedule, const KernelCache& cache) const override {
    return compiler::link(schedule, settings_.target, cache);
  }

  bool learn_spills(const schedule::Schedule& schedule, std::span<const Spills> spills) override {
    constexpr double kNoticeable = 1.08;
    if (settings_.schedule_seed || ++spill_rounds_ > kMostSpillRounds) return false;
    const size_t known = planning_.spills.size();
    for (const schedule::KernelReport& kernel : schedule.kernels) {
      if (!kernel.traits.is_product) continue;
      const schedule::Piece& main = *std::ranges::find(kernel.pieces, schedule::Job::kComputing, &schedule::Piece::job);
      const int number = std::get<Launch>(schedule.list.steps[main.step]).stages[main.stage].function;
      const kernel::Function& function = schedule.functions[number];
      if (schedule::cpu::slowdown_of(function, spills[number]) > kNoticeable)
        planning_.spills.emplace(hash_of(function), spills[number]);
    }
    return planning_.spills.size() > known;
  }

  schedule::Tunables tunables(const ir::Graph& graph) const override { return list_tunables(graph, planning_); }
  void settle(schedule::SettledChoices choices) override { planning_.settled = std::move(choices); }
  // What was tuned with matrix registers is of no use to a process that is refused them.
  std::string machine() const override {
    return settings_.target.processor +
           ((settings_.target.dots & kernel::kMatrixDots) != 0 ? " with matrix registers" : "");
  }

 private:
  const Settings& settings_;
  schedule::cpu::Planning planning_;
  int spill_rounds_ = 0;
};

}  // namespace

std::unique_ptr<BackEnd> cpu_back_end(const Settings& settings) { return std::make_unique<CpuBackEnd>(settings); }

}  // namespace steppe::compiler
