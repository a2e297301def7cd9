#include "compiler/explain/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "compiler/gpu_link.h"

namespace steppe::compiler {
namespace {

using schedule::Job;
using schedule::KernelReport;

std::string op_text(const ir::Source& source) {
  if (source.location.traced_op) return *source.location.traced_op;
  return source.location.column == 0 ? source.op : fmt::format("{} (line {})", source.op, source.location.line);
}

std::string origin_text(const ir::Source& source) { return source.location.origin ? *source.location.origin : ""; }

// In the program's order, each text once.
std::vector<std::string> texts_of(const std::vector<ir::Source>& sources, std::string (*text_of)(const ir::Source&)) {
  std::set<std::string> seen{""};
  std::vector<std::string> texts;
  for (const ir::Source& source : std::set(sources.begin(), sources.end())) {
    if (const auto [text, is_new] = seen.insert(text_of(source)); is_new) texts.push_back(*text);
  }
  return texts;
}

// The op that a kernel was made for comes first, but that may only copy what was fused into it.
std::vector<ir::Source> by_weight(std::vector<ir::Source> sources) {
  static const std::set<std::string_view> kOnlyMoving{
      "broadcast_in_dim", "case",   "concatenate", "constant", "convert",   "if",   "pad",
      "reshape",          "return", "reverse",     "slice",    "transpose", "while"};
  const auto working =
      std::ranges::find_if(sources, [](const ir::Source& source) { return !kOnlyMoving.contains(source.op); });
  if (working != sources.end()) std::rotate(sources.begin(), working, working + 1);
  return sources;
}

std::string place_of(const std::vector<ir::Source>& sources) {
  const auto traced =
      std::ranges::find_if(sources, [](const ir::Source& source) { return source.location.origin != nullptr; });
  if (traced != sources.end()) return origin_text(*traced);
  if (sources.empty()) return "a copy";
  const Location& where = sources[0].location;
  return where.column == 0 ? fmt::format("op {}", where.line) : fmt::format("line {}", where.line);
}

double bytes_of(const std::vector<TensorType>& types) {
  double bytes = 0;
  for (const TensorType& type : types) bytes += static_cast<double>(type.byte_size());
  return bytes;
}

std::string spills_text(const Spills& spills, bool is_on_gpu) {
  if (spills.vector + spills.scalar == 0) return "none";
  if (is_on_gpu) return counted(spills.vector, "register") + ", as the vendor's compiler counts them";
  return fmt::format("{} of vectors and {} of scalars, in its innermost loops", spills.vector, spills.scalar);
}

using JobSeconds = std::map<Job, double>;

// What keeps a kernel from its floor, the likeliest first.
std::string cause_of(const KernelReport& kernel, const Timing& timing, JobSeconds jobs, Spills spills, int threads) {
  constexpr double kNearFloor = 0.6;
  constexpr double kTinySeconds = 3e-6;
  constexpr double kTinyGpuSeconds = 8e-6;
  constexpr double kLargeShare = 0.2;
  constexpr size_t kMostCauses = 2;
  const schedule::Traits& traits = kernel.traits;
  if (timing.runs == 0) return "it did not run";
  if (traits.has_own_loop) return "it is a loop of small steps, each of which waits for the one before";
  if (timing.floor_seconds >= kNearFloor * timing.seconds)
    return timing.is_bound_by_memory ? "only moving less data would help much" : "only less arithmetic would help much";
  const double tiny_seconds = traits.is_on_gpu ? kTinyGpuSeconds : kTinySeconds;
  if (timing.seconds < tiny_seconds * static_cast<double>(timing.runs)) return "it is so small that starting it counts";
  if (traits.is_routine) return "it is a library routine, whose arithmetic the floor leaves out";

  std::vector<std::string> causes;
  const auto add = [&](bool applies, std::string cause) {
    if (applies && causes.size() < kMostCauses) causes.push_back(std::move(cause));
  };
  for (const auto& [job, name] : {std::pair(Job::kPacking, "packing its operands"),
                                  {Job::kStoring, "storing its sums"},
                                  {Job::kCombining, "combining its threads' sums"}}) {
    add(jobs[job] > kLargeShare * timing.seconds,
        fmt::format("{} takes {} of its time", name, percent_text(jobs[job] / timing.seconds)));
  }
  add(traits.is_indirect, "data picks its addresses");
  add(traits.is_ordered, "its steps must run in order");
  add(traits.lane_share < 0.7, fmt::format("it fills {} of the vector lanes", percent_text(traits.lane_share)));
  add(traits.calls_math, "it divides or calls math functions, which the floor counts as one operation each");
  add(traits.core_share < 1, fmt::format("it has blocks for {} of the cores", percent_text(traits.core_share)));
  add(traits.threads < threads && !traits.is_on_gpu,
      fmt::format("it runs on {} of {} threads", traits.threads, threads));
  add(spills.vector > 0, "it spills vector registers");
  add(traits.is_strided, "it reads or writes across its rows, and must shuffle the lanes");
  add(causes.empty(), timing.is_bound_by_memory ? "it gets its data more slowly than a plain copy does"
                                                : "its multiply-adds wait for loads, masks and loop ends");
  return fmt::format("{}", fmt::join(causes, ", and "));
}

class Reporter {
 public:
  Report run(const std::vector<RecordedSection>& sections) && {
    for (const RecordedSection& recorded : sections) {
      SectionEntry& section = report_.sections.emplace_back(SectionEntry{recorded.title, recorded.calls});
      for (const auto& item : recorded.items)
        std::visit([&](const auto& work) { section.items.emplace_back(entry_of(work)); }, item);
    }
    std::ranges::sort(report_.hotspots, std::greater(), &Hotspot::seconds);
    return std::move(report_);
  }

