#include "schedule/cpu/planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ir/axis_sizes.h"
#include "schedule/analysis/flatten.h"
#include "schedule/cpu/describe.h"
#include "schedule/grouping/fixed_work.h"
#include "schedule/launches/memory_plan.h"

namespace steppe::schedule::cpu {
namespace {

using ir::TensorId;

// Terms are summed as they stand unless another algorithm is clearly faster, as that takes longer to compile and
// rounds less well.
constexpr double kLeastGain = 1.15;
constexpr double kLeastSavedCycles = 100'000;
constexpr size_t kMostSmallerTiles = 2;

// Of the tensors that a compute touches, those that are not in scratch.
double shared_bytes(const ir::Graph& graph, const ir::Compute& compute, const SlicedChain& chain) {
  std::map<TensorId, int> touched;
  count_accesses(compute, touched);
  for (TensorId tensor : chain.private_tensors) touched.erase(tensor);
  double bytes = 0;
  for (const auto& [tensor, count] : touched) bytes += static_cast<double>(graph.type_of(tensor).byte_size());
  return bytes;
}

// That of the kernel that does the multiplying.
KernelReport& main_report(std::vector<PlannedStep>& steps) {
  KernelReport* main = nullptr;
  for (PlannedStep& step : steps) {
    auto* launch = std::get_if<PlannedLaunch>(&step);
    if (launch == nullptr) continue;
    for (KernelReport& report : launch->reports) {
      if (main == nullptr || report.operations > main->operations) main = &report;
    }
  }
  STEPPE_INVARIANT(main != nullptr);
  return *main;
}

// Lets the stages of a chain use the same scratch in turn, so that less of the cache goes to it. Some of it has
// `varying` bytes.
void overlay_scratch(LoweredLaunch& lowered, const std::map<TensorId, ir::Expr>& varying) {
  const int stages = static_cast<int>(lowered.code.size());
  std::vector<Lifetime> lifetimes;
  int64_t end = lowered.scratch_bytes;
  // The last that was added comes first.
  for (auto& [tensor, offset] : lowered.scratch_offsets) {
    Lifetime lifetime{std::max<int64_t>(1, std::exchange(end, offset) - offset), stages, 0};
    for (int i = 0; i < stages; ++i) {
      if (std::ranges::count(lowered.code[i].tensors, tensor) == 0) continue;
      const Stage& stage = lowered.launch.stages[i];
      const bool may_be_skipped =
          stage.when == Stage::When::kOnChange &&
          !index::contains(stage.watched_axes, static_cast<int>(lowered.launch.grid.size()) - 1);
      lifetime.first = std::min(lifetime.first, may_be_skipped ? 0 : i);
      lifetime.last = std::max(lifetime.last, may_be_skipped ? stages : i);
    }
    lifetime.last = std::max(lifetime.first, lifetime.last);
    offset = std::ssize(lifetimes);
    lifetimes.push_back(lifetime);
    if (varying.empty()) continue;
    const ir::Expr bytes = varying.contains(tensor) ? varying.at(tensor) : lifetime.bytes;
    lowered.sizing->scratch.push_back({bytes, lifetime.first, lifetime.last});
  }
  lowered.scratch_bytes = 0;
  if (!varying.empty()) return;
  const MemoryPlan plan = plan_memory(lifetimes);
  for (auto& [tensor, offset] : lowered.scratch_offsets) offset = plan.offsets[offset];
  lowered.scratch_bytes = plan.bytes;
}

bool is_clearly_faster(double cycles, double direct_cycles) {
  return std::max(cycles * kLeastGain, cycles + kLeastSavedCycles) < direct_cycles;
}

std::string costs_more(double cycles, double chosen) {
  if (cycles < chosen) {
    return fmt::format("predicted to save {:.0f}%, too little time to be worth compiling",
                       100 * (1 - (cycles / chosen)));
  }
  return fmt::format("predicted to cost {:.2f} times as much", cycles / chosen);
}

}  // namespace

double cycles_of(std::span<const PlannedStep> steps) {
  double cycles = 0;
  for (const PlannedStep& step : steps) {
    if (is_setup(step)) continue;
    if (const auto* launch = std::get_if<PlannedLaunch>(&step)) cycles += launch->cycles;
    if (const auto* call = std::get_if<PlannedCall>(&step)) cycles += call->cycles;
  }
  return cycles;
}

std::vector<PlannedStep> ComputePlanner::plan(const ir::Compute& flat, const Summary& summary, int64_t runs) {
  if (const auto settled = planning_.settled.find(planning_.settled.empty() ? "" : key_of(flat));
      settled != planning_.settled.end()) {
    std::vector<PlannedStep> steps = plan(flat, summary, decode_choice(settled->second.choice));
    main_report(steps).schedule.push_back({"chosen", settled->second.reason});
    return steps;
  }
  std::vector<PlannedStep> steps = steps_of(launch_of(flat, {.runs = runs}), flat, summary);
  if (planning_.may_transform) {
    weigh_algorithms(flat, steps);
  } else {
    note_gain_of_algorithms(flat, steps);
  }
  return steps;
}

std::vector<PlannedStep> ComputePlanner::plan(const ir::Compute& flat, const Summary& summary, const Choice& choice) {
  if (choice.algorithm >= 0) return follow(algorithms_of(flat).possible.at(choice.algorithm));
  const std::vector<Problem> problems = problems_of(flat);
  const Problem& problem = problems.at(choice.problem);
  const Plan& plan = choice.candidate.plan;
  const std::optional<Layout> layout = lay_out(problem, plan);
  STEPPE_INVARIANT(layout.has_value());
  return steps_of(lower(problem, {{plan, plan_cost(problem, plan, *layout)}}), flat, summary);
}

PlannedLaunch ComputePlanner::plan(const SlicedChain& chain, std::span<const Summary> summaries) {
  const auto slices = static_cast<int64_t>(volume(chain.grid));
  const int threads =
      chain.launch ? chain.launch->threads : static_cast<int>(std::min<int64_t>(planning_.target.threads, slices));
  PlannedLaunch whole;
  LoweredLaunch& lowered = whole.lowered;
  lowered.launch = {.parallel_axes = static_cast<int>(chain.grid.size()), .threads = threads};
  for (int64_t count : chain.grid) lowered.launch.grid.push_back({count, 1, count});
  if (chain.launch) lowered.launch = *chain.launch;
  for (const ir::Compute& compute : chain.computes) {
    PlannedLaunch part = launch_of(compute, role_in(chain, whole.reports.size(), threads));
    if (part.lowered.sizing && !lowered.sizing) lowered.sizing.emplace();
    std::ranges::move(part.lowered.launch.stages, std::back_inserter(lowered.launch.stages));
    lowered.adopt_scratch(part.lowered);
    std::ranges::move(part.lowered.code, std::back_inserter(lowered.code));
    if (!chain.gates.empty() && whole.reports.empty()) {
      const std::vector<TensorId>& buffers = lowered.code.back().tensors;
      lowered.launch.sweep = {static_cast<int>(lowered.code.size()),
                              static_cast<int>(std::ranges::find(buffers, chain.gates[0]) - buffers.begin())};
      part.reports[0].schedule.push_back({"finds", "the tiles that a mask rules out"});
    }
    add_summary(part.reports[0], summaries[whole.reports.size()]);
    KernelReport& report = whole.reports.emplace_back(std::move(part.reports[0]));
    report.bytes = std::min(report.bytes * static_cast<double>(slices), shared_bytes(graph_, compute, chain));
    report.cycles *= static_cast<double>(ceil_div(slices, threads));
    report.traits.threads = threads;
    whole.cycles += report.cycles;
    std::ranges::find(report.schedule, "blocks", &ReportLine::label)->text =
        fmt::format("{} {}; step {} of {} on each", slices, chain.launch ? "tiles" : "slices of rows",
                    whole.reports.size(), chain.computes.size());
  }
  if (!chain.cuts.empty()) {
    const ir::Expr& points = std::ranges::max_element(whole.reports, {}, &KernelReport::cycles)->points;
    lowered.sizing = {chain.cuts, points, static_cast<double>(typical(points)), whole.cycles * threads,
                      planning_.target.threads};
  }
  std::map<TensorId, ir::Expr> varying;
  for (TensorId tensor : chain.private_tensors) {
    const ir::Type& type = graph_.type_of(tensor);
    const TensorId scratch = lowered.add_scratch(type.byte_size());
    if (type.varies()) varying[scratch] = type.count() * size_of(type.element);
    for (EmittedStage& nest : lowered.code) std::ranges::replace(nest.tensors, tensor, scratch);
  }
  overlay_scratch(lowered, varying);
  return whole;
}

ComputePlanner::Role ComputePlanner::role_in(const SlicedChain& chain, size_t position, int threads) {
  const auto slices = static_cast<int64_t>(volume(chain.grid));
  Role role{Role::Kind::kSlice, slices, position + 1 == chain.computes.size() ? chain.bytes : 0};
  role.packings = {slices, slices};
  for (size_t i = 0; i < 2 && !chain.factor_axes.empty(); ++i) {
    const uint64_t axes = chain.factor_axes[position][i];
    const auto changes = static_cast<int64_t>(volume(std::span(chain.grid).first(std::bit_width(axes))));
    // Then its scratch is overlaid, so it must be packed after any move.
    if (std::cmp_equal(std::bit_width(axes), chain.grid.size())) continue;
    role.watched_axes[i] = axes;
    role.packings[i] = std::min(slices, changes + threads - 1);
  }
  return role;
}

std::string ComputePlanner::key_of(const ir::Compute& flat) const {
  const bool may_transform = flat.may_transform && planning_.may_transform;
  const PlanKey key = key_of(flat, {});
  const auto is_fixed = [&](TensorId tensor) { return graph_.tensors[tensor].is_fixed; };
  return key.text() + (may_transform ? " may transform" : "") +
         (may_transform && std::ranges::any_of(key.tensors(), is_fixed) ? " once" : "");
}

Algorithms ComputePlanner::algorithms_of(const ir::Compute& flat) const {
  if (!flat.may_transform || has_varying_sizes(graph_, flat) || graph_.tensors[flat.stores[0].tensor].is_fixed)
    return {};
  return algorithms_for(Problem(graph_, flat, planning_.target));
}

PlanKey ComputePlanner::key_of(const ir::Compute& flat, const Role& role) const {
  std::vector<int64_t> settings{static_cast<int64_t>(planning_.target.isa), planning_.target.threads,
                                static_cast<int64_t>(role.kind), role.runs, role.passing_bytes};
  for (size_t i = 0; i < 2; ++i)
    settings.insert(settings.end(), {static_cast<int64_t>(role.watched_axes[i]), role.packings[i]});
  for (const PerAxis& tile : role.spilling_tiles) settings.insert(settings.end(), tile.begin(), tile.end());
  return {graph_, flat, std::move(settings)};
}

std::vector<Problem> ComputePlanner::problems_of(const ir::Compute& flat, const Role& role) const {
  std::vector<Problem> problems = cpu::problems_of(graph_, flat, planning_.target);
  // A slice is one block, which might not fit in scratch when all of it is packed.
  const auto in_matrices = [](const Problem& problem) { return problem.shape.uses_matrices(); };
  while (role.kind == Role::Kind::kSlice && std::ranges::any_of(problems, in_matrices)) problems.pop_back();
  for (Problem& problem : problems) {
    problem.may_split = role.kind == Role::Kind::kKernel;
    problem.spilling_tiles = role.spilling_tiles;
    problem.runs = static_cast<double>(role.runs);
    if (role.kind != Role::Kind::kSlice) continue;
    problem.shape.is_one_block = true;
    problem.watched_axes = role.watched_axes;
    for (size_t i = 0; i < 2; ++i) problem.packing_shares[i] = static_cast<double>(role.packings[i]) / problem.runs;
    problem.passing_bytes = static_cast<double>(role.passing_bytes);
  }
  return problems;
}

TiledLaunch ComputePlanner::launch_of(const ir::Compute& flat, Role role) {
  TiledLaunch launch = search(flat, role);
  double cycles = launch.cycles;
  while (launch.product_tiling && role.spilling_tiles.size() < kMostSmallerTiles) {
    const std::vector<Piece>& pieces = launch.reports[0].pieces;
    const kernel::Function& main =
        launch.lowered.code[std::ranges::find(pieces, Job::kComputing, &Piece::job) - pieces.begin()].function;
    const Spills* spills = planning_.spills_of(main);
    if (spills == nullptr) break;
    cycles *= slowdown_of(main, *spills);
    role.spilling_tiles.push_back(launch.product_tiling->tile);
    TiledLaunch smaller = search(flat, role);
    if (smaller.cycles >= cycles) break;
    smaller.reports[0].losers.push_back(
        {tile_text(*launch.product_tiling), fmt::format("its code had {} spills", spills->vector + spills->scalar)});
    launch = std::move(smaller);
    cycles = launch.cycles;
  }
  return launch;
}

TiledLaunch ComputePlanner::search(const ir::Compute& flat, const Role& role) {
  PlanKey key = key_of(flat, role);
  std::optional<PlanCache::Entry> known = planning_.cache ? planning_.cache->find(key) : std::nullopt;
  if (auto* launch = known ? std::get_if<TiledLaunch>(&*known) : nullptr) return std::move(*launch);
  const std::vector<Problem> problems = problems_of(flat, role);
  if (known) return lower(problems[std::get<Ranking>(*known).problem], std::get<Ranking>(*known).candidates);
  Ranking best;
  for (size_t i = 0; i < problems.size(); ++i) {
    std::vector<Candidate> candidates = planning_.choose(problems[i]);
    if (i == 0 || candidates[0].cost.score < best.candidates[0].cost.score) best = {i, std::move(candidates)};
  }
  TiledLaunch launch = lower(problems[best.problem], best.candidates);
  const bool has_temporaries = launch.lowered.combination || !launch.lowered.packings.empty();
  if (planning_.cache)
    planning_.cache->add(std::move(key), has_temporaries ? PlanCache::Entry(std::move(best)) : launch);
  return launch;
}

TiledLaunch ComputePlanner::lower(const Problem& problem, const std::vector<Candidate>& ranking) {
  TiledLaunch launch{{cpu::lower(graph_, problem, ranking[0]), ranking[0].cost.cycles, problem.compute.axes.empty()}};
  launch.reports.push_back(describe(problem, ranking, launch.lowered));
  if (!problem.operands.empty()) launch.product_tiling = ranking[0].plan.tiling;
  return launch;
}

std::vector<PlannedStep> ComputePlanner::steps_of(PlannedLaunch launch, const ir::Compute& flat,
                                                  const Summary& summary) {
  const bool is_fixed = launch.is_setup = graph_.tensors[flat.stores[0].tensor].is_fixed;
  add_summary(launch.reports[0], summary);
  const std::optional<ir::Compute> combination = std::exchange(launch.lowered.combination, std::nullopt);
  std::vector<PlannedStep> steps;
  for (LoweredLaunch& packing : std::exchange(launch.lowered.packings, {})) {
    const ir::Type& type = graph_.type_of(*std::ranges::max_element(packing.code[0].tensors));
    KernelReport report{.sources = summary.sources,
                        .results = {type},
                        .schedule = {{"packs", "an operand of the next product, once for all threads"}},
                        .bytes = 2 * static_cast<double>(type.byte_size()),
                        .traits = {.threads = packing.launch.threads},
                        .pieces = {{}}};
    steps.emplace_back(
        PlannedLaunch{.lowered = std::move(packing), .reports = {std::move(report)}, .is_setup = is_fixed});
  }
  steps.emplace_back(std::move(launch));
  if (combination) {
    PlannedLaunch finish = launch_of(*combination, {Role::Kind::kCombination});
    finish.reports.clear();
    finish.is_setup = is_fixed;
    steps.emplace_back(std::move(finish));
  }
  return steps;
}

void ComputePlanner::spread_fixed(const RecipeStep& step) {
  if (std::holds_alternative<SlicedChain>(step.work)) return;
  const auto* call = std::get_if<ir::Call>(&step.work);
  const ir::Node node = call == nullptr ? ir::Node(std::get<ir::Compute>(step.work)) : ir::Node(*call);
  if (!needs_only_fixed(graph_, reads_of(node))) return;
  for (TensorId tensor : writes_of(node)) graph_.tensors[tensor].is_fixed = true;
}

std::vector<PlannedStep> ComputePlanner::follow(const Algorithm& algorithm) {
  std::vector<PlannedStep> steps;
  const auto note = [&](const std::string& job) { return ReportLine{"algorithm", algorithm.name + ": " + job}; };
  std::vector<RecipeStep> recipe = algorithm.write(graph_);
  for (RecipeStep& step : recipe) {
    // The last one stores the convolution's own results.
    if (&step != &recipe.back()) spread_fixed(step);
    if (auto* call = std::get_if<ir::Call>(&step.work)) {
      const bool is_fixed = graph_.tensors[call->results[0]].is_fixed;
      steps.emplace_back(PlannedCall{std::move(*call), step.cycles, {note(step.jobs[0])}, is_fixed});
      continue;
    }
    const size_t first = steps.size();
    if (const auto* compute = std::get_if<ir::Compute>(&step.work)) {
      std::ranges::move(steps_of(launch_of(*compute, {}), *compute, summary_of(graph_, *compute)),
                        std::back_inserter(steps));
    } else {
      const SlicedChain& chain = std::get<SlicedChain>(step.work);
      std::vector<Summary> summaries;
      summaries.reserve(chain.computes.size());
      for (const ir::Compute& part : chain.computes)
        summaries.emplace_back(summary_of(graph_, part)).operations *= volume(chain.grid);
      steps.emplace_back(plan(chain, summaries));
    }
    auto& launch = std::get<PlannedLaunch>(steps[first]);
    launch.cycles += step.cycles;
    for (size_t i = 0; i < step.jobs.size(); ++i) {
      KernelReport& report = launch.reports[i];
      report.schedule.insert(report.schedule.begin(), note(step.jobs[i]));
      if (report.results.size() > 1)
        report.results.erase(std::ranges::unique(report.results).begin(), report.results.end());
    }
  }
  return steps;
}

// By the rough estimates, as planning what will not run would slow every compilation.
void ComputePlanner::note_gain_of_algorithms(const ir::Compute& flat, std::vector<PlannedStep>& direct) const {
  const std::vector<Algorithm> possible = algorithms_of(flat).possible;
  const auto best = std::ranges::min_element(possible, {}, &Algorithm::rough_cycles);
  if (best == possible.end() || !is_clearly_faster(best->rough_cycles, cycles_of(direct))) return;
  KernelReport& report = main_report(direct);
  report.traits.transform_gain = cycles_of(direct) / best->rough_cycles;
  report.losers.push_back(
      {best->name, fmt::format("predicted to be about {:.1f} times as fast, but it runs only with "
                               "algorithms=\"fastest\": a NaN, and the rounding error of the largest value, would "
                               "reach {} outputs, and zeros and whole numbers would not stay exact",
                               report.traits.transform_gain, best->shared_error)});
}

// Plans only the algorithm with the best rough estimate, and that only if it has a chance.
void ComputePlanner::weigh_algorithms(const ir::Compute& flat, std::vector<PlannedStep>& direct) {
  auto [possible, losers] = algorithms_of(flat);
  const double direct_cycles = cycles_of(direct);
  if (!possible.empty()) {
    const bool is_forced = planning_.forced_algorithm.has_value();
    const Algorithm& best = is_forced ? possible[*planning_.forced_algorithm % possible.size()]
                                      : *std::ranges::min_element(possible, {}, &Algorithm::rough_cycles);
    const auto wins = [&](double cycles) { return is_forced || is_clearly_faster(cycles, direct_cycles); };
    std::vector<PlannedStep> steps;
    if (wins(best.rough_cycles)) steps = follow(best);
    const double cycles = steps.empty() ? best.rough_cycles : cycles_of(steps);
    if (wins(cycles)) {
      losers.push_back({"summing the terms as they stand", costs_more(direct_cycles, cycles)});
      direct = std::move(steps);
    } else {
      losers.push_back({best.name, costs_more(cycles, direct_cycles)});
    }
  }
  std::ranges::move(losers, std::back_inserter(main_report(direct).losers));
}

}  // namespace steppe::schedule::cpu
