#include "schedule/cpu/far_memory.h"

#include <algorithm>

#include "schedule/analysis/flatten.h"

namespace steppe::schedule::cpu {
namespace {

using ir::ScalarId;

// Enough for main memory to answer in time.
constexpr int64_t kLookaheadBytes = 4096;
constexpr int64_t kMostRowsAhead = 16;

// Whether the store fills one cache line after another, so that none need be read first.
bool fills_lines(const Nest& nest, const ir::Store& store) {
  const Tiling& tiling = nest.tiling;
  const Expr& offset = store.indices[0];
  const int along = tiling.vector_axis;
  const int bytes = size_of(nest.compute.body[store.value].type);
  if (along == kNoAxis || !store.is_plain() || !store.guard.always() || offset.nonlinear_axes() != 0) return false;
  if (offset.coefficient(along) != 1 || tiling.tile[along] * bytes % kLineBytes != 0) return false;
  return offset.offset() * bytes % kLineBytes == 0 && std::ranges::all_of(offset.terms(), [&](const index::Term& term) {
           // The origins of blocks along the lanes are multiples of the tile.
           return (term.coefficient == 1 && !term.atom->is_size) || term.coefficient * bytes % kLineBytes == 0;
         });
}

// Weights that no cache can keep until the next call would only push out what it could keep, such as the caller's
// interpreter. Intel's cores fetch such lines past their second level, and so slowly.
bool passes_once(const Nest& nest, const Problem& problem, const ir::Scalar& load) {
  if (problem.target.is_intel || is_scratch(load.source) || !problem.graph.tensors[load.source].is_cold) return false;
  if (std::ranges::count(nest.compute.stores, load.source, &ir::Store::tensor) != 0) return false;
  for (int axis = 0; axis < problem.shape.axis_count(); ++axis) {
    if (!contains(load.axes, axis) && problem.shape.sizes[axis] > nest.tiling.tile[axis]) return false;
  }
  return problem.runs == 1 && problem.bytes_of(load.source) >= problem.bytes / 2;
}

// Whether so much of what a load passes over lies outside its tensor, that it pays to keep each address inside.
bool overruns(const Problem& problem, const ir::Scalar& load) {
  constexpr double kLeastShare = 0.01;
  if (load.guard.always() || is_scratch(load.source)) return false;
  const auto [low, high] = as_priced(problem.compute, load.indices[0]).range();
  const double count = problem.bytes_of(load.source) / size_of(load.type);
  const double outside = std::max(0.0, -static_cast<double>(low)) + std::max(0.0, static_cast<double>(high) - count);
  return outside > kLeastShare * count;
}

// No prefetcher foresees rows that data picks, so the nest works out where a later one lies.
void add_lookahead(Nest& nest, ScalarId id) {
  ir::Compute& compute = nest.compute;
  const AxisSet dynamic = dynamic_axes(compute, compute.body[id]);
  const int along = nest.tiling.vector_axis;
  if (dynamic == 0 || along == kNoAxis || contains(dynamic, along) ||
      compute.body[id].indices[0].coefficient(along) != 1)
    return;
  if (compute.body[id].indices[0].nonlinear_axes() != 0) return;
  const int axis = *std::ranges::find_if(nest.tiling.order.rbegin(), nest.tiling.order.rend(),
                                         [&](int i) { return contains(dynamic, i); });
  const auto row_bytes =
      static_cast<int64_t>(compute.volume(compute.body[id].axes & ~dynamic)) * size_of(compute.body[id].type);
  if (row_bytes > kLookaheadBytes) return;

  std::vector<Expr> ahead = compute.variables();
  ahead[axis] += std::min(kLookaheadBytes / row_bytes, kMostRowsAhead);
  ir::Condition exists;
  exists.require(nest.sizes[axis] - 1 - ahead[axis]);
  const ir::Body original = compute.body;
  const ScalarId load = ir::BodyCopier(original, compute.body, ahead, exists)(id);
  if (!compute.body[load].operands.empty()) nest.lookaheads.push_back(load);
}

}  // namespace

bool may_stream(const Problem& problem, ir::TensorId tensor) {
  const auto cache = static_cast<double>(problem.target.own_l3_bytes());
  return problem.passing_bytes > cache && problem.bytes_of(tensor) >= 0.75 * cache;
}

int axis_of_streamed_rows(const Problem& problem, const Tiling& tiling, int operand) {
  constexpr int64_t kLeastRowBytes = 2048;
  const NestShape& shape = problem.shape;
  const Operand& factor = problem.operands[operand];
  const NestAccess& access = factor.layout;
  const int along = tiling.vector_axis;
  if (along == kNoAxis || shape.is_reduction(along) || !factor.is_plain_load || !factor.windows.empty()) return kNoAxis;
  if (access.strides[along] != 1 || shape.sizes[along] * access.bytes < kLeastRowBytes) return kNoAxis;
  int rows = kNoAxis;
  int64_t most = kStreamedRows;
  for (int axis = 0; axis < shape.axis_count(); ++axis) {
    const int64_t size = shape.sizes[axis];
    if (!contains(factor.axes, axis) && size > tiling.tile[axis]) return kNoAxis;
    if (!contains(shape.reduction_axes & ~shape.uncut_axes(), axis) || size <= most) continue;
    rows = axis;
    most = size;
  }
  return footprint(access, shape.sizes).bytes() > static_cast<double>(problem.target.l2_bytes) ? rows : kNoAxis;
}

std::optional<DistantRows> with_distant_rows(const Problem& problem) {
  constexpr double kMostUses = 4;
  constexpr int64_t kLeastRows = 32;
  constexpr int kOperandRegisters = 4;
  const NestShape& shape = problem.shape;
  const ir::Compute& compute = problem.compute;
  const NestAccess& rows = *std::ranges::max_element(shape.accesses, {}, &NestAccess::tensor_bytes);
  if (rows.role != NestAccess::Role::kTerm || rows.divided != 0 || rows.by_stride.size() < 2) return std::nullopt;
  const int along = rows.by_stride[0];
  const int axis = rows.by_stride[1];
  const int64_t pitch = rows.strides[axis] * rows.bytes;
  const bool comes_once_from_far =
      (rows.is_cold || is_far(rows.tensor_bytes, problem.target)) && compute.volume(~rows.axes) <= kMostUses;
  const bool has_short_rows = shape.is_reduction(along) && rows.strides[along] == 1 && pitch > kLineBytes &&
                              static_cast<double>(pitch) < kLongStreamBytes && shape.sizes[axis] >= kLeastRows;
  if (!comes_once_from_far || !has_short_rows || shape.ordered_axes() != 0 ||
      contains(shape.reduction_axes | shape.varying_axes, axis))
    return std::nullopt;
  const int lanes = problem.target.vector_bytes / shape.widest_bytes;
  if (shape.sizes[along] < lanes || (~rows.axes & (shape.reduction_axes | shape.varying_axes)) != 0)
    return std::nullopt;
  const auto sums = static_cast<int64_t>(compute.volume(~rows.axes)) * shape.reductions;
  // Eight might all fall into one set of the cache.
  for (const int64_t parts : {6, 4, 5, 7, 3}) {
    const int64_t most_vectors = (problem.target.vector_registers - kOperandRegisters) / (parts * sums);
    if (shape.sizes[axis] % parts != 0 || most_vectors == 0) continue;
    Tiling tiling{.vector_axis = along + (along > axis ? 1 : 0), .lanes = lanes, .tile = shape.sizes};
    for (int other : rows.by_stride) tiling.tile[other] = 1;
    tiling.tile.insert(tiling.tile.begin() + axis, parts);
    // Up to a line of each row, if its vectors share one sum.
    const bool share_a_sum = sums * parts >= Tiling::kEnoughSums;
    const int64_t vectors = share_a_sum ? kLineBytes / rows.bytes / lanes : std::min<int64_t>(most_vectors, 2);
    tiling.tile[tiling.vector_axis] = lanes * std::clamp<int64_t>(vectors, 1, shape.sizes[along] / lanes);
    return DistantRows{split_axis(compute, axis, shape.sizes[axis] / parts), std::move(tiling)};
  }
  return std::nullopt;
}

void plan_far_memory(Nest& nest, const Problem& problem) {
  const auto is_far_tensor = [&](ir::TensorId tensor) {
    return !is_scratch(tensor) && is_far(problem.bytes_of(tensor), problem.target);
  };
  const ir::Compute& compute = nest.compute;
  const bool only_writes = !nest.accumulates && !compute.reads_what_it_stores();
  for (const ir::Store& store : compute.stores) {
    if (!is_far_tensor(store.tensor)) continue;
    nest.far_tensors.push_back(store.tensor);
    if (only_writes && may_stream(problem, store.tensor) && fills_lines(nest, store))
      nest.streamed_tensors.push_back(store.tensor);
  }
  for (ScalarId load : compute.loads()) {
    if (!is_far_tensor(compute.body[load].source)) continue;
    nest.far_tensors.push_back(compute.body[load].source);
    if (compute.reductions.empty()) add_lookahead(nest, load);
  }
  std::erase_if(nest.far_tensors,
                [&](ir::TensorId tensor) { return std::ranges::count(nest.streamed_tensors, tensor) != 0; });
  for (ScalarId load : problem.compute.loads()) {
    if (overruns(problem, problem.compute.body[load]))
      nest.overrun_tensors.push_back(problem.compute.body[load].source);
  }
  for (ScalarId load : compute.loads_for(compute.factors())) {
    if (passes_once(nest, problem, compute.body[load])) nest.streamed_tensors.push_back(compute.body[load].source);
  }
}

}  // namespace steppe::schedule::cpu
