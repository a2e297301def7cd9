#include "schedule/cpu/tile_memory.h"

#include <algorithm>
#include <utility>

#include "schedule/cpu/shuffles.h"

namespace steppe::schedule::cpu {

using enum AccessPattern::Kind;

namespace {

// Stands for a stride that varies, of which nothing but the lanes' own addresses may be used.
constexpr int64_t kAnyLongStride = 1 << 20;

// Enough for main memory to answer before the loops get there.
int64_t prefetch_distance(const Nest& nest, const Expr& place, int bytes) {
  const Expr offset = at_typical_sizes(place);
  constexpr int64_t kWithinRunBytes = 384;
  constexpr int64_t kAcrossRunsBytes = 2048;
  constexpr int64_t kMostTrips = 8;
  const Tiling& tiling = nest.tiling;
  const auto stride_of = [&](int axis) { return std::abs(offset.coefficient(axis)); };
  std::vector<int> by_stride = tiling.order;
  std::ranges::sort(by_stride, {}, stride_of);
  int64_t run = 1;
  for (int axis : by_stride) {
    if ((stride_of(axis) - run) * bytes < kLineBytes) run += stride_of(axis) * (nest.compute.axes[axis].typical() - 1);
  }
  // Where a tile takes several short rows that adjoin, what follows a row is being read already.
  for (int axis : by_stride) {
    const int64_t pitch = stride_of(axis) * bytes;
    if (tiling.tile[axis] == 1 || pitch <= kLineBytes || nest.compute.axes[axis].is_reduction) continue;
    if (stride_of(axis) >= run || pitch > 2 * kAcrossRunsBytes || contains(place.nonlinear_axes(), axis)) break;
    return offset.coefficient(axis) * tiling.tile[axis] * ceil_div(kAcrossRunsBytes, pitch * tiling.tile[axis]);
  }
  const int64_t trips = std::clamp<int64_t>(kAcrossRunsBytes / (run * bytes), 1, kMostTrips);
  for (auto axis = tiling.order.rbegin(); axis != tiling.order.rend() && run * bytes <= kShortRunBytes; ++axis) {
    const int64_t count = nest.compute.axes[*axis].typical() / tiling.tile[*axis];
    if (stride_of(*axis) < run || count < 4 || contains(place.nonlinear_axes(), *axis)) continue;
    return offset.coefficient(*axis) * tiling.tile[*axis] *
           std::clamp<int64_t>(trips / tiling.tile[*axis], 1, count / 4);
  }
  return kWithinRunBytes / bytes;
}

}  // namespace

TileAccess::TileAccess(const Nest& nest, kernel::Builder& builder, Indexer& indexer, AccessPlace place)
    : builder_(builder),
      indexer_(indexer),
      buffer_(place.buffer),
      type_(place.type),
      offset_(std::move(place.offset)),
      margins_(std::move(place.margins)),
      prefetch_distance_(place.prefetches ? prefetch_distance(nest, offset_, size_of(type_)) : 0),
      lanes_(nest.tiling.lanes) {
  const Tiling& tiling = nest.tiling;
  if ((divided_axes(offset_) & indexer.vector_axis()) != 0) return;
  has_varying_stride_ = (offset_.nonlinear_axes() & indexer.vector_axis()) != 0;
  if (tiling.vector_axis != kNoAxis)
    stride_ = has_varying_stride_ ? kAnyLongStride : offset_.coefficient(tiling.vector_axis);
  if ((place.dynamic_axes & indexer.vector_axis()) != 0) return;
  AxisSet divided = (offset_.nonlinear_axes() & ~indexer.vector_axis()) | place.dynamic_axes;
  for (const Expr& margin : margins_) divided |= margin.nonlinear_axes();
  if ((divided & indexer.vector_axis()) != 0 && stride_ != 0 && stride_ != 1) return;

  PerAxis strides(tiling.tile.size());
  for (int axis = 0; axis < nest.compute.axis_count(); ++axis) strides[axis] = offset_.coefficient(axis);
  const Neighbours neighbours = neighbours_in(tiling.tile, strides, ~(divided | indexer.vector_axis()),
                                              std::min<int64_t>(std::abs(stride_), lanes_));
  pattern_ = access_pattern(stride_, neighbours.count, lanes_);
  AxisSet in_group = indexer.vector_axis();
  for (int axis : neighbours.axes) {
    across_.emplace_back(axis, tiling.tile[axis]);
    in_group |= axis_bit(axis);
  }
  for (const Expr& margin : margins_) {
    if (place.overruns && (margin.axes() & in_group) == 0) row_margins_.push_back(margin);
  }
}

std::vector<Point> TileAccess::group_of(const Point& point) const {
  std::vector<Point> group(pattern_.rows, point);
  for (const auto& [axis, count] : across_) {
    const int64_t stride = offset_.coefficient(axis);
    for (int row = 0; row < pattern_.rows; ++row) {
      const int64_t place = row / std::abs(stride) % count;
      group[row][axis] = stride > 0 ? place : count - 1 - place;
    }
  }
  return group;
}

Value TileAccess::shifted(Value offset) {
  if (!part_.shift || builder_.type_of(*part_.shift).lanes != builder_.type_of(offset).lanes) return offset;
  const ElementType type = std::max(builder_.type_of(offset).element, builder_.type_of(*part_.shift).element);
  return builder_.apply(ScalarOp::kAdd, {builder_.convert(offset, type), builder_.convert(*part_.shift, type)});
}

kernel::Address TileAccess::address_of(const Point& point) {
  const Placed placed = indexer_.place(offset_, point);
  return {buffer_, shifted(indexer_.scalar(placed.base)), placed.delta};
}

// A masked load from an unmapped page takes hundreds of cycles.
kernel::Address TileAccess::kept_inside(kernel::Address address, const Point& point) {
  if (const kernel::Mask exists = indexer_.test(row_margins_, point).mask) {
    const Value inside = builder_.index(std::max<int64_t>(0, -address.displacement));
    address.offset = builder_.apply(ScalarOp::kSelect, {*exists, address.offset, inside});
  }
  return address;
}

void TileAccess::prefetch_line(kernel::Address address) {
  const int64_t line = floor_div(address.displacement * size_of(type_), kLineBytes);
  if (prefetched_lines_.emplace(address.offset, line).second) builder_.prefetch(address);
}

void TileAccess::prefetch_after(kernel::Address address) {
  address.displacement += prefetch_distance_;
  const int line = kLineBytes / size_of(type_);
  for (int lane = 0; prefetch_distance_ != 0 && lane < (stride_ == 1 ? lanes_ : 1); lane += line) {
    prefetch_line(address);
    address.displacement += line;
  }
}

void TileAccess::prefetch(const Point& point, Value shift) {
  part_ = {shift};
  prefetch_line(address_of(point));
}

std::pair<kernel::Address, Value> TileAccess::scattered_address(const Point& point) {
  if ((offset_.nonlinear_axes() & indexer_.vector_axis()) == 0) {
    const bool is_narrow = std::abs(stride_) < (int64_t{1} << 24U);
    std::vector<int64_t> steps(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      steps[lane] = is_narrow ? int64_t{static_cast<std::uint32_t>(lane * stride_)} : lane * stride_;
    }
    return {address_of(point),
            shifted(builder_.constant(is_narrow ? ElementType::kInt32 : ElementType::kInt64, steps))};
  }
  Expr varying;
  for (const index::Term& term : offset_.terms())
    varying += (term.atom->axes & indexer_.vector_axis()) != 0 ? Expr(term) : 0;
  const Placed rest = indexer_.place(offset_ - varying, point);
  return {{buffer_, shifted(indexer_.scalar(rest.base)), rest.delta}, shifted(indexer_.vector(varying, point))};
}

std::vector<TileAccess::Chunk> TileAccess::chunks_of(const Point& first, bool may_overlap) {
  const int64_t stride = std::abs(stride_);
  kernel::Address lowest = address_of(first);
  lowest.displacement += ascending(0) * stride_;
  const bool is_transposed = pattern_.kind == kTransposed;
  const int64_t width = is_transposed ? std::bit_ceil(static_cast<unsigned>(pattern_.rows)) : lanes_;
  std::vector<Chunk> chunks;
  for (int64_t i = 0; i < pattern_.accesses; ++i) {
    Chunk& chunk = chunks.emplace_back(Chunk{lowest, std::vector<std::optional<Owner>>(width)});
    const int64_t last_start = may_overlap ? ((lanes_ - 1) * stride) + pattern_.rows - width : i * width;
    const int64_t start = is_transposed ? i * stride : std::min(i * width, last_start);
    chunk.address.displacement += start;
    if (has_varying_stride_) {
      Point lane = first;
      lane[std::countr_zero(indexer_.vector_axis())] += i;
      chunk.address = address_of(lane);
    }
    prefetch_after(chunk.address);
    for (int64_t slot = 0; slot < width; ++slot) {
      const int64_t lane = is_transposed ? i : (start + slot) / stride;
      const int64_t row = is_transposed ? slot : (start + slot) % stride;
      if (lane < lanes_ && row < pattern_.rows) chunk.owners[slot] = Owner{ascending(lane), row};
    }
  }
  return chunks;
}

Lanes TileAccess::test(const std::vector<Point>& group, const Chunk& chunk) {
  Lanes on = indexer_.test(margins_, group, chunk.owners);
  on.mask = builder_.both(on.mask, part_.predicate);
  return on;
}

Value TileAccess::load_alone(const Point& point) {
  const Lanes on = indexer_.test(margins_, point);
  if (on.none) return zeros(1);
  if (pattern_.kind == kScattered) {
    const auto [address, offsets] = scattered_address(point);
    return builder_.gather(address, offsets, on.mask);
  }
  prefetch_after(address_of(point));
  if (pattern_.kind == kConsecutive) return builder_.load(kept_inside(address_of(point), point), lanes_, on.mask);
  if (!on.mask || builder_.type_of(*on.mask).lanes == 1) return builder_.load(address_of(point), 1, on.mask);
  const Value element = builder_.load(address_of(point), 1, builder_.reduce_lanes(ScalarOp::kOr, *on.mask));
  return builder_.apply(ScalarOp::kSelect, {*on.mask, builder_.splat(element, lanes_), zeros(lanes_)});
}

void TileAccess::store_alone(const Point& point, Value value) {
  Lanes on = indexer_.test(margins_, point);
  if (on.none) return;
  on.mask = builder_.both(on.mask, part_.predicate);
  if (pattern_.kind == kScattered) {
    const auto [address, offsets] = scattered_address(point);
    builder_.scatter(address, offsets, builder_.splat(value, lanes_), on.mask);
  } else {
    prefetch_after(address_of(point));
    builder_.store(address_of(point), builder_.splat(value, pattern_.kind == kUniform ? 1 : lanes_), on.mask);
  }
}

std::vector<Value> TileAccess::load(const std::vector<Point>& group, DynamicPart part) {
  part_ = part;
  if (pattern_.kind == kScattered || stride_ == 0 || stride_ == 1) return {load_alone(group[0])};
  const std::vector<Chunk> chunks = chunks_of(group[0], margins_.empty());
  std::vector<Value> loaded;
  for (const Chunk& chunk : chunks) {
    const int width = static_cast<int>(chunk.owners.size());
    const Lanes on = test(group, chunk);
    // What lies between two elements that exist may be read too.
    const bool is_enclosed =
        margins_.empty() && ((&chunk != &chunks.back() && !has_varying_stride_) || chunk.owners.back());
    loaded.push_back(
        on.none ? zeros(width)
                : builder_.load(kept_inside(chunk.address, group[0]), width, is_enclosed ? std::nullopt : on.mask));
  }

  std::vector<Value> rows;
  if (pattern_.kind == kTransposed) {
    const size_t width = chunks[0].owners.size();
    for (size_t i = 0; i < width; ++i) {
      std::vector<Value> pieces;
      for (auto lane = static_cast<int64_t>(i); lane < lanes_; lane += static_cast<int64_t>(width)) {
        pieces.push_back(loaded[ascending(lane)]);
      }
      rows.push_back(concatenate(builder_, pieces));
    }
    rows = transpose(builder_, rows);
    rows.resize(pattern_.rows);
    return rows;
  }
  for (int row = 0; row < pattern_.rows; ++row) {
    std::vector<std::optional<LaneSource>> sources;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      const int64_t element = (ascending(lane) * std::abs(stride_)) + row;
      const auto chunk = static_cast<size_t>(element / lanes_);
      sources.emplace_back(
          LaneSource{chunk, element - (chunks[chunk].address.displacement - chunks[0].address.displacement)});
    }
    rows.push_back(pick_lanes(builder_, loaded, sources));
  }
  return rows;
}

