// All that an explanation says, before it is written as text, JSON or a page.
#pragma once

#include "base/text.h"
#include "compiler/explain/machine_limits.h"
#include "compiler/explain/recording.h"

namespace steppe::compiler {

struct Timing {
  double seconds = 0;  // of all its runs
  int64_t runs = 0;
  // What those would take at the machine's limit, and which limit that is. Zero where the work is not known.
  double floor_seconds = 0;
  bool is_bound_by_memory = false;
  std::string cause;
};

struct KernelEntry {
  int number = 0;  // from 1, through the whole report
  std::vector<std::string> results;
  std::vector<std::string> ops;
  std::vector<std::string> origins;
  std::string place;  // the one line or op that its time is charged to
  std::string loop;
  std::vector<schedule::ReportLine> schedule;
  std::vector<schedule::Loser> losers;
  std::optional<double> operations;  // these two for one run
  double bytes = 0;
  std::optional<Spills> spills;
  std::string spills_text;
  std::optional<Timing> timing;
};

struct ProgramEntry {
  std::string machine;
  double argument_bytes = 0;
  double result_bytes = 0;
  double temporary_bytes = 0;
  std::string timing;
  std::string sizes;  // that its plan serves, if they vary
  std::vector<KernelEntry> kernels;
};

struct SectionEntry {
  std::string title;
  int calls = 0;
  std::vector<std::variant<ProgramEntry, OutsideWork>> items;
};

// The time that one line of the user's code takes.
struct Hotspot {
  std::string place;
  double seconds = 0;
  // Of its slowest piece, which is a kernel unless the number is 0.
  int kernel = 0;
  double slowest_seconds = 0;
  std::string op;
  std::string verdict;
};

struct Report {
  std::optional<MachineLimits> limits;  // if anything was timed
  double seconds = 0;
  std::vector<Hotspot> hotspots;  // slowest first
  std::vector<SectionEntry> sections;

  std::vector<const KernelEntry*> kernels() const;
};

Report report_of(const std::vector<RecordedSection>& sections);

std::string to_text(const Report& report);
std::string to_json(const Report& report);
std::string to_html(const Report& report);

// Wording that text and page share.
std::string seconds_text(double seconds);
std::string percent_text(double share);
std::string limits_text(const MachineLimits& limits);
std::string verdict_of(const Timing& timing);
std::string title_of(const KernelEntry& kernel);
std::string title_of(const SectionEntry& section);
std::vector<std::string> summary_of(const ProgramEntry& program);
std::vector<schedule::ReportLine> lines_of(const KernelEntry& kernel);

}  // namespace steppe::compiler
