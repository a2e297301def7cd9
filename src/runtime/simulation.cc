#include "runtime/simulation.h"

#include <queue>

#include "runtime/work_queue.h"

namespace steppe::runtime {

double simulated_makespan(std::span<const double> item_seconds, int workers) {
  constexpr double kBarrierSeconds = 2e-6;
  constexpr double kBarrierSecondsPerWorker = 1e-7;
  WorkQueue queue(workers);
  queue.reset(static_cast<uint32_t>(item_seconds.size()), workers);
  using Idle = std::pair<double, int>;  // since when, and who
  std::priority_queue<Idle, std::vector<Idle>, std::greater<>> idle;
  for (int worker = 0; worker < workers; ++worker) idle.emplace(0, worker);
  double end = 0;
  while (!idle.empty()) {
    const auto [since, worker] = idle.top();
    idle.pop();
    end = since;
    if (const std::optional<uint32_t> item = queue.take(worker)) idle.emplace(since + item_seconds[*item], worker);
  }
  return end + kBarrierSeconds + (kBarrierSecondsPerWorker * workers);
}

}  // namespace steppe::runtime
