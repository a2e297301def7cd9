#include "schedule/cpu/tile_body.h"

#include <algorithm>
#include <utility>

namespace steppe::schedule::cpu {

using ir::Scalar;
using ir::ScalarId;

int NestContext::buffer_of(ir::TensorId tensor, ElementType type) {
  const auto [known, is_new] = buffers.try_emplace({tensor, type}, tensors.size());
  if (!is_new) return known->second;
  tensors.push_back(tensor);
  return builder.add_buffer({.element = type,
                             .space = is_scratch(tensor) ? kernel::MemorySpace::kBlock : kernel::MemorySpace::kGlobal,
                             .written = std::ranges::count(nest.compute.stores, tensor, &ir::Store::tensor) != 0,
                             .is_streamed = std::ranges::count(nest.streamed_tensors, tensor) != 0});
}

bool NestContext::is_assumed(const Expr& margin) const {
  return std::ranges::any_of(
      assumed, [&](const Expr& known) { return known.terms() == margin.terms() && known.offset() <= margin.offset(); });
}

std::vector<Expr> NestContext::open_margins(const ir::Condition& condition, AxisSet axes) const {
  std::vector<Expr> margins = condition.margins();
  for (const Expr& tail : tails) {
    if ((tail.axes() & axes) != 0) margins.push_back(tail);
  }
  std::erase_if(margins, [&](const Expr& margin) { return is_assumed(margin); });
  if (std::ranges::any_of(margins, [&](const Expr& margin) { return is_assumed(-margin - 1); })) return {-1};
  return margins;
}

std::vector<Point> NestContext::points(AxisSet axes) const {
  const Tiling& tiling = nest.tiling;
  std::vector<int> order = tiling.order;
  if (std::erase(order, tiling.vector_axis) != 0) order.push_back(tiling.vector_axis);
  std::vector<Point> result{Point(order.size())};
  for (int axis : order) {
    if (!contains(axes, axis) || tiling.copies(axis) == 1) continue;
    for (Point& point : std::exchange(result, {})) {
      for (; point[axis] < tiling.tile[axis]; point[axis] += tiling.tile[axis] / tiling.copies(axis)) {
        result.push_back(point);
      }
    }
  }
  return result;
}

int64_t NestContext::number_of(const Point& point, AxisSet axes) const {
  int64_t number = 0;
  for (int axis = 0; axis < nest.compute.axis_count(); ++axis) {
    number = (number * nest.tiling.tile[axis]) + (contains(axes, axis) ? point[axis] : 0);
  }
  return number;
}

int64_t TileBody::key_of(ScalarId id, const Point& point) const {
  const ir::Body& body = context_.nest.compute.body;
  return (context_.number_of(point, body[id].axes) * body.size()) + id;
}

Value TileBody::value_of(ScalarId id, const Point& point) {
  const int64_t key = key_of(id, point);
  if (const auto known = values_.find(key); known != values_.end()) return known->second;
  const Value value = compute(id, point);
  return values_[key] = value;
}

Value TileBody::apply(ScalarOp op, std::vector<Value> operands) {
  kernel::Builder& builder = context_.builder;
  int lanes = 1;
  for (Value operand : operands) lanes = std::max(lanes, builder.type_of(operand).lanes);
  for (Value& operand : operands) operand = builder.splat(operand, lanes);
  return builder.apply(op, std::move(operands));
}

Value TileBody::compute(ScalarId id, const Point& point) {
  const Scalar& scalar = context_.nest.compute.body[id];
  kernel::Builder& builder = context_.builder;
  Indexer& indexer = context_.indexer;
  switch (scalar.kind) {
    case Scalar::Kind::kConstant: return builder.constant({scalar.type, 1}, scalar.bits);
    case Scalar::Kind::kLoad: return load(id, point);
    case Scalar::Kind::kReduced: return reduced_(scalar.source, point);
    case Scalar::Kind::kIndex: {
      const Expr& expr = scalar.indices[0];
      if ((scalar.axes & indexer.vector_axis()) != 0) return builder.convert(indexer.vector(expr, point), scalar.type);
      const Placed placed = indexer.place(expr, point);
      return builder.convert(indexer.scalar(placed.base + placed.delta), scalar.type);
    }
    case Scalar::Kind::kHolds: {
      const Lanes on = indexer.test(context_.open_margins(scalar.guard, 0), point);
      return on.mask && !on.none ? *on.mask : builder.constant({ElementType::kBool, 1}, on.none ? 0 : 1);
    }
    case Scalar::Kind::kArithmetic: break;
  }
  std::vector<Value> operands;
  operands.reserve(scalar.operands.size());
  for (ScalarId operand : scalar.operands) operands.push_back(operand_value(scalar, operand, point));
  if (scalar.op == ScalarOp::kConvert) return builder.convert(operands[0], scalar.type);
  if (scalar.op == ScalarOp::kBitcast) return builder.bitcast(operands[0], scalar.type);
  return apply(scalar.op, std::move(operands));
}

// Short kernels often differ in a factor alone. With that as a parameter they share code.
Value TileBody::operand_value(const Scalar& user, ScalarId id, const Point& point) {
  constexpr int kLargestSharedBody = 6;
  const ir::Body& body = context_.nest.compute.body;
  const bool is_coefficient = body[id].kind == Scalar::Kind::kConstant && is_float(user.type) &&
                              user.op >= ScalarOp::kAdd && user.op <= ScalarOp::kMultiply;
  if (!is_coefficient || body.size() > kLargestSharedBody) return value_of(id, point);
  return context_.indexer.parameter(static_cast<int64_t>(body[id].bits), user.type);
}

TileAccess TileBody::access(ir::TensorId tensor, ElementType type, const Expr& offset, const ir::Condition& guard,
                            AxisSet dynamic) {
  const Nest& nest = context_.nest;
  const int buffer = context_.buffer_of(tensor, type);
  const bool passes_once = std::ranges::count(nest.streamed_tensors, tensor) != 0 &&
                           std::ranges::count(nest.compute.stores, tensor, &ir::Store::tensor) == 0 &&
                           std::ranges::count(nest.preloads, tensor, &Preload::tensor) == 0;
  return {nest,
          context_.builder,
          context_.indexer,
          {buffer, type, offset, context_.open_margins(guard, offset.axes() | guard.axes() | dynamic), dynamic,
           passes_once || (nest.tiling.prefetches && std::ranges::count(nest.far_tensors, tensor) != 0),
           std::ranges::count(nest.overrun_tensors, tensor) != 0}};
}

Value TileBody::load(ScalarId id, const Point& point) {
  const Scalar& scalar = context_.nest.compute.body[id];
  auto entry = loads_.find(id);
  if (entry == loads_.end()) {
    entry = loads_
                .emplace(id, access(scalar.source, scalar.type, scalar.indices[0], scalar.guard,
                                    dynamic_axes(context_.nest.compute, scalar)))
                .first;
  }
  const auto window = context_.nest.gather_windows.find(id);
  if (window != context_.nest.gather_windows.end() && !entry->second.is_masked()) {
    load_through(window->second, entry->second, id, point);
    return values_[key_of(id, point)];
  }
  const std::vector<Point> group = entry->second.group_of(point);
  DynamicPart part;
  if (!scalar.operands.empty()) part.shift = value_of(scalar.operands[0], point);
  const std::vector<Value> loaded = entry->second.load(group, part);
  for (size_t i = 0; i < group.size(); ++i) values_[key_of(id, group[i])] = loaded[i];
  return values_[key_of(id, point)];
}

void TileBody::load_through(const GatherWindow& window, TileAccess& source, ScalarId id, const Point& point) {
  kernel::Builder& builder = context_.builder;
  const auto sum_at = [&](const Point& at, bool in_lanes) {
    const kernel::Type type =
        in_lanes ? kernel::Type{ElementType::kInt32, context_.nest.tiling.lanes} : kernel::kIndexType;
    Value sum = builder.constant(type, 0);
    for (const ShiftTerm& term : window.terms) {
      if (((term.axes & context_.indexer.vector_axis()) != 0) != in_lanes) continue;
      sum = apply(ScalarOp::kAdd, {sum, builder.convert(value_of(term.value, at), type.element)});
    }
    return sum;
  };
  const AxisSet picking = picking_axes(window.terms, context_.nest.tiling.vector_axis);
  std::vector<Point> group = context_.points(context_.nest.compute.body[id].axes & ~picking);
  std::vector<Value> row_shifts;
  row_shifts.reserve(group.size());
  for (Point& row : group) {
    for (size_t axis = 0; axis < row.size(); ++axis)
      row[axis] += contains(picking, static_cast<int>(axis)) ? point[axis] : 0;
    row_shifts.push_back(sum_at(row, false));
  }
  const std::vector<Value> loaded = source.load_through(window, group, row_shifts, sum_at(point, true));
  for (size_t i = 0; i < group.size(); ++i) values_[key_of(id, group[i])] = loaded[i];
}

void TileBody::for_each_group(const ir::Store& store,
                              const std::function<void(TileAccess&, const std::vector<Point>&)>& visit) {
  const ir::Compute& compute = context_.nest.compute;
  TileAccess target =
      access(store.tensor, compute.body[store.value].type, store.indices[0], store.guard, dynamic_axes(compute, store));
  for (const Point& point : context_.points(compute.output_axes() | store.indices[0].axes())) {
    const std::vector<Point> group = target.group_of(point);
    if (group[0] == point) visit(target, group);
  }
}

void TileBody::prefetch(ScalarId load) {
  const Scalar& scalar = context_.nest.compute.body[load];
  TileAccess ahead =
      access(scalar.source, scalar.type, scalar.indices[0], {}, dynamic_axes(context_.nest.compute, scalar));
  for (const Point& point : context_.points(scalar.axes)) ahead.prefetch(point, value_of(scalar.operands[0], point));
}

void TileBody::load_old_values() {
  const ir::Compute& compute = context_.nest.compute;
  for (ScalarId id : compute.loads()) {
    if (std::ranges::count(compute.stores, compute.body[id].source, &ir::Store::tensor) == 0) continue;
    for (const Point& point : context_.points(compute.body[id].axes)) value_of(id, point);
  }
}

void TileBody::store(const ir::Store& store) {
  for_each_group(store, [&](TileAccess& target, const std::vector<Point>& group) {
    std::vector<Value> values;
    values.reserve(group.size());
    for (const Point& point : group) values.push_back(value_of(store.value, point));
    DynamicPart part;
    if (!store.shifts.empty()) part.shift = value_of(store.shifts.at(0), group[0]);
    if (store.predicate) part.predicate = value_of(*store.predicate, group[0]);
    target.store(group, std::move(values), part);
  });
}

void TileBody::load_stored(const ir::Store& store, const std::function<void(const Point&, Value)>& use) {
  for_each_group(store, [&](TileAccess& target, const std::vector<Point>& group) {
    const std::vector<Value> values = target.load(group);
    for (size_t i = 0; i < group.size(); ++i) use(group[i], values[i]);
  });
}

}  // namespace steppe::schedule::cpu
