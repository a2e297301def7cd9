// Measures ways to run a program's kernels until a deadline, and keeps the fastest.
#pragma once

#include "compiler/kernel_cache.h"
#include "runtime/probe.h"
#include "schedule/launches/schedule.h"

namespace steppe::compiler {

class BackEnd;

struct Tuning {
  double seconds = 0;  // for the whole program
  runtime::Clock clock = runtime::steady_seconds;
};

struct TuningStatistics {
  int kernels = 0;     // distinct ones that are worth tuning
  int remembered = 0;  // those of them that an earlier tuning settled
  int candidates = 0;  // that were compiled and run
  int duplicates = 0;  // that were not, as their code and blocks equal an earlier one's
  int runs = 0;
  int stopped_runs = 0;
  int improved = 0;  // kernels
};

struct Tuned {
  schedule::SettledChoices choices;
  TuningStatistics statistics;
};

Tuned tune(const ir::Graph& graph, const BackEnd& back_end, const Tuning& tuning, const KernelCache& cache);

}  // namespace steppe::compiler