 private:
  void charge(Hotspot piece) {
    report_.seconds += piece.seconds;
    const auto [number, is_new] = hotspots_.try_emplace(piece.place, report_.hotspots.size());
    Hotspot& hotspot = is_new ? report_.hotspots.emplace_back() : report_.hotspots[number->second];
    const double total = hotspot.seconds + piece.seconds;
    piece.slowest_seconds = piece.seconds;
    if (piece.seconds >= hotspot.slowest_seconds) hotspot = std::move(piece);
    hotspot.seconds = total;
  }

  OutsideWork entry_of(const OutsideWork& work) {
    charge({.place = work.origin.empty() ? "an unknown line" : work.origin,
            .seconds = work.seconds,
            .verdict = work.cause});
    return work;
  }

  ProgramEntry entry_of(const RecordedProgram& recorded) {
    const CompiledProgram& program = *recorded.program;
    const LaunchList& list = program.executable.list();
    ProgramEntry entry{program.gpu ? describe(*program.gpu) : describe(program.target),
                       bytes_of(list.arguments),
                       bytes_of(list.results),
                       static_cast<double>(program.statistics.temporary_bytes),
                       recorded.timing,
                       to_string(program.coverage)};
    if (!recorded.steps.empty()) report_.limits = measure_limits(program);
    for (const KernelReport& kernel : program.kernels) {
      KernelEntry& added = entry.kernels.emplace_back(entry_of(kernel, program));
      if (recorded.steps.empty()) continue;
      added.timing = timing_of(kernel, recorded, added.spills.value_or(Spills{}));
      if (added.timing->runs == 0) continue;
      if (const double skipped = skipped_share(kernel, recorded); skipped > 0) {
        added.schedule.push_back({"skips", percent_text(skipped) + " of its tiles, which a mask rules out"});
        added.operations = kernel.operations * (1 - skipped);
      }
      const std::string op = kernel.sources.empty() ? "" : op_text(by_weight(kernel.sources)[0]);
      charge({added.place, added.timing->seconds, added.number, 0, op, verdict_of(*added.timing)});
    }
    return entry;
  }

