#include "codegen/gpu/dialect.h"

#include <fmt/format.h>

#include "base/element_type.h"

namespace steppe::codegen::gpu {
namespace {

constexpr std::string_view kCuda = R"(typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
#define BLOCK blockIdx.x
#define THREAD threadIdx.x
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED(name, count) extern __shared__ __align__(16) u32 name[]
#define VECTOR(type, ...) make_##type(__VA_ARGS__)
#define as_f32(x) __uint_as_float(x)
#define as_u32(x) __float_as_uint(x)
#define as_f64(x) __longlong_as_double((i64)(x))
#define as_u64(x) ((u64)__double_as_longlong(x))
#define popcount32(x) __popc(x)
#define popcount64(x) __popcll(x)
#define clz32(x) __clz((i32)(x))
#define clz64(x) __clzll((i64)(x))
)";

constexpr std::string_view kCudaHalves = R"(DEVICE float widen_f16(u16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
DEVICE u16 narrow_f16(float x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
)";

constexpr std::string_view kCudaExchange = R"(#define EXCHANGE(words, count, distance) \
  _Pragma("unroll") for (int i = 0; i < count; ++i) words[i] = __shfl_xor_sync(0xffffffffu, words[i], distance)
)";

// The type of the sums, its constraint, and the instruction's shape and types.
constexpr std::string_view kCudaTile = R"(DEVICE void multiply_tile({0}* s, const u32* a, const u32* b) {{
  asm volatile("mma.sync.aligned.{2} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
      : "+{1}"(s[0]), "+{1}"(s[1]), "+{1}"(s[2]), "+{1}"(s[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}}
)";

// Turing has only half the depth, in the same lanes.
constexpr std::string_view kTuringTile = R"(DEVICE void multiply_tile(float* s, const u32* a, const u32* b) {
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
  }
}
)";

constexpr std::string_view kCudaTiles = R"(#define MULTIPLY_TILES(sums, left, right, m, n) \
  _Pragma("unroll") for (int t = 0; t < m * n; ++t) multiply_tile(sums + 4 * t, left + 4 * (t / n), right + 2 * (t % n))
)";

constexpr std::string_view kOpenCl = R"(#pragma OPENCL FP_CONTRACT OFF
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
#define BLOCK get_group_id(0)
#define THREAD get_local_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define DEVICE static
#define GLOBAL __global
#define LOCAL __local
#define SHARED(name, count) __local u32 name[count] __attribute__((aligned(16)))
#define VECTOR(type, ...) (type)(__VA_ARGS__)
#define as_f32(x) as_float((u32)(x))
#define as_u32(x) as_uint(x)
#define as_f64(x) as_double((u64)(x))
#define as_u64(x) as_ulong(x)
#define popcount32(x) popcount((u32)(x))
#define popcount64(x) popcount((u64)(x))
#define clz32(x) clz((u32)(x))
#define clz64(x) clz((u64)(x))
)";

constexpr std::string_view kOpenClHalves =
    R"(DEVICE float widen_f16(u16 x) { return vload_half(0, (const __private half*)&x); }
DEVICE u16 narrow_f16(float x) {
  u16 y;
  vstore_half_rte(x, 0, (__private half*)&y);
  return y;
}
)";

constexpr std::string_view kIntelExchange = R"(#define EXCHANGE(words, count, distance) \
  _Pragma("unroll") for (int i = 0; i < count; ++i) words[i] = intel_sub_group_shuffle_xor(words[i], (u32)distance)
)";

constexpr std::string_view kPortableExchange = R"(#define EXCHANGE(words, count, distance) \
  for (int i = 0; i < count; ++i) lane_words[THREAD * count + i] = words[i]; \
  BARRIER(); \
  for (int i = 0; i < count; ++i) words[i] = lane_words[(THREAD ^ distance) * count + i]; \
  BARRIER()
)";

// What tensor cores do, with each thread's words where theirs are.
constexpr std::string_view kPortableTiles = R"(DEVICE {0} term_of(u32 word, int k) {{ return {1}; }}
DEVICE {0} tile_sum({0} sum, const __local u32* all, int pitch, int row, int column, int left, int right) {{
  for (int word = 0; word < 8; ++word) {{
    const u32 a = all[(row % 8 * 4 + word % 4) * pitch + left + row / 8 + word / 4 * 2];
    const u32 b = all[(column * 4 + word % 4) * pitch + right + word / 4];
    for (int k = 0; k < {2}; ++k) sum += term_of(a, k) * term_of(b, k);
  }}
  return sum;
}}
#define MULTIPLY_TILES(sums, left, right, m, n) \
  for (int i = 0; i < 4 * m; ++i) lane_words[THREAD * (4 * m + 2 * n) + i] = left[i]; \
  for (int i = 0; i < 2 * n; ++i) lane_words[THREAD * (4 * m + 2 * n) + 4 * m + i] = right[i]; \
  BARRIER(); \
  for (int i = 0; i < 4 * m * n; ++i) \
    sums[i] = tile_sum(sums[i], lane_words + THREAD / 32 * 32 * (4 * m + 2 * n), 4 * m + 2 * n, \
                       THREAD % 32 / 4 + i % 4 / 2 * 8, THREAD % 4 * 2 + i % 2, 4 * (i / 4 / n), 4 * m + 2 * (i / 4 % n)); \
  BARRIER()
)";

