// What explain says of a kernel.
#pragma once

#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/type.h"

namespace steppe::schedule {

struct ReportLine {
  std::string label;
  std::string text;
};

// A way to run a kernel that was not taken.
struct Loser {
  std::string candidate;
  std::string reason;
};

enum class Job : std::uint8_t { kPacking, kComputing, kStoring, kCombining };

// A stage of a launch, or a call of a routine.
struct Piece {
  Job job = Job::kComputing;
  int step = 0;
  int stage = 0;
};

// What may keep a kernel from the machine's limit.
struct Traits {
  double lane_share = 1;  // of the lanes of the widest vector, those that hold an element
  int threads = 1;
  bool is_product = false;
  bool is_routine = false;
  bool has_own_loop = false;  // so its counts are those of one turn, and it cannot be stopped
  bool is_ordered = false;
  bool is_indirect = false;  // data picks its addresses
  bool is_strided = false;
  bool calls_math = false;
  double operation_cost = 1;  // against one of float32
  bool is_on_gpu = false;
  double core_share = 1;      // of a GPU's cores, those that get a block
  double transform_gain = 1;  // that is predicted for Winograd or FFT, where they are not allowed
};

struct KernelReport {
  std::vector<ir::Source> sources;
  std::vector<ir::Type> results;
  std::vector<ReportLine> schedule;
  std::vector<Loser> losers;
  std::optional<ir::Source> loop;  // the innermost that repeats it
  double operations = 0;
  double bytes = 0;   // read once or written once
  double cycles = 0;  // as the cost model has it
  Traits traits;
  std::vector<Piece> pieces;  // whose places are known once the schedule is assembled
  // Where sizes vary: what its operations follow, and each tensor's count with its typical bytes.
  ir::Expr points;
  std::vector<std::pair<ir::Expr, double>> varying_bytes;
};

}  // namespace steppe::schedule