  KernelEntry entry_of(const KernelReport& kernel, const CompiledProgram& program) {
    KernelEntry entry{.number = ++kernel_count_,
                      .ops = texts_of(kernel.sources, op_text),
                      .origins = texts_of(kernel.sources, origin_text),
                      .place = place_of(kernel.traits.has_own_loop ? kernel.sources : by_weight(kernel.sources)),
                      .schedule = kernel.schedule,
                      .losers = kernel.losers,
                      .bytes = kernel.bytes};
    for (const TensorType& type : kernel.results) entry.results.push_back(to_string(type));
    if (const std::optional<ir::Source>& loop = kernel.loop)
      entry.loop = loop->location.origin ? "the loop at " + origin_text(*loop) : op_text(*loop);
    if (kernel.traits.is_routine) return entry;
    entry.operations = kernel.operations;
    if (!program.why_no_spills.empty()) {
      entry.spills_text = "not known: " + program.why_no_spills;
      return entry;
    }
    Spills& total = entry.spills.emplace();
    for (const schedule::Piece& piece : kernel.pieces) {
      const Launch& launch = std::get<Launch>(program.executable.list().steps[piece.step]);
      const Spills& spills = program.spills[launch.stages[piece.stage].function];
      total = {total.vector + spills.vector, total.scalar + spills.scalar};
    }
    entry.spills_text = spills_text(total, kernel.traits.is_on_gpu);
    return entry;
  }

  static double skipped_share(const KernelReport& kernel, const RecordedProgram& recorded) {
    const schedule::Piece& piece = kernel.pieces[0];
    const runtime::StepTime& time = recorded.steps[piece.step];
    if (time.skipped_tiles == 0) return 0;
    const bool is_gate =
        piece.stage < std::get<Launch>(recorded.program->executable.list().steps[piece.step]).sweep->gate_stages;
    return is_gate ? 0 : static_cast<double>(time.skipped_tiles) / static_cast<double>(time.tiles);
  }

  Timing timing_of(const KernelReport& kernel, const RecordedProgram& recorded, Spills spills) const {
    Timing timing{.runs = recorded.steps[kernel.pieces[0].step].runs};
    JobSeconds jobs;
    for (const schedule::Piece& piece : kernel.pieces) {
      const runtime::StepTime& step = recorded.steps[piece.step];
      const double all_stages = std::reduce(step.stage_seconds.begin(), step.stage_seconds.end());
      const double seconds = step.seconds * (all_stages > 0 ? step.stage_seconds[piece.stage] / all_stages : 1);
      jobs[piece.job] += seconds;
      timing.seconds += seconds;
    }
    const double arithmetic = (1 - skipped_share(kernel, recorded)) * kernel.operations * kernel.traits.operation_cost /
                              report_.limits->operations;
    const double memory = kernel.bytes / report_.limits->bytes;
    timing.is_bound_by_memory = memory > arithmetic;
    if (!kernel.traits.has_own_loop)
      timing.floor_seconds = std::max(arithmetic, memory) * static_cast<double>(timing.runs);
    timing.cause = cause_of(kernel, timing, jobs, spills, recorded.program->target.threads);
    if (kernel.traits.transform_gain > 1) {
      timing.cause += fmt::format("; algorithms=\"fastest\" may be {:.1f} times as fast, and less accurate",
                                  kernel.traits.transform_gain);
    }
    return timing;
  }

  Report report_;
  std::map<std::string, size_t> hotspots_;
  int kernel_count_ = 0;
};

}  // namespace

std::vector<const KernelEntry*> Report::kernels() const {
  std::vector<const KernelEntry*> all;
  for (const SectionEntry& section : sections) {
    for (const auto& item : section.items) {
      const auto* program = std::get_if<ProgramEntry>(&item);
      if (program == nullptr) continue;
      for (const KernelEntry& kernel : program->kernels) all.push_back(&kernel);
    }
  }
  return all;
}

Report report_of(const std::vector<RecordedSection>& sections) { return Reporter().run(sections); }

}  // namespace steppe::compiler
