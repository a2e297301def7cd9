#include "cuda_double/module.h"

#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <span>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace steppe::test {
namespace {

// The fragments of mma are as the figures of the PTX manual have them.
constexpr const char* kBuiltIns = R"(
struct Index { unsigned x; };
extern "C" { alignas(128) unsigned shared_words[64 << 10]; Index blockIdx, threadIdx; void (*__syncthreads)(); }
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define PAIR(name, T) struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  static name##2 make_##name##2(T x, T y) { return {x, y}; }
#define QUAD(name, T) PAIR(name, T) struct alignas(16) name##4 { T x, y, z, w; }; \
  static name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
QUAD(float, float) QUAD(uint, unsigned) PAIR(double, double) PAIR(ulong, unsigned long)
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
#define MATH(name) template <class... T> inline float name(float x, T... more) { return __builtin_##name##f(x, more...); } \
  template <class... T> inline double name(double x, T... more) { return __builtin_##name(x, more...); }
MATH(fabs) MATH(floor) MATH(ceil) MATH(rint) MATH(sqrt) MATH(cbrt) MATH(fma) MATH(fmod) MATH(pow) MATH(exp) MATH(log)
MATH(log1p) MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan) MATH(atan2) MATH(asinh) MATH(acosh)
MATH(atanh) MATH(erf) MATH(erfc) MATH(lgamma) MATH(copysign)
static unsigned registers[1024][6];
inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance) {
  if (mask != 0xffffffffu || distance >= 32) __builtin_trap();
  registers[threadIdx.x][0] = value;
  __syncthreads();
  value = registers[threadIdx.x ^ distance][0];
  __syncthreads();
  return value;
}
inline void ptx(const char*, float& y, unsigned short x) { y = __builtin_bit_cast(_Float16, x); }
inline void ptx(const char*, unsigned short& y, float x) { y = __builtin_bit_cast(unsigned short, (_Float16)x); }
template <class Sum> inline void mma(const char* name, int terms, int words, Sum* const (&d)[4]) {
  __syncthreads();
  const unsigned lane = threadIdx.x % 32, (*warp)[6] = registers + (threadIdx.x - lane);
  const bool is_bfloat = __builtin_strstr(name, "bf16");
  const auto element = [&](unsigned word, int k) -> Sum {
    const unsigned bits = word >> (32 / terms * k);
    if (terms == 4) return (signed char)bits;
    if (terms == 1) return __uint_as_float(bits >> 13 << 13);
    return is_bfloat ? __uint_as_float(bits << 16) : (float)__builtin_bit_cast(_Float16, (unsigned short)bits);
  };
  for (int other = 0; other < 4; ++other) {
    for (int c = 0; c < 4; ++c) {
      const unsigned* a = warp[(lane >> 2) * 4 + other];
      const unsigned* b = warp[((lane % 4) * 2 + (c & 1)) * 4 + other] + 4;
      for (int i = 0; i < words * terms; ++i) *d[c] += element(a[i / terms * 2 + (c >= 2)], i % terms) * element(b[i / terms], i % terms);
    }
  }
  __syncthreads();
}
template <class Sum, class... Words> inline void ptx(const char* name, Sum& d0, Sum& d1, Sum& d2, Sum& d3, Words... words) {
  const unsigned given[] = {words...};
  const int count = sizeof...(words), left = count * 2 / 3;
  const int terms = __builtin_strstr(name, "tf32") ? 1 : __builtin_strstr(name, "s8") ? 4 : 2, depth = 2 * left * terms;
  if (!__builtin_strstr(name, depth == 32 ? "m16n8k32" : depth == 16 ? "m16n8k16" : "m16n8k8")) __builtin_trap();
  for (int i = 0; i < count; ++i) registers[threadIdx.x][i < left ? i : i - left + 4] = given[i];
  mma<Sum>(name, terms, left / 2, {&d0, &d1, &d2, &d3});
}
template <class... P> int count_of(void (*)(P...)) { return sizeof...(P); }
template <class... P> void call(void (*kernel)(P...), const unsigned long long* given) {
  struct InOrder { InOrder(void (*kernel)(P...), P... pointers) { kernel(pointers...); } };
  InOrder{kernel, (P)*given++...};
}
)";

