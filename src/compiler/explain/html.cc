// One page without scripts or outside files.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/explain/markup.h"

namespace steppe::compiler {
namespace {

constexpr size_t kMostHotspots = 10;

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Steppe: where the time goes</title>
<style>
:root { color-scheme: light dark; --ink: #1d2329; --soft: #5b6670; --line: #d9dee3; --page: #fff; --link: #0b62c4; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ec; --soft: #9aa5af; --line: #39424b; --page: #15191d; --link: #79b8ff; }
}
.near { --grade: #2a8f7b; } .middle { --grade: #d9a021; } .far { --grade: #d1492e; } .unknown { --grade: #8794a1; }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin-bottom: 0; } h2 { font-size: 1.2rem; margin: 2rem 0 .4rem; } h3 { font-size: 1rem; }
p { margin: .3rem 0; } a { color: var(--link); } code { font-size: .92em; }
.soft, dt { color: var(--soft); }
.row { display: grid; grid-template-columns: 3rem 4.6rem minmax(4rem, 11rem) 1fr; gap: .7rem; align-items: baseline;
  padding: .35rem 0; border-top: 1px solid var(--line); }
.row > :nth-child(-n+2) { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.bar { display: block; height: .8rem; min-width: 2px; background: color-mix(in srgb, var(--grade) 40%, transparent); }
.bar > span { display: block; height: 100%; background: var(--grade); }
.key { display: inline-block; width: .8rem; height: .8rem; background: var(--grade); margin: 0 .3rem 0 .6rem; }
summary { cursor: pointer; } summary:hover { background: color-mix(in srgb, var(--line) 40%, transparent); }
dl { display: grid; grid-template-columns: 6.5rem 1fr; gap: .1rem .7rem; margin: .3rem 0 .8rem 1rem; } dd { margin: 0; }
dl:target { outline: 2px solid var(--link); outline-offset: .3rem; scroll-margin-top: 4rem; }
svg { width: 100%; max-width: 52rem; } svg text { fill: var(--soft); font-size: 12px; }
.grid { stroke: var(--line); } .roof { stroke: var(--ink); stroke-width: 2; fill: none; }
circle { fill: var(--grade); fill-opacity: .75; stroke: var(--page); }
@media (max-width: 40rem) { .row { grid-template-columns: 3rem 4.6rem 1fr; } .row > :last-child { grid-column: 1 / -1; } }
</style>
<h1>Where the time goes</h1>
)";

constexpr std::string_view kLegend =
    R"(<p class="soft">The solid part of a bar is the floor: the least time that this machine needs for that work.)"
    R"(<br>Share of the limit:<span class="key near"></span>60% or more<span class="key middle"></span>25% or more)"
    R"(<span class="key far"></span>less<span class="key unknown"></span>not known</p>)";

class Page {
 public:
  explicit Page(const Report& report) : report_(report), kernels_(report.kernels()) {
    for (const Hotspot& hotspot : report.hotspots) slowest_piece_ = std::max(slowest_piece_, hotspot.slowest_seconds);
  }

  std::string write() && {
    if (report_.seconds > 0) add_hotspots();
    if (const std::string plot = roofline_of(report_); !plot.empty()) {
      html_ +=
          "<h2>Roofline</h2><p class=\"soft\">Each circle is a kernel, and its area grows with its time. The line is "
          "the limit for float32 data in main memory. Kernels that only move data, or keep all of it in the cache, are "
          "left out.</p>" +
          plot + "\n";
    }
    html_ += "<h2>Kernels, in the order they run</h2>\n";
    for (const SectionEntry& section : report_.sections) {
      if (!section.title.empty()) html_ += fmt::format("<h3>{}</h3>\n", escaped(title_of(section)));
      if (section.items.empty()) html_ += "<p class=\"soft\">No kernels: its results are views.</p>\n";
      for (const auto& item : section.items) std::visit([&](const auto& work) { add(work); }, item);
    }
    return html_ + "</html>\n";
  }

 private:
  // The first three cells of a row. The bar is as long as the row allows at `longest`.
  std::string figures(double seconds, double longest, const Timing& timing) const {
    if (report_.seconds <= 0) return "<span></span><span></span><span></span>";
    const double floor_share = timing.seconds > 0 ? std::min(1.0, timing.floor_seconds / timing.seconds) : 0;
    return fmt::format(
        R"(<b>{}</b><span>{}</span><span><span class="bar {}" style="width:{:.1f}%"><span style="width:{:.1f}%"></span></span></span>)",
        percent_text(seconds / report_.seconds), seconds_text(seconds), grade_of(timing), 100 * seconds / longest,
        100 * floor_share);
  }

  void add_hotspots() {
    html_ += fmt::format("<p>{} in {}.{}</p>\n<h2>Slowest lines</h2>\n", seconds_text(report_.seconds),
                         counted(std::ssize(kernels_), "kernel"),
                         report_.limits ? " This machine reaches " + limits_text(*report_.limits) + "." : "");
    for (const Hotspot& hotspot : std::span(report_.hotspots).first(std::min(kMostHotspots, report_.hotspots.size()))) {
      const bool is_kernel = hotspot.kernel != 0;
      const std::string link =
          fmt::format(R"({0} in <a href="#kernel-{1}">kernel {1}</a>, )", escaped(hotspot.op), hotspot.kernel);
      html_ += fmt::format(R"(<div class="row">{}<span><code><b>{}</b></code><br>{}{}</span></div>)"
                           "\n",
                           figures(hotspot.seconds, report_.hotspots[0].seconds,
                                   is_kernel ? *kernels_[hotspot.kernel - 1]->timing : Timing{}),
                           escaped(hotspot.place), is_kernel ? link : "", escaped(hotspot.verdict));
    }
    html_ += kLegend;
  }

  void add(const OutsideWork& work) {
    html_ += fmt::format("<div class=\"row\">{}<span>{}</span></div>\n", figures(work.seconds, slowest_piece_, {}),
                         escaped(work.text));
  }

  void add(const ProgramEntry& program) {
    html_ +=
        fmt::format("<p class=\"soft\">{}</p>\n", escaped(fmt::format("{}", fmt::join(summary_of(program), "; "))));
    for (const KernelEntry& kernel : program.kernels) {
      const Timing timing = kernel.timing.value_or(Timing{});
      const bool is_step = kernel.schedule[0].label == "algorithm";
      const std::string title =
          is_step ? fmt::format("kernel {}: {}", kernel.number, kernel.schedule[0].text) : title_of(kernel);
      const bool is_open = kernels_.size() <= 3 || (timing.seconds > 0 && timing.seconds == slowest_piece_);
      html_ += fmt::format(
          R"(<details{}><summary class="row">{}<span>{} <code class="soft">{}</code></span></summary><dl id="kernel-{}">)",
          is_open ? " open" : "", figures(timing.seconds, slowest_piece_, timing), escaped(title),
          escaped(kernel.place), kernel.number);
      for (const auto& [label, text] : lines_of(kernel))
        html_ += fmt::format("<dt>{}</dt><dd>{}</dd>", escaped(label), escaped(text));
      html_ += "</dl></details>\n";
    }
  }

  const Report& report_;
  std::vector<const KernelEntry*> kernels_;
  double slowest_piece_ = 0;
  std::string html_{kHead};
};

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char byte : text) {
    const bool is_markup = std::string_view("&<>\"'").find(byte) != std::string_view::npos;
    const bool is_control = static_cast<unsigned char>(byte) < ' ' && byte != '\n';
    result += is_markup ? fmt::format("&#{};", int{byte}) : std::string(1, is_control ? '?' : byte);
  }
  return result;
}

std::string_view grade_of(const Timing& timing) {
  if (timing.floor_seconds == 0) return "unknown";
  const double share = timing.floor_seconds / timing.seconds;
  return share >= 0.6 ? "near" : share >= 0.25 ? "middle" : "far";
}

std::string to_html(const Report& report) { return Page(report).write(); }

}  // namespace steppe::compiler
