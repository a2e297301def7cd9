// Lets the process's owner, such as Python, end long work on Ctrl-C.
#pragma once

#include <cstdint>

namespace steppe {

enum class Work : std::uint8_t {
  kNeeded,
  kDispensable,  // as tuning is
};

// For the whole process. It is called often, from any thread, and throws to end that thread's work.
void set_interrupt_check(void (*check)(Work));

// Needs: no lock is held.
void check_interrupt(Work work = Work::kNeeded);

// For generated code, which no exception can pass. Once this has given 0, it does so until `rethrow_interrupt` throws.
std::int64_t may_go_on() noexcept;
void rethrow_interrupt();

}  // namespace steppe