constexpr const char* kOpenClWords = R"(
typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned uint; typedef unsigned long ulong;
typedef _Float16 half;
#define __kernel extern "C"
#define __global
#define __local
#define __private
#define restrict
#define get_group_id(axis) blockIdx.x
#define get_local_id(axis) threadIdx.x
#define barrier(fences) __syncthreads()
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define as_double __longlong_as_double
#define as_ulong __double_as_longlong
#define popcount __builtin_popcountll
#define clz(x) (sizeof(x) == 4 ? __clz(x) : __clzll(x))
#define vload_half(offset, from) ((float)(from)[offset])
#define vstore_half_rte(x, offset, to) ((to)[offset] = (half)(x))
#define intel_sub_group_shuffle_xor(x, distance) __shfl_xor_sync(0xffffffffu, x, distance)
)";
constexpr const char* kOpenClMacros = R"(#undef SHARED
#undef VECTOR
#define SHARED(name, count)
#define VECTOR(type, ...) make_##type(__VA_ARGS__)
)";

constexpr const char* kWatch = R"(
extern "C" { unsigned (*passes)(unsigned line); void (*notes)(unsigned line, unsigned turn, unsigned bytes, const void*, bool is_store); }
static unsigned turn;
struct Watched {
  unsigned line;
  bool is_store;
  template <class T> T& operator*(T* place) const { notes(line, turn, sizeof(T), place, is_store); return *place; }
};
)";

// A line has at most one access. A thread takes its turn there even if a mask keeps it from accessing.
std::string with_accesses_watched(const std::string& source) {
  std::string watched;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line); watched += line + "\n") {
    const size_t star = std::min({line.find("*(b"), line.find("*(GLOBAL"), line.find("*(LOCAL")});
    if (star == std::string::npos) continue;
    line.insert(star,
                line.find(" = ", star) == std::string::npos ? "Watched{__LINE__, false} " : "Watched{__LINE__, true} ");
    line.insert(0, "turn = passes(__LINE__);");
  }
  return kWatch + watched;
}

// Turns `asm("op" : "=f"(y) : "h"(x))` into `ptx("op", (y), (x))`.
std::string with_assembly_as_calls(std::string source) {
  for (size_t start = 0; (start = source.find(" asm", start)) != std::string::npos; ++start) {
    const size_t open = source.find('(', start);
    const size_t operands = source.find('"', open + 2) + 1;
    const size_t end = source.find(");\n", operands);
    std::string call = " ptx" + source.substr(open, operands - open);
    bool is_quoted = false;
    for (const char letter : source.substr(operands, end - operands)) {
      if (letter == '"') is_quoted = !is_quoted;
      if (letter != '"' && !is_quoted) call += letter == ':' ? ',' : letter;
    }
    source.replace(start, end - start, call);
  }
  return source;
}

struct Fiber {
  static constexpr size_t kStackBytes = 256 << 10;
  ucontext_t context{};
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  bool is_done = false;
};

ucontext_t scheduler;
Fiber* running = nullptr;
void (*thread_body)(const unsigned long long*) = nullptr;
const unsigned long long* thread_parameters = nullptr;

// What counting needs of the block that is running.
struct Watch {
  TrafficCounter counter;
  const unsigned* thread;
  std::uintptr_t shared;
  std::vector<unsigned> turns;  // of the running thread since the last barrier, by line
};
Watch* watch = nullptr;
constexpr unsigned kMostSharedBytes = 228 << 10;

unsigned passes(unsigned line) {
  if (line >= watch->turns.size()) watch->turns.resize(line + 1);
  return watch->turns[line]++;
}

void notes(unsigned line, unsigned turn, unsigned bytes, const void* place, bool is_store) {
  const auto address = std::bit_cast<std::uintptr_t>(place);
  watch->counter.add(
      {*watch->thread, line, turn, bytes, address, is_store, address - watch->shared < kMostSharedBytes});
}

void wait_at_barrier() { swapcontext(&running->context, &scheduler); }

void run_thread() {
  thread_body(thread_parameters);
  running->is_done = true;
}

}  // namespace

