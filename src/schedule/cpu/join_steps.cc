#include "schedule/cpu/join_steps.h"

#include <fmt/format.h>

#include <limits>
#include <set>

#include "kernel/copy_code.h"

namespace steppe::schedule::cpu {
namespace {

using ir::TensorId;
using kernel::Instruction;
using kernel::Opcode;
using kernel::Value;
using Kind = ir::Control::Kind;
using Steps = std::span<PlannedStep>;
using Counts = std::map<TensorId, int>;

// Above this, starting a kernel is less than a twentieth of its time.
constexpr double kSmallCycles = 2500;
// In instructions. The time to compile a function grows faster than its length.
constexpr size_t kLongestLoop = 20000;
constexpr size_t kLongestRun = 1500;
// Each is a value or an address that may live through all of the function, and allocating registers for those takes
// quadratic time.
constexpr size_t kMostTensors = 256;
// Between two looks for an interrupt, each of which takes about as long as a few short turns.
constexpr int64_t kTurnsPerCheck = 4096;

void count_accesses(PlannedStep& step, Counts& counts) {
  for (const TensorId* tensor : tensors_of(step)) ++counts[*tensor];
}

bool is_access(const Instruction& instruction) {
  return instruction.opcode >= Opcode::kLoad && instruction.opcode <= Opcode::kPrefetch;
}

class Joiner {
 public:
  Joiner(const ir::Graph& graph, Steps steps, const Counts& all_accesses)
      : graph_(graph), steps_(steps), all_accesses_(all_accesses) {
    for (PlannedStep& step : steps) {
      count_accesses(step, accesses_);
      if (const auto* launch = std::get_if<PlannedLaunch>(&step)) {
        for (const EmittedStage& nest : launch->lowered.code) note_accesses(nest);
      }
    }
  }

  PlannedLaunch run() && {
    std::vector<TensorId> outputs;
    for (TensorId tensor : written_) {
      const ir::Type& type = graph_.type_of(tensor);
      const bool is_output = accesses_[tensor] < all_accesses_.at(tensor);
      if (is_output) report_.results.push_back(type);
      if (type.count() != 1 || in_vectors_.contains(tensor)) continue;
      variables_[tensor] = builder_.variable(is_output ? read(tensor) : builder_.constant({type.element, 1}, 0));
      if (is_output) outputs.push_back(tensor);
    }
    turns_left_ = builder_.variable(builder_.index(kTurnsPerCheck));
    add_steps();
    for (TensorId tensor : outputs) builder_.store(address_of(tensor), read(tensor));

    report_.schedule.push_back({"schedule", fmt::format("{} small kernels{} in one function", kernels_,
                                                        loops_ == 0   ? ""
                                                        : loops_ == 1 ? " and their loop"
                                                                      : fmt::format(" and {} loops", loops_))});
    report_.traits = {.has_own_loop = loops_ > 0};
    report_.pieces.emplace_back();
    lowered_.launch.stages.emplace_back();
    lowered_.code.push_back({builder_.finish(), std::move(tensors_)});
    return {.lowered = std::move(lowered_), .reports = {std::move(report_)}};
  }

 private:
  void note_accesses(const EmittedStage& nest) {
    for (const Instruction& instruction : nest.function.code) {
      if (!is_access(instruction)) continue;
      const TensorId tensor = nest.tensors[instruction.immediates[0]];
      if (is_scratch(tensor)) continue;
      if (nest.function.buffers[instruction.immediates[0]].written) written_.insert(tensor);
      if (instruction.opcode > Opcode::kStore || instruction.type.lanes > 1) in_vectors_.insert(tensor);
    }
  }

  int buffer_of(TensorId tensor, ElementType element) {
    const auto [entry, is_new] = buffers_.try_emplace(tensor, tensors_.size());
    if (is_new) {
      builder_.add_buffer({element, is_scratch(tensor) ? kernel::MemorySpace::kBlock : kernel::MemorySpace::kGlobal,
                           is_scratch(tensor) || written_.contains(tensor)});
      tensors_.push_back(tensor);
    }
    return entry->second;
  }

  kernel::Address address_of(TensorId tensor) {
    return {buffer_of(tensor, graph_.type_of(tensor).element), builder_.index(0)};
  }