Value TileAccess::pick_from_window(kernel::Address start, int vectors, Value places) {
  std::optional<Value> picked;
  for (int first = 0; first < vectors; first += 2) {
    std::vector<Value> pair;
    for (int i = first; i < std::min(first + 2, vectors); ++i, start.displacement += lanes_)
      pair.push_back(builder_.load(start, lanes_));
    const Value value = builder_.permute(places, std::move(pair));
    const Value is_earlier =
        builder_.apply(ScalarOp::kLess, {places, builder_.constant(builder_.type_of(places), int64_t{first} * lanes_)});
    picked = picked ? builder_.apply(ScalarOp::kSelect, {is_earlier, *picked, value}) : value;
  }
  return *picked;
}

std::vector<Value> TileAccess::load_through(const GatherWindow& window, const std::vector<Point>& group,
                                            const std::vector<Value>& row_shifts, Value lane_shifts) {
  using enum ScalarOp;
  std::vector<int64_t> steps(lanes_);
  for (int lane = 0; lane < lanes_; ++lane) steps[lane] = static_cast<std::uint32_t>(lane * stride_);
  const Value offsets = builder_.apply(kAdd, {lane_shifts, builder_.constant(ElementType::kInt32, steps)});
  const auto [vectors, proved_start] = window.size;
  const Value least = proved_start
                          ? builder_.constant({ElementType::kInt32, 1}, static_cast<std::uint32_t>(*proved_start))
                          : builder_.reduce_lanes(kMinimum, offsets);
  const Value places = builder_.apply(kSubtract, {offsets, builder_.splat(least, lanes_)});
  const int64_t width = int64_t{vectors} * lanes_;
  Value fits = proved_start
                   ? builder_.constant({ElementType::kBool, 1}, 1)
                   : builder_.reduce_lanes(
                         kAnd, builder_.apply(kLess, {places, builder_.constant(builder_.type_of(places), width)}));

  std::vector<kernel::Address> starts;
  std::vector<Value> results;
  std::map<Value, int64_t> farthest;
  for (size_t i = 0; i < group.size(); ++i) {
    part_ = {builder_.apply(kAdd, {row_shifts[i], builder_.convert(least, ElementType::kInt64)})};
    const kernel::Address& start = starts.emplace_back(address_of(group[i]));
    int64_t& displacement = farthest.try_emplace(start.offset, start.displacement).first->second;
    displacement = std::max(displacement, start.displacement);
    results.push_back(builder_.variable(zeros(lanes_)));
  }
  // The window must not reach past the tensor's end, nor start before it, where a range may be wider than its values.
  for (const kernel::Address& start : proved_start ? starts : std::vector<kernel::Address>{}) {
    fits =
        builder_.apply(kAnd, {fits, builder_.apply(kLessEqual, {builder_.index(-start.displacement), start.offset})});
  }
  for (const auto& [offset, displacement] : farthest) {
    const Value end = builder_.apply(kAdd, {offset, builder_.index(displacement + width)});
    fits = builder_.apply(kAnd,
                          {fits, builder_.apply(kLessEqual, {end, indexer_.size_parameter(window.tensor_elements)})});
  }
  const auto load_all = [&](bool is_near) {
    for (size_t i = 0; i < starts.size(); ++i) {
      builder_.write(results[i],
                     is_near ? pick_from_window(starts[i], vectors, places) : builder_.gather(starts[i], places));
    }
  };
  builder_.branch(fits, [&] { load_all(true); }, [&] { load_all(false); }, true);
  for (Value& result : results) result = builder_.read(result);
  return results;
}

