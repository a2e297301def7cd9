// What differs between a CPU and a GPU, once the graph is optimized.
#pragma once

#include "compiler/link.h"
#include "compiler/pipeline.h"
#include "schedule/launches/choice_space.h"

namespace steppe::compiler {

class BackEnd {
 public:
  BackEnd() = default;
  BackEnd(const BackEnd&) = delete;
  BackEnd& operator=(const BackEnd&) = delete;
  virtual ~BackEnd() = default;

  virtual ir::Needs needs() const = 0;
  virtual ir::Graph choose_routines(ir::Graph graph) const { return graph; }
  // The passes that know the machine.
  virtual ir::Graph lay_out(ir::Graph graph) const = 0;
  virtual schedule::Schedule schedule(const ir::Graph& graph) const = 0;
  virtual Linked link(const schedule::Schedule& schedule, const KernelCache& cache) const = 0;

  // Later schedules avoid these spills. Gives whether another one is worth making.
  virtual bool learn_spills(const schedule::Schedule& schedule, std::span<const Spills> spills) = 0;

  virtual schedule::Tunables tunables(const ir::Graph& graph) const = 0;
  virtual void settle(schedule::SettledChoices choices) = 0;
  // Tells the machines apart that need tunings of their own.
  virtual std::string machine() const = 0;
};

// Both keep the settings.
std::unique_ptr<BackEnd> cpu_back_end(const Settings& settings);
std::unique_ptr<BackEnd> gpu_back_end(const Settings& settings);

inline std::unique_ptr<BackEnd> back_end_for(const Settings& settings) {
  return settings.gpu ? gpu_back_end(settings) : cpu_back_end(settings);
}

// The pipeline up to the planner. Needs: a legal module.
ir::Graph optimized_graph(const stablehlo::Module& module, const Settings& settings, const BackEnd& back_end);

}  // namespace steppe::compiler
