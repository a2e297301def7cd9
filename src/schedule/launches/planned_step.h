// The graph's nodes with their code, before the tensors have places.
#pragma once

#include <map>

#include "ir/graph.h"
#include "kernel/function.h"
#include "schedule/analysis/report.h"
#include "schedule/launches/sizing.h"

namespace steppe::schedule {

struct EmittedStage {
  kernel::Function function;
  std::vector<ir::TensorId> tensors;  // one for each of its buffers
  std::vector<int64_t> parameters;
  int index_bits = 0;  // of the widest index arithmetic done in vector lanes, if any is
  std::vector<std::pair<size_t, Expr>> varying_parameters;  // by their slots
};

struct LoweredLaunch {
  Launch launch;                   // its stages lack functions, buffers and parameters
  std::vector<EmittedStage> code;  // one for each stage
  std::map<ir::TensorId, int64_t> scratch_offsets;
  int64_t scratch_bytes = 0;
  std::vector<LoweredLaunch> packings;  // that must run before it
  // For a reduction in parts: the flat compute that combines them and makes the stores.
  std::optional<ir::Compute> combination;
  std::optional<LaunchSizing> sizing;  // if any of its numbers vary

  ir::TensorId add_scratch(int64_t bytes);
  // Takes on the scratch of another launch, whose code is changed to use it.
  void adopt_scratch(LoweredLaunch& other);
};

struct PlannedLaunch {
  LoweredLaunch lowered;
  double cycles = 0;
  bool is_scalar = false;
  std::vector<KernelReport> reports;  // none if it finishes the kernel before it
  bool is_setup = false;              // it runs once, as it needs only fixed tensors
};

struct PlannedCall {
  ir::Call call;
  double cycles = 0;  // if anything predicts them
  std::vector<ReportLine> notes;
  bool is_setup = false;
};

// Tensors are those that hold the storage. Controls keep only the operand that they branch on.
using PlannedStep = std::variant<PlannedLaunch, PlannedCall, ir::Control>;

// For any node but a compute.
PlannedStep step_of(const ir::Graph& graph, ir::Node node);

// Those that it names, scratch too, as often as it does.
std::vector<ir::TensorId*> tensors_of(PlannedStep& step);

inline bool is_setup(const PlannedStep& step) {
  const auto* launch = std::get_if<PlannedLaunch>(&step);
  const auto* call = std::get_if<PlannedCall>(&step);
  return (launch != nullptr && launch->is_setup) || (call != nullptr && call->is_setup);
}

}  // namespace steppe::schedule
