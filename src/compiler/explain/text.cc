#include <fmt/format.h>

#include <algorithm>

#include "compiler/explain/report.h"

namespace steppe::compiler {
namespace {

constexpr size_t kMostHotspots = 8;

// Names come from the user's program, and must not steer a terminal.
std::string printable(std::string line) {
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return line + "\n";
}

std::string hotspots_text(const Report& report) {
  if (report.hotspots.empty() || report.seconds <= 0) return "";
  std::string text = fmt::format("Where the time goes: {} in all", seconds_text(report.seconds));
  text += report.limits
              ? fmt::format("; {} {}\n",
                            report.limits->are_simulated ? "the simulated cores reach" : "this machine reaches",
                            limits_text(*report.limits))
              : "\n";
  const size_t shown = std::min(kMostHotspots, report.hotspots.size());
  for (const Hotspot& hotspot : std::span(report.hotspots).first(shown)) {
    text += printable(fmt::format("{:>6}{:>10}  {}", percent_text(hotspot.seconds / report.seconds),
                                  seconds_text(hotspot.seconds), hotspot.place));
    const std::string kernel = hotspot.kernel == 0 ? "" : fmt::format("{} in kernel {}, ", hotspot.op, hotspot.kernel);
    text += printable(fmt::format("{:18}{}{}", "", kernel, hotspot.verdict));
  }
  if (shown < report.hotspots.size()) text += fmt::format("{:18}and {} more\n", "", report.hotspots.size() - shown);
  return text + "\n";
}

std::string text_of(const OutsideWork& work) {
  return printable(fmt::format("{} ({})", work.text, seconds_text(work.seconds)));
}

std::string text_of(const ProgramEntry& program) {
  std::string text;
  for (const std::string& line : summary_of(program)) text += printable(line);
  for (const KernelEntry& kernel : program.kernels) {
    text += "\n" + printable(title_of(kernel));
    for (const auto& [label, value] : lines_of(kernel)) text += printable(fmt::format("  {:<12}{}", label, value));
  }
  return text;
}

}  // namespace

std::string to_text(const Report& report) {
  std::vector<std::string> parts;
  int number = 0;
  for (const SectionEntry& section : report.sections) {
    if (!section.title.empty()) parts.push_back(printable(fmt::format("=== {}: {} ===", ++number, title_of(section))));
    if (section.items.empty()) parts.emplace_back("no kernels: its results are views\n");
    for (const auto& item : section.items)
      parts.push_back(std::visit([](const auto& work) { return text_of(work); }, item));
  }
  return fmt::format("{}{}", hotspots_text(report), fmt::join(parts, "\n"));
}

}  // namespace steppe::compiler
