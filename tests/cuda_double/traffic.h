// Counts what a block's accesses ask of an NVIDIA GPU's memory. The threads of a warp that pass one line of the source
// for the same time make one request.
#pragma once

#include <cstdint>
#include <vector>

namespace steppe::test {

// `bench/gpu_counts.py` reads these in order.
struct Traffic {
  // Global memory. The core's cache is taken to keep all that a block loads, and no store.
  double sectors = 0;  // of 32 bytes
  double used_bytes = 0;
  double request_sectors = 0;  // as if it kept nothing
  double request_bytes = 0;
  // Shared memory: the passes through its 32 banks, and those that there would be without conflicts.
  double bank_passes = 0;
  double least_bank_passes = 0;
  double requests = 0;
  double active_lanes = 0;
};

class TrafficCounter {
 public:
  struct Access {
    unsigned thread;
    unsigned line;
    unsigned turn;  // how often the thread has passed that line
    unsigned bytes;
    std::uintptr_t address;
    bool is_store;
    bool is_shared;
  };

  void add(const Access& access) { accesses_.push_back(access); }
  void end_phase();  // between two barriers
  void end_block();
  const Traffic& traffic() const { return traffic_; }

 private:
  using Request = std::vector<Access>::const_iterator;
  void count_global(Request begin, Request end);
  void count_shared(Request begin, Request end);

  std::vector<Access> accesses_;
  std::vector<std::pair<std::uintptr_t, std::uint32_t>> loaded_;  // sectors, with a bit for each byte that is used
  Traffic traffic_;
};

}  // namespace steppe::test