  Value read(TensorId tensor) {
    return variables_.contains(tensor) ? builder_.read(variables_[tensor]) : builder_.load(address_of(tensor), 1);
  }

  // Stops after the control that ends the part that it is in, and gives that.
  const ir::Control* add_steps() {
    while (next_ < steps_.size()) {
      PlannedStep& step = steps_[next_++];
      const auto* control = std::get_if<ir::Control>(&step);
      if (control == nullptr) {
        add_launch(std::get<PlannedLaunch>(step));
      } else if (control->kind == Kind::kLoop) {
        ++loops_;
        report_.sources.push_back(control->source);
        builder_.loop(builder_.index(0), builder_.index(std::numeric_limits<int64_t>::max()), 1, [&](Value) {
          add_steps();
          exit_if_interrupted();
        });
      } else if (control->kind == Kind::kTest) {
        builder_.exit_unless(read(control->operands[0]));
      } else if (control->kind == Kind::kCase) {
        add_branches(read(control->operands[0]));
      } else {
        return control;
      }
    }
    return nullptr;
  }

  // All loops count together, and an interrupt leaves the count at zero, so each enclosing loop ends too.
  void exit_if_interrupted() {
    const auto has_turns = [&] {
      return builder_.apply(ScalarOp::kLess, {builder_.index(0), builder_.read(turns_left_)});
    };
    builder_.write(turns_left_, builder_.apply(ScalarOp::kSubtract, {builder_.read(turns_left_), builder_.index(1)}));
    const auto ask = [&] {
      const Value answer = builder_.append({.opcode = Opcode::kMayGoOn});
      builder_.write(turns_left_, builder_.apply(ScalarOp::kMultiply, {answer, builder_.index(kTurnsPerCheck)}));
    };
    builder_.branch(has_turns(), [] {}, ask, /*mostly_true=*/true);
    builder_.exit_unless(has_turns());
  }

  bool is_last_branch() const {
    int depth = 0;
    for (const PlannedStep& step : steps_.subspan(next_)) {
      const auto* control = std::get_if<ir::Control>(&step);
      if (control == nullptr || control->kind == Kind::kTest) continue;
      if (depth == 0 && !control->opens()) return control->closes();
      depth += control->depth_change();
    }
    STEPPE_BUG("a choice without an end");
  }

  void add_branches(Value index, int number = 0) {
    if (is_last_branch()) {
      add_steps();
      return;
    }
    const Value is_taken =
        builder_.apply(ScalarOp::kEqual, {index, builder_.constant(builder_.type_of(index), number)});
    builder_.branch(is_taken, [&] { add_steps(); }, [&] { add_branches(index, number + 1); });
  }

  void add_launch(PlannedLaunch& launch) {
    for (const KernelReport& report : launch.reports) {
      ++kernels_;
      report_.sources.insert(report_.sources.end(), report.sources.begin(), report.sources.end());
      report_.operations += report.operations;
      report_.bytes += report.bytes;
      report_.cycles += report.cycles;
    }
    lowered_.adopt_scratch(launch.lowered);
    for (const EmittedStage& nest : launch.lowered.code) {
      copy_code(nest.function, builder_,
                [&](const Instruction&, Instruction copy) { return add(nest, std::move(copy)); });
    }
  }

  Value add(const EmittedStage& nest, Instruction instruction) {
    STEPPE_INVARIANT(instruction.opcode != Opcode::kBlockValue);
    if (instruction.opcode == Opcode::kParameter) {
      return builder_.constant(instruction.type, nest.parameters[instruction.immediates[0]]);
    }
    if (is_access(instruction)) {
      const TensorId tensor = nest.tensors[instruction.immediates[0]];
      if (variables_.contains(tensor)) return access_variable(variables_[tensor], instruction);
      instruction.immediates[0] = buffer_of(tensor, instruction.type.element);
    }
    return builder_.append(std::move(instruction));
  }

