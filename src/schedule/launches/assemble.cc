#include "schedule/launches/assemble.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/arithmetic.h"
#include "base/log.h"

namespace steppe::schedule {
namespace {

using ir::TensorId;
using Kind = ir::Control::Kind;

class Assembler {
 public:
  explicit Assembler(const ir::Graph& graph) : graph_(graph), list_(schedule_.list), temporaries_(sizing_.temporaries) {
    sizing_.arguments = graph.argument_types;
    sizing_.results = graph.result_types;
    list_.arguments.assign(graph.argument_types.begin(), graph.argument_types.end());
    list_.results.assign(graph.result_types.begin(), graph.result_types.end());
    for (int64_t i = 0; i < std::ssize(graph.arguments); ++i)
      places_[graph.arguments[i]] = {BufferRef::Kind::kArgument, i};
    for (int64_t i = 0; i < std::ssize(graph.results); ++i) {
      places_[graph.tensors[graph.results[i]].storage] = {BufferRef::Kind::kResult, i};
    }
    for (const auto& [argument, result] : graph.donations) {
      list_.donations.push_back(argument);
      if (result) list_.in_place.push_back({argument, *result});
    }
  }

  Schedule run(std::vector<PlannedStep> steps) && {
    for (const bool sets_up : {true, false}) {
      is_setting_up_ = sets_up;
      for (PlannedStep& step : steps) {
        if (is_setup(step) == sets_up) std::visit([&](auto& planned) { add(planned); }, step);
      }
      if (sets_up) list_.setup_steps = now();
    }
    const std::map<int64_t, int64_t> kept = take_kept();
    for (Step& step : list_.steps) {
      for_each_buffer(step, BufferRef::Kind::kArena, [&](BufferRef& buffer) {
        if (const auto found = kept.find(buffer.position); found != kept.end())
          buffer = {BufferRef::Kind::kKept, found->second};
      });
    }
    sizing_.list = std::move(list_);
    list_ = sizing_.list_at(graph_.typical_sizes);
    if (graph_.has_varying_sizes()) schedule_.sizing = std::make_shared<const Sizing>(std::move(sizing_));
    return std::move(schedule_);
  }

 private:
  // An open loop or choice.
  struct Bracket {
    ir::Source source;
    bool is_loop = false;
    int start = 0;
    std::vector<int> exits;       // the jumps whose first target is its end
    std::vector<int64_t> needed;  // the temporaries from before a loop that it uses
  };

  int now() const { return static_cast<int>(list_.steps.size()); }
  Jump& jump_at(int step) { return std::get<Jump>(list_.steps[step]); }

  // Gives the temporaries that outlive the setup their offsets in the kept memory, and no room in the arena.
  std::map<int64_t, int64_t> take_kept() {
    std::map<int64_t, int64_t> offsets;
    for (int64_t i = 0; i < std::ssize(temporaries_); ++i) {
      VaryingLifetime& lifetime = temporaries_[i];
      if (lifetime.first >= list_.setup_steps || lifetime.last < list_.setup_steps) continue;
      offsets[i] = list_.kept_bytes;
      list_.kept_bytes += round_up(std::exchange(lifetime, {.bytes = 1}).bytes.offset(), kLineBytes);
    }
    return offsets;
  }

  void add_report(KernelReport report) {
    if (is_setting_up_) report.schedule.push_back({"runs", "once for all calls, as it needs only frozen parameters"});
    for (const Bracket& bracket : open_) {
      if (bracket.is_loop) report.loop = bracket.source;
    }
    schedule_.kernels.push_back(std::move(report));
  }

  void add(PlannedLaunch& planned) {
    LoweredLaunch& lowered = planned.lowered;
    if (lowered.sizing) sizing_.launches.push_back({*std::move(lowered.sizing), list_.steps.size()});
    for (size_t i = 0; i < lowered.code.size(); ++i) {
      EmittedStage& code = lowered.code[i];
      for (const auto& [slot, value] : code.varying_parameters)
        sizing_.launches.back().parameters.push_back({i, slot, value});
      Stage& stage = lowered.launch.stages[i];
      stage.function = function_number(std::move(code.function));
      stage.parameters = std::move(code.parameters);
      for (TensorId tensor : code.tensors) {
        stage.buffers.push_back(is_scratch(tensor)
                                    ? BufferRef{BufferRef::Kind::kScratch, lowered.scratch_offsets.at(tensor)}
                                    : use(tensor));
      }
    }
    list_.scratch_bytes = std::max(list_.scratch_bytes, lowered.scratch_bytes);
    int stage = 0;
    for (KernelReport& report : planned.reports) {
      for (Piece& piece : report.pieces) piece = {piece.job, now(), stage++};
      add_report(std::move(report));
    }
    while (stage < std::ssize(lowered.code))
      schedule_.kernels.back().pieces.push_back({Job::kCombining, now(), stage++});
    list_.steps.emplace_back(std::move(lowered.launch));
  }

