#include "library/matrix/lapack.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "kernel/host.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses)
extern "C" {
// These two exist only in a build of OpenBLAS for many processors.
[[gnu::weak]] void gotoblas_dynamic_init();
[[gnu::weak]] void gotoblas_dynamic_quit();

void gotoblas_init();

void* __real_blas_memory_alloc(int position);
void __real_blas_memory_free(void* buffer);
}

namespace steppe::library::lapack {
namespace {

// OpenBLAS has at least 50 buffers.
constexpr int kMaxPermits = 48;

constinit std::atomic<int> permits_out = 0;
constinit std::mutex buffer_mutex;
// A thread keeps the buffer that it freed last until it returns its permit, so a batch takes the lock once.
constinit thread_local void* kept_buffer = nullptr;

void release(void* buffer) {
  if (buffer == nullptr) return;
  const std::scoped_lock lock(buffer_mutex);
  __real_blas_memory_free(buffer);
}

// OpenBLAS picks its kernels by processor model, and takes SSE3 for a model newer than itself. This picks them by the
// instruction set, while the program is loaded, since that is the one safe time to change the environment.
[[gnu::constructor]] void choose_kernels() {
  constexpr const char* kVariable = "OPENBLAS_CORETYPE";
  const kernel::Isa isa = kernel::host_isa();
  if (gotoblas_dynamic_init == nullptr || isa == kernel::Isa::kSse2 || std::getenv(kVariable) != nullptr) return;
  gotoblas_init();
  setenv(kVariable, isa == kernel::Isa::kAvx512 ? "SkylakeX" : "Haswell", 1);
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  unsetenv(kVariable);
}

}  // namespace

// Only its table of buffers keeps that build from being safe on several threads. The linker sends its calls here.
extern "C" void* __wrap_blas_memory_alloc(int position) {
  if (kept_buffer != nullptr) return std::exchange(kept_buffer, nullptr);
  const std::scoped_lock lock(buffer_mutex);
  return __real_blas_memory_alloc(position);
}

extern "C" void __wrap_blas_memory_free(void* buffer) { release(std::exchange(kept_buffer, buffer)); }

bool Permit::try_lock() {
  if (permits_out.fetch_add(1) < kMaxPermits) return true;
  permits_out.fetch_sub(1);
  return false;
}

void Permit::lock() {
  while (!try_lock()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void Permit::unlock() {
  release(std::exchange(kept_buffer, nullptr));
  permits_out.fetch_sub(1);
}

#define STEPPE_FORMS(name, real, complex)                                       \
  extern "C" void s##real##_(), d##real##_(), c##complex##_(), z##complex##_(); \
  const Forms name = {{s##real##_, d##real##_, c##complex##_, z##complex##_}}

STEPPE_FORMS(kGees, gees, gees);
STEPPE_FORMS(kGeev, geev, geev);
STEPPE_FORMS(kGehrd, gehrd, gehrd);
STEPPE_FORMS(kGemm, gemm, gemm);
STEPPE_FORMS(kGeqp3, geqp3, geqp3);
STEPPE_FORMS(kGeqrf, geqrf, geqrf);
STEPPE_FORMS(kGesdd, gesdd, gesdd);
STEPPE_FORMS(kGesvd, gesvd, gesvd);
STEPPE_FORMS(kGetrf, getrf, getrf);
STEPPE_FORMS(kLarfb, larfb, larfb);
STEPPE_FORMS(kLarft, larft, larft);
STEPPE_FORMS(kLaswp, laswp, laswp);
STEPPE_FORMS(kOrgqr, orgqr, ungqr);
STEPPE_FORMS(kOrmqr, ormqr, unmqr);
STEPPE_FORMS(kPotrf, potrf, potrf);
STEPPE_FORMS(kSyevd, syevd, heevd);
STEPPE_FORMS(kSyrk, syrk, herk);
STEPPE_FORMS(kSytrd, sytrd, hetrd);
STEPPE_FORMS(kTrsm, trsm, trsm);
STEPPE_FORMS(kTrsv, trsv, trsv);
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses)

}  // namespace steppe::library::lapack
