// docs/explain.md lists these fields. Programs read them, so none may go or change its meaning.
#include <nlohmann/json.hpp>

#include "compiler/explain/report.h"

namespace steppe::compiler {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const KernelEntry& kernel, int section) {
  Json schedule = Json::object();
  for (const auto& [label, text] : kernel.schedule) schedule[label] = text;
  Json losers = Json::array();
  for (const auto& [candidate, reason] : kernel.losers)
    losers.push_back({{"candidate", candidate}, {"reason", reason}});
  const Timing timing = kernel.timing.value_or(Timing{});
  const bool has_floor = timing.floor_seconds > 0;
  const auto when = [](bool is_known, Json value) { return is_known ? std::move(value) : Json(); };
  const Spills spills = kernel.spills.value_or(Spills{});
  return {{"number", kernel.number},
          {"section", section},
          {"place", kernel.place},
          {"ops", kernel.ops},
          {"origins", kernel.origins},
          {"results", kernel.results},
          {"loop", when(!kernel.loop.empty(), kernel.loop)},
          {"schedule", schedule},
          {"not_taken", losers},
          {"spills", when(kernel.spills.has_value(), {{"vector", spills.vector}, {"scalar", spills.scalar}})},
          {"operations", when(kernel.operations.has_value(), kernel.operations.value_or(0))},
          {"bytes", kernel.bytes},
          {"runs", when(kernel.timing.has_value(), timing.runs)},
          {"seconds", when(kernel.timing.has_value(), timing.seconds)},
          {"floor_seconds", when(has_floor, timing.floor_seconds)},
          {"bound", when(has_floor, timing.is_bound_by_memory ? "memory" : "arithmetic")},
          {"cause", when(kernel.timing.has_value(), timing.cause)}};
}

}  // namespace

std::string to_json(const Report& report) {
  Json hotspots = Json::array();
  for (const Hotspot& hotspot : report.hotspots) {
    hotspots.push_back({{"place", hotspot.place},
                        {"seconds", hotspot.seconds},
                        {"kernel", hotspot.kernel == 0 ? Json() : Json(hotspot.kernel)},
                        {"why", hotspot.verdict}});
  }
  Json sections = Json::array();
  Json programs = Json::array();
  Json kernels = Json::array();
  Json outside = Json::array();
  for (const SectionEntry& section : report.sections) {
    const auto number = static_cast<int>(sections.size());
    sections.push_back({{"title", section.title}, {"calls", section.calls}});
    for (const auto& item : section.items) {
      if (const auto* work = std::get_if<OutsideWork>(&item)) {
        outside.push_back(
            {{"section", number}, {"place", work->origin}, {"text", work->text}, {"seconds", work->seconds}});
        continue;
      }
      const auto& program = std::get<ProgramEntry>(item);
      programs.push_back({{"section", number},
                          {"machine", program.machine},
                          {"timing", program.timing},
                          {"sizes", program.sizes},
                          {"argument_bytes", program.argument_bytes},
                          {"result_bytes", program.result_bytes},
                          {"temporary_bytes", program.temporary_bytes}});
      for (const KernelEntry& kernel : program.kernels) kernels.push_back(json_of(kernel, number));
    }
  }
  Json limits;
  if (report.limits)
    limits = {{"operations_per_second", report.limits->operations}, {"bytes_per_second", report.limits->bytes}};
  const Json whole{{"seconds", report.hotspots.empty() ? Json() : Json(report.seconds)},
                   {"limits", limits},
                   {"hotspots", hotspots},
                   {"sections", sections},
                   {"programs", programs},
                   {"kernels", kernels},
                   {"outside", outside}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace steppe::compiler