  void add(PlannedCall& planned) {
    ir::Call& call = planned.call;
    RoutineCall step{.routine = static_cast<int>(list_.routines.size())};
    for (TensorId tensor : call.operands) step.operands.push_back(use(tensor));
    for (TensorId tensor : call.results) step.results.push_back(use(tensor));
    KernelReport report{.sources = {call.source},
                        .results = {call.routine.results.begin(), call.routine.results.end()},
                        .schedule = std::move(planned.notes),
                        .cycles = planned.cycles,
                        .traits = {.is_routine = true},
                        .pieces = {{.step = now()}}};
    report.schedule.push_back({"routine", call.routine.name});
    for (const auto* types : {&call.routine.operands, &call.routine.results}) {
      for (const TensorType& type : *types) report.bytes += static_cast<double>(type.byte_size());
    }
    list_.steps.emplace_back(std::move(step));
    add_report(std::move(report));
    if (!call.varying_types.empty()) sizing_.routines.push_back({list_.routines.size(), std::move(call.varying_types)});
    list_.routines.push_back(std::move(call.routine));
  }

  void add(const ir::Control& control) {
    if (control.opens()) open_.push_back({control.source, control.kind == Kind::kLoop, now()});
    Bracket& bracket = open_.back();
    if (control.kind == Kind::kTest || control.kind == Kind::kElse) bracket.exits.push_back(now());
    switch (control.kind) {
      case Kind::kTest:
        list_.steps.emplace_back(
            Jump{{0, now() + 1}, use(control.operands[0]), ElementType::kBool, control.turns.value_or(0)});
        break;
      case Kind::kRepeat: list_.steps.emplace_back(Jump{{bracket.start}}); break;
      case Kind::kCase: list_.steps.emplace_back(Jump{{now() + 1}, use(control.operands[0])}); break;
      case Kind::kElse:
        list_.steps.emplace_back(Jump{{0}});
        jump_at(bracket.start).targets.push_back(now());
        break;
      case Kind::kLoop:
      case Kind::kEnd: break;
    }
    if (!control.closes()) return;
    for (int exit : bracket.exits) jump_at(exit).targets[0] = now();
    for (int64_t temporary : bracket.needed) temporaries_[temporary].last = now() - 1;
    open_.pop_back();
  }

  int function_number(kernel::Function function) {
    const uint64_t hash = hash_of(function);
    const auto [first, last] = function_numbers_.equal_range(hash);
    for (auto entry = first; entry != last; ++entry) {
      if (schedule_.functions[entry->second] == function) return entry->second;
    }
    if (is_logged(LogLevel::kDebug))
      log(LogLevel::kDebug, "function {}:\n{}", schedule_.functions.size(), to_string(function));
    schedule_.functions.push_back(std::move(function));
    return function_numbers_.emplace(hash, schedule_.functions.size() - 1)->second;
  }

  // A temporary's position is its number until all lifetimes are known.
  BufferRef use(TensorId tensor) {
    const auto [entry, is_new] = places_.try_emplace(tensor);
    BufferRef& place = entry->second;
    if (is_new && graph_.tensors[tensor].constant) {
      place = {BufferRef::Kind::kConstant, std::ssize(list_.constants)};
      list_.constants.push_back(graph_.tensors[tensor].constant);
    } else if (is_new) {
      place = {BufferRef::Kind::kArena, std::ssize(temporaries_)};
      const ir::Type& type = graph_.type_of(tensor);
      temporaries_.push_back({.bytes = type.count() * size_of(type.element), .first = now()});
    }
    if (place.kind != BufferRef::Kind::kArena) return place;
    VaryingLifetime& lifetime = temporaries_[place.position];
    lifetime.last = now();
    const auto loop =
        std::ranges::find_if(open_, [&](const Bracket& open) { return open.is_loop && open.start > lifetime.first; });
    if (loop != open_.end()) loop->needed.push_back(place.position);
    return place;
  }

  const ir::Graph& graph_;
  Schedule schedule_;
  Sizing sizing_;
  LaunchList& list_;
  std::vector<VaryingLifetime>& temporaries_;
  std::vector<Bracket> open_;
  bool is_setting_up_ = false;
  std::unordered_map<TensorId, BufferRef> places_;
  std::unordered_multimap<uint64_t, int> function_numbers_;
};

}  // namespace

Schedule assemble_alone(ir::Graph& graph, const ir::Compute& flat, std::vector<PlannedStep> steps) {
  graph.arguments = graph.results = {};
  graph.argument_types = graph.result_types = {};
  graph.donations = {};
  const auto add = [&](TensorId tensor, std::vector<TensorId>& tensors, std::vector<ir::Type>& types) {
    if (std::ranges::count(graph.arguments, tensor) + std::ranges::count(graph.results, tensor) != 0) return;
    tensors.push_back(tensor);
    types.push_back(graph.type_of(tensor));
  };
  for (const ir::Store& store : flat.stores) add(store.tensor, graph.results, graph.result_types);
  for (ir::ScalarId load : flat.loads()) add(flat.body[load].source, graph.arguments, graph.argument_types);
  return assemble(graph, std::move(steps));
}

Schedule assemble(const ir::Graph& graph, std::vector<PlannedStep> steps) {
  return Assembler(graph).run(std::move(steps));
}

}  // namespace steppe::schedule
