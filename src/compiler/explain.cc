#include "compiler/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

namespace steppe::compiler {
namespace {

constexpr size_t kMaxListedSources = 16;

std::string scaled(double value, double base, const std::array<std::string_view, 5>& units) {
  size_t unit = 0;
  for (; value >= base && unit + 1 < units.size(); ++unit) value /= base;
  return fmt::format("{:.{}f}{}", value, unit == 0 ? 0 : 1, units[unit]);
}

std::string bytes_text(double bytes) { return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB", " TiB"}); }
std::string count_text(double count) { return scaled(count, 1000, {"", " k", " M", " G", " T"}); }
std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string sources_text(const std::vector<ir::Source>& sources) {
  const std::set<ir::Source> distinct(sources.begin(), sources.end());
  std::vector<std::string> parts;
  size_t left = distinct.size();
  for (const ir::Source& source : distinct) {
    // The last op is the one that the kernel is for, so it is always shown.
    if (--left > 0 && parts.size() >= kMaxListedSources) {
      if (parts.size() == kMaxListedSources) parts.push_back(fmt::format("{} more", left));
      continue;
    }
    parts.push_back(fmt::format("{} (line {})", source.op, source.location.line));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

double bytes_of(const std::vector<TensorType>& types) {
  double bytes = 0;
  for (const TensorType& type : types) bytes += static_cast<double>(type.byte_size());
  return bytes;
}

}  // namespace

std::string describe(const kernel::CpuTarget& target) {
  return fmt::format("{}, {}, {}", target.processor, name_of(target.isa), counted(target.threads, "thread"));
}

std::string explain(const schedule::Schedule& schedule, const Statistics& statistics, const kernel::CpuTarget& target) {
  std::string text = fmt::format("{} for {}\n", counted(statistics.kernels, "kernel"), describe(target));
  text += fmt::format("arguments {}, results {}, temporary memory {}\n", bytes_text(bytes_of(schedule.list.arguments)),
                      bytes_text(bytes_of(schedule.list.results)),
                      bytes_text(static_cast<double>(statistics.temporary_bytes)));
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<12}{}\n", label, value);
  };
  int number = 0;
  for (const schedule::KernelReport& kernel : schedule.kernels) {
    std::vector<std::string> results(kernel.results.size());
    std::ranges::transform(kernel.results, results.begin(), [](const TensorType& type) { return to_string(type); });
    text += fmt::format("\nkernel {}: {}\n", ++number, fmt::join(results, ", "));
    line("source ops", sources_text(kernel.sources));
    for (const auto& [label, value] : kernel.schedule) line(label, value);
    line("operations", count_text(kernel.operations));
    line("bytes", bytes_text(kernel.bytes));
  }
  return text;
}

}  // namespace steppe::compiler
