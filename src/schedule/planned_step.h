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
};

struct PlannedCall {
  ir::Call call;
  double cycles = 0;  // if anything predicts them
  std::vector<ReportLine> notes;
};

// Tensors are those that hold the storage. Controls keep only the operand that they branch on.
using PlannedStep = std::variant<PlannedLaunch, PlannedCall, ir::Control>;

}  // namespace steppe::schedule