void TileAccess::store(const std::vector<Point>& group, std::vector<Value> values, DynamicPart part) {
  part_ = part;
  if (pattern_.kind == kScattered || stride_ == 0 || stride_ == 1) {
    store_alone(group[0], values[0]);
    return;
  }
  for (Value& value : values) value = builder_.splat(value, lanes_);
  const std::vector<Chunk> chunks = chunks_of(group[0], false);
  const int width = static_cast<int>(chunks[0].owners.size());
  if (pattern_.kind == kTransposed) {
    values.resize(width, values.back());
    values = transpose(builder_, values);
  }
  for (const Chunk& chunk : chunks) {
    const Lanes on = test(group, chunk);
    if (on.none) continue;
    if (pattern_.kind == kTransposed) {
      const auto lane = static_cast<int>(chunk.owners[0]->lane);
      builder_.store(chunk.address, extract(builder_, values[lane % width], lane - (lane % width), width), on.mask);
      continue;
    }
    std::vector<std::optional<LaneSource>> sources(width);
    for (int slot = 0; slot < width; ++slot) {
      const std::optional<Owner>& owner = chunk.owners[slot];
      if (owner) sources[slot] = LaneSource{static_cast<size_t>(owner->row), owner->lane};
    }
    builder_.store(chunk.address, pick_lanes(builder_, values, sources), on.mask);
  }
}

}  // namespace steppe::schedule::cpu
