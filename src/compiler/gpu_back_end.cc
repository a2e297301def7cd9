#include "compiler/back_end.h"
#include "compiler/gpu_link.h"
#include "compiler/timed_step.h"
#include "optimize/device_solvers.h"
#include "runtime/gpu/device.h"
#include "schedule/gpu/schedule.h"
#include "schedule/grouping/layouts.h"

namespace steppe::compiler {
namespace {

constexpr int kMostSpillRounds = 5;

class GpuBackEnd final : public BackEnd {
 public:
  explicit GpuBackEnd(const Settings& settings)
      : settings_(settings),
        planning_{{settings.forced_tile_side}, *settings.gpu, settings.schedule_seed, runtime::gpu::kDeviceRoutine} {}

  // OpenCL promises a kernel room for 64 buffers with their offsets.
  ir::Needs needs() const override {
    return {.long_scan = 512,
            .parallel_scans = 16384,
            .cached_elements = 0,
            .has_routines = false,
            .most_loaded_tensors = 32,
            .default_precision_allows_tf32 = settings_.default_precision_allows_tf32};
  }

  ir::Graph choose_routines(ir::Graph graph) const override {
    const auto has_solvers = [&] {
      return settings_.device != nullptr && settings_.device->driver().solvers() != nullptr;
    };
    return run("call_device_solvers", optimize::call_device_solvers, std::move(graph), planning_.solver_prefix,
               has_solvers);
  }

  ir::Graph lay_out(ir::Graph graph) const override {
    return run("choose_layouts", schedule::choose_layouts, std::move(graph), schedule::gpu::kSectorBytes);
  }

  schedule::Schedule schedule(const ir::Graph& graph) const override { return schedule_graph(graph, planning_); }

  Linked link(const schedule::Schedule& schedule, const KernelCache& cache) const override {
    return link_for_gpu(schedule, settings_, cache);
  }

  bool learn_spills(const schedule::Schedule& schedule, std::span<const Spills> spills) override {
    if (settings_.schedule_seed || ++spill_rounds_ > kMostSpillRounds) return false;
    const size_t known = planning_.spills.size();
    for (size_t i = 0; i < spills.size(); ++i) {
      if (spills[i].vector > 0) planning_.spills.emplace(hash_of(schedule.functions[i]), spills[i]);
    }
    return planning_.spills.size() > known;
  }

  schedule::Tunables tunables(const ir::Graph& graph) const override { return list_tunables(graph, planning_); }
  void settle(schedule::SettledChoices choices) override { planning_.settled = std::move(choices); }
  std::string machine() const override { return describe(planning_.target); }

 private:
  const Settings& settings_;
  schedule::gpu::Planning planning_;
  int spill_rounds_ = 0;
};

}  // namespace

std::unique_ptr<BackEnd> gpu_back_end(const Settings& settings) { return std::make_unique<GpuBackEnd>(settings); }

}  // namespace steppe::compiler
