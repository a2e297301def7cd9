#include "cuda_double/traffic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <tuple>

namespace steppe::test {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kSector = 32;
constexpr unsigned kBanks = 32;

using Sectors = std::vector<std::pair<std::uintptr_t, std::uint32_t>>;

// Gives how many there are, and how many of their bytes are used.
std::pair<double, double> merge(Sectors& sectors) {
  std::ranges::sort(sectors);
  size_t count = 0;
  for (const auto& sector : sectors) {
    if (count > 0 && sectors[count - 1].first == sector.first) {
      sectors[count - 1].second |= sector.second;
    } else {
      sectors[count++] = sector;
    }
  }
  sectors.resize(count);
  double used = 0;
  for (const auto& [sector, bytes] : sectors) used += std::popcount(bytes);
  return {count, used};
}

}  // namespace

void TrafficCounter::count_global(Request begin, Request end) {
  Sectors sectors;
  for (auto access = begin; access != end; ++access)
    sectors.emplace_back(access->address / kSector, ((1U << access->bytes) - 1) << (access->address % kSector));
  const auto [count, used] = merge(sectors);
  traffic_.request_sectors += count;
  traffic_.request_bytes += used;
  if (begin->is_store) {
    traffic_.sectors += count;
    traffic_.used_bytes += used;
  } else {
    loaded_.insert(loaded_.end(), sectors.begin(), sectors.end());
  }
}

// Wide accesses are served by half or quarter warps. Threads that want the same word share it.
void TrafficCounter::count_shared(Request begin, Request end) {
  const unsigned words = std::max(1U, begin->bytes / 4);
  while (begin != end) {
    const unsigned group = begin->thread / (kWarp / words);
    std::set<std::uintptr_t> wanted;
    for (; begin != end && begin->thread / (kWarp / words) == group; ++begin) {
      for (unsigned word = 0; word < words; ++word) wanted.insert((begin->address / 4) + word);
    }
    std::array<int, kBanks> in_bank{};
    for (const std::uintptr_t word : wanted) ++in_bank[word % kBanks];
    traffic_.bank_passes += std::ranges::max(in_bank);
    traffic_.least_bank_passes += 1;
  }
}

void TrafficCounter::end_phase() {
  const auto request_of = [](const Access& access) {
    return std::tuple(access.thread / kWarp, access.line, access.turn);
  };
  std::ranges::sort(accesses_, {}, [&](const Access& access) { return std::pair(request_of(access), access.thread); });
  for (auto begin = accesses_.cbegin(); begin != accesses_.cend();) {
    const auto end = std::find_if(begin, accesses_.cend(),
                                  [&](const Access& access) { return request_of(access) != request_of(*begin); });
    traffic_.requests += 1;
    traffic_.active_lanes += static_cast<double>(end - begin);
    begin->is_shared ? count_shared(begin, end) : count_global(begin, end);
    begin = end;
  }
  accesses_.clear();
}

void TrafficCounter::end_block() {
  const auto [count, used] = merge(loaded_);
  traffic_.sectors += count;
  traffic_.used_bytes += used;
  loaded_.clear();
}

}  // namespace steppe::test
