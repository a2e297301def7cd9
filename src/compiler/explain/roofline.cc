#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/explain/markup.h"

namespace steppe::compiler {
namespace {

constexpr double kWidth = 720;
constexpr double kHeight = 340;
constexpr double kLeft = 58;
constexpr double kBottom = kHeight - 44;
constexpr double kMargin = 14;

// A logarithmic axis, over whole powers of ten.
struct Scale {
  int low;
  int high;
  double from;
  double to;

  void include(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value))));
    high = std::max(high, static_cast<int>(std::ceil(std::log10(value))));
  }
  double operator()(double value) const { return std::lerp(from, to, (std::log10(value) - low) / (high - low)); }
};

struct Dot {
  const KernelEntry* kernel;
  double intensity;
  double rate;  // in GFLOP/s
};

std::string grid_of(const Scale& x, const Scale& y) {
  std::string svg;
  for (int power = x.low; power <= x.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
        x(value), kMargin, kBottom, kBottom + 16, value);
  }
  for (int power = y.low; power <= y.high; ++power) {
    const double value = std::pow(10, power);
    svg += fmt::format(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
        y(value), kLeft, x.to, kLeft - 6, value);
  }
  svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">operations per byte</text>)", (x.from + x.to) / 2,
                     kHeight - 6);
  return svg +
         fmt::format(R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">GFLOP/s</text>)svg",
                     kBottom / 2);
}

}  // namespace

std::string roofline_of(const Report& report) {
  std::vector<Dot> dots;
  for (const KernelEntry* kernel : report.kernels()) {
    const double operations = kernel->operations.value_or(0);
    if (!kernel->timing || kernel->timing->floor_seconds == 0 || kernel->timing->seconds == 0) continue;
    if (operations == 0 || kernel->bytes == 0) continue;
    const double seconds = kernel->timing->seconds / static_cast<double>(kernel->timing->runs);
    dots.push_back({kernel, operations / kernel->bytes, operations / seconds / 1e9});
  }
  if (dots.empty()) return "";
  // The slow ones go on top.
  std::ranges::sort(dots, {}, [](const Dot& dot) { return dot.kernel->timing->seconds; });

  const double peak = report.limits->operations / 1e9;
  const double bandwidth = report.limits->bytes / 1e9;
  Scale x{-1, 2, kLeft, kWidth - (2 * kMargin)};
  Scale y{0, 1, kBottom, kMargin};
  for (const Dot& dot : dots) {
    x.include(dot.intensity);
    y.include(dot.rate);
  }
  y.include(1.3 * peak);
  const double start = std::max(std::pow(10, x.low), std::pow(10, y.low) / bandwidth);

  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Roofline plot">{})", kWidth, kHeight,
                                grid_of(x, y));
  svg += fmt::format(R"(<path class="roof" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", x(start), y(start * bandwidth),
                     x(peak / bandwidth), y(peak), x.to);
  svg += fmt::format(R"(<text x="{}" y="{:.1f}" dy="-7" text-anchor="end">{}</text>)", x.to - 4, y(peak),
                     limits_text(*report.limits));
  for (const auto& [kernel, intensity, rate] : dots) {
    const Timing& timing = *kernel->timing;
    svg += fmt::format(
        R"(<a href="#kernel-{}"><circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}</title></circle></a>)",
        kernel->number, grade_of(timing), x(intensity), y(rate),
        2.5 + (13 * std::sqrt(timing.seconds / report.seconds)),
        escaped(fmt::format("kernel {}, {}\n{}, {}", kernel->number, kernel->place, seconds_text(timing.seconds),
                            verdict_of(timing))));
  }
  return svg + "</svg>";
}

}  // namespace steppe::compiler