  Value access_variable(Value variable, const Instruction& access) {
    const std::vector<Value>& operands = access.operands;
    const Value old = builder_.read(variable);
    if (access.opcode == Opcode::kLoad) {
      return operands.size() == 1
                 ? old
                 : builder_.apply(ScalarOp::kSelect, {operands[1], old, builder_.constant(access.type, 0)});
    }
    builder_.write(variable, operands.size() == 2 ? operands[1]
                                                  : builder_.apply(ScalarOp::kSelect, {operands[2], operands[1], old}));
    return old;
  }

  const ir::Graph& graph_;
  Steps steps_;
  const Counts& all_accesses_;
  Counts accesses_;
  std::set<TensorId> written_;
  std::set<TensorId> in_vectors_;
  std::map<TensorId, Value> variables_;
  std::map<TensorId, int> buffers_;
  std::vector<TensorId> tensors_;
  kernel::Builder builder_;
  LoweredLaunch lowered_;
  KernelReport report_;
  Value turns_left_ = 0;
  size_t next_ = 0;
  int kernels_ = 0;
  int loops_ = 0;
};

// Steps that can go into one function.
struct Extent {
  size_t steps = 0;
  size_t instructions = 0;
  Counts accesses;
};

// One function must not see a tensor that it writes as two types.
bool reads_words(const ir::Graph& graph, const EmittedStage& stage) {
  for (size_t i = 0; i < stage.tensors.size(); ++i) {
    const TensorId tensor = stage.tensors[i];
    if (!is_scratch(tensor) && graph.type_of(tensor).element != stage.function.buffers[i].element) return true;
  }
  return false;
}

// The launch that `steps` start with, or their whole loop or choice, if all of it is small.
std::optional<Extent> small_start(const ir::Graph& graph, Steps steps) {
  // Branches nest, and their code is written by recursion.
  constexpr int kMostBranches = 200;
  Extent extent;
  int depth = 0;
  int branches = 0;
  do {
    PlannedStep& step = steps[extent.steps++];
    if (const auto* launch = std::get_if<PlannedLaunch>(&step)) {
      if (launch->cycles > kSmallCycles || !launch->lowered.launch.grid.empty() || launch->lowered.sizing)
        return std::nullopt;
      for (const EmittedStage& nest : launch->lowered.code) {
        if (reads_words(graph, nest)) return std::nullopt;
        extent.instructions += nest.function.code.size();
      }
      count_accesses(step, extent.accesses);
      if (depth > 0 && extent.accesses.size() > kMostTensors) return std::nullopt;
      continue;
    }
    const auto* control = std::get_if<ir::Control>(&step);
    if (control == nullptr || (depth == 0 && !control->opens())) return std::nullopt;
    depth += control->depth_change();
    branches += control->kind == Kind::kElse ? 1 : 0;
  } while (depth > 0);
  return extent.instructions <= kLongestLoop && branches <= kMostBranches ? std::optional(extent) : std::nullopt;
}

}  // namespace

std::vector<PlannedStep> join_small_steps(const ir::Graph& graph, std::vector<PlannedStep> steps) {
  Counts accesses;
  for (TensorId result : graph.results) ++accesses[graph.tensors[result].storage];
  for (PlannedStep& step : steps) count_accesses(step, accesses);

  std::vector<PlannedStep> joined;
  int open_loops = 0;
  for (Steps rest = steps; !rest.empty();) {
    Extent run;
    while (run.steps < rest.size() && run.instructions < kLongestRun && run.accesses.size() < kMostTensors) {
      // Elsewhere kernels are better apart, where those of one structure share code.
      const auto* launch = std::get_if<PlannedLaunch>(&rest[run.steps]);
      if (launch != nullptr && (launch->is_setup || (!launch->is_scalar && open_loops == 0))) break;
      std::optional<Extent> more = small_start(graph, rest.subspan(run.steps));
      if (!more) break;
      run.steps += more->steps;
      run.instructions += more->instructions;
      run.accesses.merge(more->accesses);
    }
    if (run.steps > 1) {
      joined.emplace_back(Joiner(graph, rest.first(run.steps), accesses).run());
    } else if (const auto* control = std::get_if<ir::Control>(&joined.emplace_back(std::move(rest[0])))) {
      open_loops += control->loop_change();
    }
    rest = rest.subspan(std::max<size_t>(1, run.steps));
  }
  return joined;
}

}  // namespace steppe::schedule::cpu
