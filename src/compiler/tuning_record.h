// What a tuning found for one kernel. It is kept in the kernel cache's folder.
#pragma once

#include <optional>
#include <string>

#include "compiler/disk_cache.h"

namespace steppe::compiler {

struct TuningRecord {
  double budget = 0;  // in seconds, of the longest tuning that ran to its end
  int candidates = 0;
  double gain = 1;                    // over the cost model's choice
  std::optional<std::string> choice;  // unless that was the fastest
};

// A record serves only this build of Steppe on this kind of processor.
std::optional<TuningRecord> load_record(const DiskCache& disk, const std::string& machine, const std::string& key);
void store_record(const DiskCache& disk, const std::string& machine, const std::string& key,
                  const TuningRecord& record);

}  // namespace steppe::compiler
