// The phrases of an explanation.
#include <fmt/format.h>

#include <array>

#include "compiler/explain/report.h"

namespace steppe::compiler {
namespace {

constexpr size_t kMaxListedSources = 16;
constexpr size_t kMaxListedOrigins = 4;
constexpr size_t kMaxListedResults = 8;

std::string scaled(double value, double base, const std::array<std::string_view, 5>& units) {
  size_t unit = 0;
  for (; value >= base && unit + 1 < units.size(); ++unit) value /= base;
  return fmt::format("{:.{}f}{}", value, unit == 0 ? 0 : 1, units[unit]);
}

std::string bytes_text(double bytes) { return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB", " TiB"}); }
std::string count_text(double count) { return scaled(count, 1000, {"", " k", " M", " G", " T"}); }

// The last is the one that the kernel is for, so it is always shown.
std::string abridged(std::vector<std::string> parts, size_t most) {
  if (parts.size() > most + 2) {
    parts[most] = fmt::format("{} more", parts.size() - most - 1);
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(most) + 1, parts.end() - 1);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

std::string seconds_text(double seconds) {
  const auto [value, unit] = seconds >= 1      ? std::pair(seconds, "s")
                             : seconds >= 1e-3 ? std::pair(seconds * 1e3, "ms")
                                               : std::pair(seconds * 1e6, "us");
  return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : value < 100 ? 1 : 0, unit);
}

std::string percent_text(double share) { return fmt::format("{:.{}f}%", 100 * share, share < 0.01 ? 1 : 0); }

std::string limits_text(const MachineLimits& limits) {
  return fmt::format("{:.0f} GFLOP/s in float32 and {:.0f} GB/s", limits.operations / 1e9, limits.bytes / 1e9);
}

std::string verdict_of(const Timing& timing) {
  if (timing.floor_seconds == 0) return timing.cause;
  const char* limit = timing.is_bound_by_memory ? "memory" : "arithmetic";
  if (timing.is_bound_by_memory && timing.floor_seconds > timing.seconds)
    return fmt::format("past the memory limit, as its data is in the cache: {}", timing.cause);
  return fmt::format("at {} of the {} limit: {}", percent_text(timing.floor_seconds / timing.seconds), limit,
                     timing.cause);
}

std::string title_of(const KernelEntry& kernel) {
  return fmt::format("kernel {}: {}", kernel.number, abridged(kernel.results, kMaxListedResults));
}

std::string title_of(const SectionEntry& section) {
  return section.calls > 1 ? fmt::format("{}, run {} times", section.title, section.calls) : section.title;
}

std::vector<std::string> summary_of(const ProgramEntry& program) {
  std::vector<std::string> lines{
      fmt::format("{} for {}", counted(std::ssize(program.kernels), "kernel"), program.machine),
      fmt::format("arguments {}, results {}, temporary memory {}", bytes_text(program.argument_bytes),
                  bytes_text(program.result_bytes), bytes_text(program.temporary_bytes))};
  if (!program.sizes.empty()) lines.push_back("planned for " + program.sizes);
  if (!program.timing.empty()) lines.push_back(program.timing);
  return lines;
}

std::vector<schedule::ReportLine> lines_of(const KernelEntry& kernel) {
  std::vector<schedule::ReportLine> lines{{"source ops", abridged(kernel.ops, kMaxListedSources)}};
  if (!kernel.origins.empty()) lines.push_back({"from", abridged(kernel.origins, kMaxListedOrigins)});
  if (!kernel.loop.empty()) lines.push_back({"repeats in", kernel.loop});
  if (const std::optional<Timing>& timing = kernel.timing) {
    std::string time = seconds_text(timing->seconds);
    if (timing->runs != 1) time += fmt::format(" for {} runs", timing->runs);
    if (timing->floor_seconds > 0) time += fmt::format(", against a floor of {}", seconds_text(timing->floor_seconds));
    lines.push_back({"time", time});
    lines.push_back({"why", verdict_of(*timing)});
  }
  lines.insert(lines.end(), kernel.schedule.begin(), kernel.schedule.end());
  for (const auto& [candidate, reason] : kernel.losers) lines.push_back({"not taken", candidate + ": " + reason});
  if (!kernel.spills_text.empty()) lines.push_back({"spills", kernel.spills_text});
  if (kernel.operations) lines.push_back({"operations", count_text(*kernel.operations)});
  lines.push_back({"bytes", bytes_text(kernel.bytes)});
  return lines;
}

}  // namespace steppe::compiler
