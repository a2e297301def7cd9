// The graph's nodes with their code, before the tensors have places.
#pragma once

#include "schedule/cpu/lower.h"
#include "schedule/report.h"

namespace steppe::schedule {

struct PlannedLaunch {
  cpu::LoweredLaunch lowered;
  double cycles = 0;
  bool is_scalar = false;
  std::vector<KernelReport> reports;  // none if it finishes the kernel before it
  std::optional<cpu::Tiling> product_tiling;
  bool is_setup = false;  // it runs once, as it needs only fixed tensors
};

struct PlannedGpuLaunch {
  kernel::Function function;
  std::vector<ir::TensorId> tensors;  // one for each of its global buffers
  std::vector<ir::Expr> parameters;
  ir::Expr blocks = 1;
  std::optional<KernelReport> report;  // none if it finishes the kernel before it
};

struct PlannedCall {
  ir::Call call;
  double cycles = 0;  // if anything predicts them
  std::vector<ReportLine> notes;
  bool is_setup = false;
};

// Tensors are those that hold the storage. Controls keep only the operand that they branch on.
using PlannedStep = std::variant<PlannedLaunch, PlannedGpuLaunch, PlannedCall, ir::Control>;

// For any node but a compute.
PlannedStep step_of(const ir::Graph& graph, ir::Node node);

inline bool is_setup(const PlannedStep& step) {
  const auto* launch = std::get_if<PlannedLaunch>(&step);
  const auto* call = std::get_if<PlannedCall>(&step);
  return (launch != nullptr && launch->is_setup) || (call != nullptr && call->is_setup);
}

}  // namespace steppe::schedule
