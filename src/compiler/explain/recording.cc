#include "compiler/explain/recording.h"

#include <algorithm>
#include <numeric>

#include "compiler/blank_data.h"
#include "compiler/environment.h"
#include "compiler/explain/report.h"

namespace steppe::compiler {
namespace {

using runtime::StepTime;

constexpr int kMostCalls = 7;
constexpr double kEnoughSeconds = 0.3;
// For a run on blank arguments.
constexpr double kMostSeconds = 3;
constexpr double kMostCycles = 1e10;
constexpr double kMostBytes = 1 << 30;

// Even a pure callback is the user's code, which may count its calls or refuse made-up data.
bool has_effect(const LaunchList& list) {
  return std::ranges::any_of(list.routines,
                             [](const Routine& routine) { return routine.has_effect || routine.name == "callback"; });
}

// The least time of each step. Nothing if the first call was stopped.
std::vector<StepTime> time_steps(int most_calls, double most_seconds,
                                 const std::function<void(runtime::Probe&)>& call) {
  std::vector<StepTime> least;
  const double start = runtime::steady_seconds();
  // The first call finds its memory fresh, so there is always a second.
  for (int i = 0; i < most_calls && (i < 2 || runtime::steady_seconds() - start < kEnoughSeconds); ++i) {
    runtime::Probe probe{.deadline = runtime::steady_seconds() + most_seconds, .simulates_cores = simulates_cores()};
    call(probe);
    if (probe.is_late) break;
    if (least.empty()) least = probe.steps;
    for (size_t step = 0; step < least.size(); ++step) {
      if (probe.steps[step].seconds < least[step].seconds) least[step] = probe.steps[step];
    }
  }
  return least;
}

const char* obstacle_to_blank_run(const CompiledProgram& program) {
  const LaunchList& list = program.executable.list();
  if (has_effect(list)) return "it has effects or callbacks";
  double cycles = 0;
  for (const schedule::KernelReport& kernel : program.kernels) {
    if (kernel.loop || kernel.traits.has_own_loop) return "its loops may depend on its arguments";
    cycles += kernel.cycles;
  }
  auto bytes = static_cast<double>(program.statistics.temporary_bytes);
  for (const auto* types : {&list.arguments, &list.results}) {
    for (const TensorType& type : *types) bytes += static_cast<double>(type.byte_size());
  }
  return bytes > kMostBytes ? "it needs more than 1 GiB" : cycles > kMostCycles ? "it would take too long" : nullptr;
}

std::string timed_on(std::string_view arguments, const CompiledProgram& program) {
  const bool is_simulated = simulates_cores() && !program.gpu;
  return fmt::format("timed on {} arguments{}", arguments,
                     is_simulated ? fmt::format(", simulated for {} cores", program.target.threads) : "");
}

int64_t key_of(const ProgramPointer& program) { return std::bit_cast<int64_t>(program.get()); }

}  // namespace

int Recording::enter(int64_t key, std::string title) {
  const auto [entry, is_new] = section_numbers_.try_emplace(key, sections_.size());
  if (is_new) sections_.push_back({std::move(title)});
  ++sections_[entry->second].calls;
  return entry->second;
}

template <typename Item>
Item& Recording::item(int section, int64_t key, Item fresh) {
  auto& items = sections_.at(section).items;
  const auto [entry, is_new] = item_numbers_.try_emplace({section, key}, items.size());
  if (is_new) items.emplace_back(std::move(fresh));
  return std::get<Item>(items[entry->second]);
}

void Recording::add(int section, int64_t key, OutsideWork work) {
  const double seconds = std::exchange(work.seconds, 0);
  item(section, key, std::move(work)).seconds += seconds;
}

void Recording::time(int section, const ProgramPointer& program, const std::function<void(runtime::Probe&)>& call) {
  const LaunchList& list = program->executable.list();
  // Now, while any threads that a front end lends are at hand.
  measure_limits(*program);
  const bool is_first = !item_numbers_.contains({section, key_of(program)});
  const bool may_repeat = is_first && !has_effect(list) && list.in_place.empty();
  const std::vector<StepTime> steps =
      time_steps(may_repeat ? kMostCalls : 1, std::numeric_limits<double>::infinity(), call);
  RecordedProgram& recorded = item(section, key_of(program), RecordedProgram{program, {}, timed_on("its", *program)});
  recorded.steps.resize(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    StepTime& total = recorded.steps[i];
    total.seconds += steps[i].seconds;
    total.runs += steps[i].runs;
    total.tiles += steps[i].tiles;
    total.skipped_tiles += steps[i].skipped_tiles;
    total.stage_seconds.resize(std::max(total.stage_seconds.size(), steps[i].stage_seconds.size()));
    std::ranges::transform(steps[i].stage_seconds, total.stage_seconds, total.stage_seconds.begin(), std::plus());
  }
}

void Recording::add_uncalled(int section, const ProgramPointer& program) {
  RecordedProgram recorded{program};
  const char* obstacle = obstacle_to_blank_run(*program);
  if (obstacle == nullptr) {
    const std::vector<Array> arguments = blank_arrays(program->executable.list().arguments);
    std::vector<ArrayView> views(arguments.size());
    std::ranges::transform(arguments, views.begin(), &Array::view);
    recorded.steps = time_steps(kMostCalls, kMostSeconds,
                                [&](runtime::Probe& probe) { program->executable.call(views, {}, &probe); });
    if (recorded.steps.size() < program->executable.list().steps.size()) obstacle = "it would take too long";
  }
  recorded.timing = obstacle == nullptr ? timed_on("made-up", *program)
                                        : fmt::format("not timed, as {}; profile it with real arguments", obstacle);
  item(section, key_of(program), std::move(recorded));
}

Recording*& Recording::of_this_thread() {
  thread_local Recording* current = nullptr;
  return current;
}

Explanation explain(const Recording& recording) {
  const Report report = report_of(recording.sections());
  return {to_text(report), to_json(report), to_html(report)};
}

std::string describe(const CompiledProgram& program) {
  const RecordedProgram recorded{ProgramPointer(ProgramPointer(), &program)};
  return to_text(report_of({{.items = {recorded}}}));
}

std::string describe(const kernel::CpuTarget& target) {
  return fmt::format("{}, {}, {}", target.processor, name_of(target.isa), counted(target.threads, "thread"));
}

}  // namespace steppe::compiler
