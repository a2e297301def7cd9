// Part of every test program. No test may read or fill the user's kernel cache.
#include <cstdlib>

namespace {

[[maybe_unused]] const int kCacheIsOff = setenv("STEPPE_CACHE_DIR", "off", 1);

}  // namespace
