#include "compiler/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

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
std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// The last is the one that the kernel is for, so it is always shown.
std::string abridged(std::vector<std::string> parts, size_t most) {
  if (parts.size() > most + 2) {
    parts[most] = fmt::format("{} more", parts.size() - most - 1);
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(most) + 1, parts.end() - 1);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string op_text(const ir::Source& source) {
  if (source.location.traced_op) return *source.location.traced_op;
  return source.location.column == 0 ? source.op : fmt::format("{} (line {})", source.op, source.location.line);
}

// In the program's order, each text once.
std::vector<std::string> texts_of(const std::vector<ir::Source>& sources,
                                  const std::function<std::string(const ir::Source&)>& text_of) {
  std::set<std::string> seen{""};
  std::vector<std::string> texts;
  for (const ir::Source& source : std::set(sources.begin(), sources.end())) {
    if (const auto [text, is_new] = seen.insert(text_of(source)); is_new) texts.push_back(*text);
  }
  return texts;
}

std::string origin_text(const ir::Source& source) { return source.location.origin ? *source.location.origin : ""; }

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
    text += fmt::format("\nkernel {}: {}\n", ++number, abridged(results, kMaxListedResults));
    line("source ops", abridged(texts_of(kernel.sources, op_text), kMaxListedSources));
    if (const auto origins = texts_of(kernel.sources, origin_text); !origins.empty())
      line("from", abridged(origins, kMaxListedOrigins));
    if (const std::optional<ir::Source>& loop = kernel.loop) {
      line("repeats in", loop->location.origin ? "the loop at " + origin_text(*loop) : op_text(*loop));
    }
    for (const auto& [label, value] : kernel.schedule) line(label, value);
    if (kernel.schedule[0].label != "routine") line("operations", count_text(kernel.operations));
    line("bytes", bytes_text(kernel.bytes));
  }
  return text;
}

}  // namespace steppe::compiler
