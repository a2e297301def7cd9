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
  double operations = 0;
  double bytes = 0;  // read once or written once
};

}  // namespace steppe::schedule
