#pragma once

#include <chrono>

#include "base/interrupt.h"
#include "base/log.h"
#include "ir/graph.h"

namespace steppe::compiler {

// Times a step, and verifies and logs the graph that it gives.
template <typename Step, typename... Inputs>
auto run(std::string_view name, Step step, Inputs&&... inputs) {
  check_interrupt();
  const auto start = std::chrono::steady_clock::now();
  auto output = step(std::forward<Inputs>(inputs)...);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  log(LogLevel::kDebug, "{} took {:.2f} ms", name, time.count());
  if constexpr (std::is_same_v<decltype(output), ir::Graph>) {
    verify(output);
    if (is_logged(LogLevel::kDebug)) log(LogLevel::kDebug, "after {}:\n{}", name, to_string(output));
  }
  return output;
}

}  // namespace steppe::compiler