std::string cuda_prelude(const kernel::GpuTarget& target, const Features& features) {
  std::string text(kCuda);
  if (features.float16) text += kCudaHalves;
  if (features.exchanges) text += kCudaExchange;
  if (!features.dot) return text;
  const kernel::DotInstruction& row = row_of(*features.dot);
  const bool is_whole = is_integer(row.sum);
  const std::string form = fmt::format("m16n8k{0}.row.col.{1}.{2}.{2}.{1}", 8 * row.terms, is_whole ? "s32" : "f32",
                                       row.name.substr(row.name.find('.') + 1));
  const bool is_turing = (target.dots & bit_of(kernel::Dot::kMmaBFloat16)) == 0;
  text += is_turing ? std::string(kTuringTile)
                    : fmt::format(kCudaTile, is_whole ? "u32" : "float", is_whole ? 'r' : 'f', form);
  return text += kCudaTiles;
}

std::string_view term_of_word(ElementType type) {
  switch (type) {
    case ElementType::kFloat16: return "widen_f16(word >> (k * 16))";
    case ElementType::kBFloat16: return "as_f32(word >> (k * 16) << 16)";
    case ElementType::kFloat32: return "as_f32(word >> 13 << 13)";
    default: return "(i8)(word >> (k * 8))";
  }
}

std::string opencl_prelude(const kernel::GpuTarget& target, const Features& features) {
  std::string text(features.float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "");
  text += kOpenCl;
  if (features.float16 || features.dot == kernel::Dot::kMmaFloat16) text += kOpenClHalves;
  if (features.exchanges) text += target.has_subgroup_ops ? kIntelExchange : kPortableExchange;
  if (!features.dot) return text;
  const kernel::DotInstruction& row = row_of(*features.dot);
  return text += fmt::format(kPortableTiles, is_integer(row.sum) ? "u32" : "float", term_of_word(row.left), row.terms);
}

}  // namespace

std::string prelude(const kernel::GpuTarget& target, const Features& features) {
  return target.dialect == kernel::Dialect::kCuda ? cuda_prelude(target, features) : opencl_prelude(target, features);
}

std::string head(const kernel::GpuTarget& target, const Signature& signature, const Features& features) {
  const bool is_cuda = target.dialect == kernel::Dialect::kCuda;
  std::vector<std::string> parameters;
  std::string start;
  for (const auto& [type, name, is_restricted] : signature.parameters) {
    const char* qualifier = !is_restricted ? "" : is_cuda ? "__restrict__ " : "restrict ";
    // OpenCL has no pointers into a buffer.
    parameters.push_back(is_cuda ? fmt::format("{}* {}{}", type, qualifier, name)
                                 : fmt::format("__global {0}* {1}{2}, ulong {2}_start", type, qualifier, name));
    if (!is_cuda) start += fmt::format("  {0} += {0}_start / sizeof *{0};\n", name);
  }
  for (int i = 0; i < signature.sizes; ++i) parameters.push_back(fmt::format("u64 p{}", i));
  std::string qualifiers = fmt::format("extern \"C\" __global__ void __launch_bounds__({})", signature.threads);
  if (!is_cuda) {
    const bool uses_subgroups = features.exchanges && target.has_subgroup_ops;
    qualifiers = fmt::format(
        "__kernel __attribute__((reqd_work_group_size({}, 1, 1))){} void", signature.threads,
        uses_subgroups ? fmt::format(" __attribute__((intel_reqd_sub_group_size({})))", target.subgroup) : "");
    if (features.lane_words > 0 && !target.has_subgroup_ops)
      start += fmt::format("  SHARED(lane_words, {});\n", signature.threads * features.lane_words);
  }
  return fmt::format("{}\n{}(\n    {}) {{\n{}", qualifiers, signature.name, fmt::join(parameters, ",\n    "), start);
}

}  // namespace steppe::codegen::gpu
