#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace steppe::runtime {

// Other libraries leave threads flushing subnormals. Results must not depend on which thread took a task.
class DefaultFloatMode {
#ifdef __x86_64__
 public:
  DefaultFloatMode() {
    if (is_unusual()) _mm_setcsr(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (is_unusual()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = _MM_MASK_MASK;
  bool is_unusual() const { return (saved_ & ~unsigned{_MM_EXCEPT_MASK}) != kDefault; }

  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace steppe::runtime
