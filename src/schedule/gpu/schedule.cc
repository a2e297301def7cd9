#include "schedule/gpu/schedule.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/interrupt.h"
#include "schedule/analysis/flatten.h"
#include "schedule/gpu/chain_planner.h"
#include "schedule/gpu/side_by_side.h"
#include "schedule/grouping/groups.h"
#include "schedule/launches/assemble.h"

namespace steppe::schedule::gpu {
namespace {

void check_types(const ir::Compute& compute, const kernel::GpuTarget& target) {
  const auto scalars = compute.body.scalars();
  if (target.float64_rate > 0 || std::ranges::count(scalars, ElementType::kFloat64, &ir::Scalar::type) == 0) return;
  const ir::Source source = compute.sources.empty() ? ir::Source{.op = "copy"} : compute.sources[0];
  throw SourceError(source.location, "{} needs float64, which {} lacks: use float32, or the device 'cpu'", source.op,
                    target.processor);
}

// As many as the cheapest plans need. The first launch can use none.
Counters counters_for(ir::Graph& graph, const Planning& planning, std::span<const Group> groups) {
  int64_t count = 0;
  for (const Group& group : groups | std::views::drop(1)) {
    check_interrupt();
    if (const auto* flat = std::get_if<ir::Compute>(std::get_if<ir::Node>(&group.work)))
      count = std::max(count, counted_tiles(Planner(graph, planning, *flat).ranking()[0]));
  }
  return count == 0 ? Counters{} : Counters{graph.add_flat_tensor(ElementType::kUInt32, count), count};
}

bool always_has_blocks(const PlannedStep& step) {
  const auto& sizing = std::get<PlannedLaunch>(step).lowered.sizing;
  return !sizing || index::least(sizing->cuts[0].extent) > 0;
}

// A choice is a position in the ranking.
class GpuChoices final : public ChoiceSpace {
 public:
  GpuChoices(std::shared_ptr<ir::Graph> tensors, Planning planning, ir::Compute compute)
      : ChoiceSpace(std::move(tensors), std::move(compute)),
        planning_(std::move(planning)),
        planner_(graph(), planning_, flat()) {}

  double cycles() const override { return planner_.ranking()[0].cycles; }
  std::string key() const override { return planner_.key(); }

  std::vector<std::string> starts() override {
    std::vector<std::string> choices(planner_.ranking().size());
    for (size_t i = 0; i < choices.size(); ++i) choices[i] = std::to_string(i);
    return choices;
  }

  std::vector<std::string> neighbours(const std::optional<std::string>& /*choice*/) const override { return {}; }

  std::function<double(std::span<const double>)> pricer(const std::string& choice) const override {
    return [problem = planner_.problem(),
            &chosen = planner_.ranking().at(std::stoul(choice))](std::span<const double> values) {
      Coefficients costs{};
      STEPPE_INVARIANT(values.size_bytes() == sizeof costs);
      std::memcpy(&costs, values.data(), sizeof costs);
      return rate(problem, chosen.plan, chosen.demand, costs).value().cycles;
    };
  }

 private:
  std::vector<PlannedStep> plan(const std::optional<std::string>& choice) override {
    const size_t position = choice ? std::stoul(*choice) : 0;
    // No launch before it clears the counters, but each run leaves them as it finds them.
    if (const int64_t count = counted_tiles(planner_.ranking().at(position)); count > 0) {
      planning_.counters = {graph().add_flat_tensor(ElementType::kUInt32, count), count, true};
      graph().tensors.back().constant = std::make_shared<const std::vector<std::byte>>(count * sizeof(uint32_t));
    }
    return choice ? planner_.plan({}, position) : planner_.plan({});
  }

  Planning planning_;
  Planner planner_;
};

}  // namespace

Schedule schedule_graph(ir::Graph graph, Planning planning) {
  for (const ir::Node& node : graph.nodes) {
    if (const auto* compute = std::get_if<ir::Compute>(&node)) check_types(*compute, planning.target);
  }
  const auto accepts = [&](const SlicedChain& chain, std::span<const ir::Compute> wholes) {
    check_interrupt();
    SideBySide apart(graph, planning);
    const auto joins = [&](const ir::Compute& whole) { return apart.suits(whole) && apart.try_add(whole, {}); };
    return !std::ranges::all_of(wholes, joins) && ChainPlanner(graph, planning, chain).beats(wholes);
  };
  std::vector<Group> groups = form_groups(graph, machine_of(planning.target), {planning.forced_tile_side}, accepts);
  planning.counters = counters_for(graph, planning, groups);
  std::vector<PlannedStep> steps;
  int depth = 0;
  const auto add = [&](std::vector<PlannedStep> launches) {
    if (depth == 0 && std::ranges::any_of(launches, always_has_blocks)) planning.counters.are_clear = true;
    std::ranges::move(launches, std::back_inserter(steps));
  };
  SideBySide waiting(graph, planning);
  for (Group& group : groups) {
    check_interrupt();
    auto* node = std::get_if<ir::Node>(&group.work);
    auto* flat = std::get_if<ir::Compute>(node);
    const bool may_wait = flat != nullptr && waiting.suits(*flat);
    if (may_wait && waiting.try_add(*flat, group.summaries[0])) continue;
    add(waiting.finish());
    if (const auto* control = std::get_if<ir::Control>(node)) depth += control->depth_change();
    if (may_wait) {
      waiting.try_add(*flat, group.summaries[0]);
    } else if (node == nullptr) {
      add({ChainPlanner(graph, planning, std::get<SlicedChain>(group.work)).plan(group.summaries)});
    } else if (flat != nullptr) {
      add(Planner(graph, planning, std::move(*flat)).plan(group.summaries[0]));
    } else if (auto* call = std::get_if<PlannedCall>(&steps.emplace_back(step_of(graph, std::move(*node))))) {
      const bool is_solver =
          !planning.solver_prefix.empty() && call->call.routine.name.starts_with(planning.solver_prefix);
      call->notes.push_back(
          {"runs", is_solver ? "in the vendor's library" : "on the host, with its operands and results copied"});
    }
  }
  add(waiting.finish());
  return assemble(graph, std::move(steps));
}

Tunables list_tunables(const ir::Graph& graph, const Planning& planning) {
  const auto tensors =
      std::make_shared<ir::Graph>(ir::Graph{.tensors = graph.tensors, .typical_sizes = graph.typical_sizes});
  Tunables tunables;
  for (const ir::Node& node : graph.nodes) {
    const auto* compute = std::get_if<ir::Compute>(&node);
    // Made-up indices would say little about the real ones.
    if (compute == nullptr || compute->follows_data()) continue;
    auto choices = std::make_unique<GpuChoices>(tensors, planning, flatten(graph, *compute));
    if (choices->cycles() >= kShortCycles) tunables.push_back(std::move(choices));
  }
  return tunables;
}

}  // namespace steppe::schedule::gpu