Module::Module(const std::string& given, bool is_counted) : is_opencl_(given.find("\n__kernel ") != std::string::npos) {
  std::string source = is_counted ? with_accesses_watched(given) : given;
  if (is_opencl_) source = kOpenClWords + source.insert(source.find("\n__kernel ") + 1, kOpenClMacros);
  const std::string label = is_opencl_ ? "reqd_work_group_size(" : "__launch_bounds__(";
  const size_t bounds = source.find(label) + label.size();
  const size_t name = source.find('\n', bounds) + 1;
  most_threads_ = std::stoul(source.substr(bounds));
  entry_ = source.substr(name, source.find('(', name) - name);
  const std::string whole = kBuiltIns + with_assembly_as_calls(source) + "extern \"C\" int count() { return count_of(" +
                            entry_ + "); }\nextern \"C\" void run(const unsigned long long* given) { call(" + entry_ +
                            ", given); }\n";
  std::string path = "/tmp/cuda-double-XXXXXX";
  close(mkstemp(path.data()));
  const std::string command =
      "c++ -x c++ -std=c++20 -w -shared -fPIC -Wl,-Bsymbolic -fno-gnu-unique -ffp-contract=off "
      "-fsanitize=alignment -fsanitize-undefined-trap-on-error -o " +
      path + " -";
  FILE* compiler = popen(command.c_str(), "w");  // NOLINT(bugprone-command-processor): the command is our own
  std::fputs(whole.c_str(), compiler);
  library_ = pclose(compiler) == 0 ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  std::filesystem::remove(path);
  if (library_ == nullptr) throw std::runtime_error("a kernel does not compile");
  *static_cast<void (**)()>(dlsym(library_, "__syncthreads")) = wait_at_barrier;
}

Module::~Module() { dlclose(library_); }

int Module::parameter_count() const { return reinterpret_cast<int (*)()>(dlsym(library_, "count"))(); }

void Module::run(unsigned blocks, unsigned threads, unsigned shared_bytes, const unsigned long long* parameters) const {
  for (unsigned block = 0; block < blocks; ++block) run_block(block, threads, shared_bytes, parameters);
}

Traffic Module::count(const std::vector<unsigned>& blocks, const unsigned long long* parameters) const {
  *static_cast<decltype(&passes)*>(dlsym(library_, "passes")) = passes;
  *static_cast<decltype(&notes)*>(dlsym(library_, "notes")) = notes;
  Watch own{.thread = static_cast<unsigned*>(dlsym(library_, "threadIdx")),
            .shared = std::bit_cast<std::uintptr_t>(dlsym(library_, "shared_words"))};
  const std::unique_ptr<Watch, void (*)(Watch*)> watching(watch = &own, [](Watch*) { watch = nullptr; });
  for (const unsigned block : blocks) {
    run_block(block, most_threads_, kMostSharedBytes, parameters);
    own.counter.end_block();
  }
  return own.counter.traffic();
}

void Module::run_block(unsigned block, unsigned threads, unsigned shared_bytes,
                       const unsigned long long* parameters) const {
  *static_cast<unsigned*>(dlsym(library_, "blockIdx")) = block;
  auto& thread = *static_cast<unsigned*>(dlsym(library_, "threadIdx"));
  thread_body = reinterpret_cast<decltype(thread_body)>(dlsym(library_, "run"));
  thread_parameters = parameters;
  constexpr unsigned kGuardBytes = 4096;
  constexpr unsigned char kUnset = 0xff;
  const std::span shared(static_cast<unsigned char*>(dlsym(library_, "shared_words")), shared_bytes + kGuardBytes);
  std::ranges::fill(shared, kUnset);
  static std::vector<Fiber> fibers(1024);
  for (Fiber& fiber : std::span(fibers).first(threads)) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = Fiber::kStackBytes};
    fiber.context.uc_link = &scheduler;
    fiber.is_done = false;
    makecontext(&fiber.context, run_thread, 0);
  }
  // Every other block takes its threads from the last, so that a missing barrier shows in either direction.
  const bool goes_back = watch == nullptr && block % 2 == 1;
  for (unsigned done = 0; done < threads;) {
    for (unsigned i = 0; i < threads; ++i) {
      thread = goes_back ? threads - 1 - i : i;
      if (watch != nullptr) watch->turns.clear();
      running = &fibers[thread];
      swapcontext(&scheduler, &running->context);
      done += running->is_done ? 1 : 0;
    }
    if (watch != nullptr) watch->counter.end_phase();
    if (done % threads != 0) throw std::runtime_error("only some threads of a block reach a barrier");
  }
  if (std::ranges::count(shared.last(kGuardBytes), kUnset) != kGuardBytes)
    throw std::runtime_error("a block wrote past its shared memory");
}

}  // namespace steppe::test
