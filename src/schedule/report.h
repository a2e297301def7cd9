// What explain says of a kernel.
#pragma once

#include <string>
#include <vector>

#include "ir/compute.h"

namespace steppe::schedule {

struct ReportLine {
  std::string label;
  std::string text;
};

struct KernelReport {
  std::vector<ir::Source> sources;
  std::vector<TensorType> results;
  std::vector<ReportLine> schedule;
  std::optional<ir::Source> loop;  // the innermost that repeats it
  double operations = 0;
  double bytes = 0;  // read once or written once
};

}  // namespace steppe::schedule
