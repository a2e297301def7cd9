// JAX loads the extension as its plugin too, so that the package holds one copy of the compiler.
#include "pjrt/plugin.h"

// NOLINTNEXTLINE(readability-identifier-naming): PJRT fixes the name
extern "C" [[gnu::visibility("default")]] const void* GetPjrtApi() { return steppe::pjrt::api(); }
