#include "schedule/cpu/packing.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace steppe::schedule::cpu {
namespace {

// Rows this far apart share few sets of the first-level cache.
constexpr int64_t kCrowdingBytes = 512;

PackedDimension flipped(PackedDimension dimension) {
  dimension.step = -dimension.step;
  dimension.partner_step = -dimension.partner_step;
  return dimension;
}

// Gives nothing if the block's windows overlap too little to be worth keeping as one dimension.
std::optional<PackedDimension> window_dimension(Window window, const PerAxis& sizes, int vector_axis) {
  if (window.partner == vector_axis) window = {window.partner, window.axis, window.partner_step, window.step};
  PackedDimension dimension{window};
  if (window.step < 0) dimension = flipped(dimension);
  if (window.axis == vector_axis) dimension.phases = dimension.step;
  const int64_t span = window_span(window.step, sizes[window.axis], window.partner_step, sizes[window.partner]);
  dimension.size = ceil_div(span, dimension.phases);
  if (dimension.size * dimension.phases >= sizes[window.axis] * sizes[window.partner]) return std::nullopt;
  return dimension;
}

// The source's stride from one place of a dimension to the next.
int64_t stride_along(const NestAccess& source, const PackedDimension& dimension) {
  return source.strides[dimension.axis] / dimension.step;
}

AxisSet axes_of(const PackedDimension& dimension) {
  return axis_bit(dimension.axis) | (dimension.partner == kNoAxis ? 0 : axis_bit(dimension.partner));
}

}  // namespace

NestAccess Packing::access(NestAccess::Role role, size_t axis_count) const {
  NestAccess result{{.bytes = element_bytes, .strides = PerAxis(axis_count)}, role};
  for (const PackedDimension& dimension : dimensions) {
    result.strides[dimension.axis] = dimension.stride * dimension.step / dimension.phases;
    if (dimension.partner == kNoAxis) continue;
    result.strides[dimension.partner] = dimension.stride * ceil_div(std::abs(dimension.partner_step), dimension.phases);
    result.planes *= static_cast<int>(dimension.phases);
    if (dimension.phases > 1) result.divided |= axis_bit(dimension.partner);
  }
  result.finish();
  return result;
}

Packing pack(const NestAccess& source, std::span<const Window> windows, const PerAxis& sizes, const Tiling& tiling,
             int element_bytes, bool pads) {
  Packing packing{.element_bytes = element_bytes};
  std::vector<PackedDimension>& dimensions = packing.dimensions;
  dimensions.reserve(sizes.size());
  AxisSet covered = 0;
  for (const Window& window : windows) {
    if (const auto dimension = window_dimension(window, sizes, tiling.vector_axis)) {
      dimensions.push_back(*dimension);
      covered |= axes_of(*dimension);
    }
  }
  for (int axis : source.by_stride) {
    if (!contains(covered, axis) && sizes[axis] > 1) dimensions.push_back({{.axis = axis}, 1, sizes[axis]});
  }
  for (PackedDimension& dimension : dimensions) {
    if (dimension.axis != tiling.vector_axis && stride_along(source, dimension) < 0) dimension = flipped(dimension);
  }
  std::ranges::sort(dimensions, {}, [&](const PackedDimension& dimension) {
    return std::tuple(dimension.axis != tiling.vector_axis, std::abs(stride_along(source, dimension)), dimension.axis);
  });

  int64_t stride = 1;
  const auto grow = [&](int64_t size, int64_t crowding_bytes) {
    stride *= size;
    if (pads && stride * element_bytes % crowding_bytes == 0) stride += kLineBytes / element_bytes;
  };
  for (PackedDimension& dimension : dimensions) {
    dimension.stride = stride;
    const bool is_long_row = stride == 1 && dimension.partner != kNoAxis && dimension.size > tiling.lanes;
    const bool is_aligned = pads && (dimension.axis == tiling.vector_axis || is_long_row);
    grow(round_up(dimension.size, is_aligned ? tiling.lanes : 1), stride == 1 ? kCrowdingBytes : 4 * kCrowdingBytes);
    dimension.phase_stride = stride;
    if (dimension.phases > 1) grow(dimension.phases, 4 * kCrowdingBytes);
  }
  packing.elements = stride;
  return packing;
}

NestShape copy_shape(const Packing& packing, const NestShape& whole,
                     const std::function<bool(const NestAccess&)>& copies, const std::function<bool(const Work&)>& does,
                     AxisSet constant_sizes) {
  const int phase = static_cast<int>(packing.dimensions.size());
  const auto translate = [&](AxisSet axes) {
    AxisSet result = 0;
    for (int i = 0; i < phase; ++i) result |= (axes_of(packing.dimensions[i]) & axes) != 0 ? axis_bit(i) : 0;
    return result | (phase > 0 && contains(result, 0) ? axis_bit(phase) : 0);
  };
  NestShape shape{.sizes = PerAxis(phase + 1, 1), .widest_bytes = std::max(4, whole.widest_bytes)};
  NestAccess scratch{{.bytes = packing.element_bytes, .strides = PerAxis(phase + 1)}, NestAccess::Role::kStore};
  for (int i = 0; i < phase; ++i) {
    shape.sizes[i] = packing.dimensions[i].size;
    scratch.strides[i] = packing.dimensions[i].stride;
  }
  const int64_t phases = phase > 0 ? packing.dimensions[0].phases : 1;
  shape.sizes[phase] = phases;
  scratch.strides[phase] = phases > 1 ? packing.dimensions[0].phase_stride : 0;
  scratch.finish();

  for (const NestAccess& access : whole.accesses) {
    if (!copies(access)) continue;
    NestAccess& copy = shape.accesses.emplace_back(
        NestAccess{{.bytes = access.bytes,
                    .tensor_bytes = access.tensor_bytes,
                    .strides = PerAxis(phase + 1),
                    .offset = access.offset,
                    .divided = translate(access.divided),
                    .guarded = translate(access.guarded)},
                   access.role == NestAccess::Role::kStore ? access.role : NestAccess::Role::kEpilogue,
                   access.is_cold});
    for (int i = 0; i < phase; ++i) copy.strides[i] = stride_along(access, packing.dimensions[i]);
    if (phases > 1) copy.strides[phase] = std::exchange(copy.strides[0], copy.strides[0] * phases);
    copy.finish();
    if (access.guarded != 0) shape.work.push_back({.axes = copy.axes, .cost = 2});
  }
  if (!shape.accesses.empty() && shape.accesses.back().role == NestAccess::Role::kStore) {
    scratch.role = NestAccess::Role::kEpilogue;
    shape.accesses.insert(shape.accesses.begin(), std::move(scratch));
  } else {
    shape.accesses.push_back(std::move(scratch));
  }
  for (const Work& work : whole.work) {
    if (does(work)) shape.work.push_back({.axes = translate(work.axes), .cost = work.cost});
  }
  merge_sizes(shape, ~translate(~constant_sizes));
  return shape;
}

}  // namespace steppe::schedule::cpu
