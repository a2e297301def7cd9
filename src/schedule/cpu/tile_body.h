// The straight-line code of a tile: a nest's scalars and stores at its points.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "schedule/cpu/tile_memory.h"

namespace steppe::schedule::cpu {

// What all the code of one nest shares.
struct NestContext {
  explicit NestContext(const Nest& emitted) : nest(emitted), indexer(emitted, builder) {}

  int buffer_of(ir::TensorId tensor, ElementType type);
  bool is_assumed(const Expr& margin) const;
  // The margins of a condition, and the tails of some axes, that are not known to hold.
  std::vector<Expr> open_margins(const ir::Condition& condition, AxisSet axes) const;
  // All combinations along some axes, with the vector axis fastest.
  std::vector<Point> points(AxisSet axes) const;
  // Tells apart the points that differ along these axes.
  int64_t number_of(const Point& point, AxisSet axes) const;

  const Nest& nest;
  kernel::Builder builder;
  Indexer indexer;
  std::vector<ir::TensorId> tensors;
  std::map<std::pair<ir::TensorId, ElementType>, int> buffers;  // narrow numbers may be read as words too
  std::vector<Expr> tails;                                      // margins that fail where a tile overhangs the block
  std::vector<Expr> assumed;                                    // margins that hold all over the current tile
};

// Remembers the values that it has emitted, so it lives no longer than the scope that it emits into.
class TileBody {
 public:
  using ReducedValue = std::function<Value(int reduction, const Point&)>;

  TileBody(NestContext& context, ReducedValue reduced) : context_(context), reduced_(std::move(reduced)) {}

  // A vector, or a scalar if all lanes are equal.
  Value value_of(ir::ScalarId id, const Point& point);
  // Splats scalar operands where others are vectors.
  Value apply(ScalarOp op, std::vector<Value> operands);

  void prefetch(ir::ScalarId load);
  // Of the tensors that the nest stores to, before any store changes them.
  void load_old_values();
  void store(const ir::Store& store);
  // Calls `use` with what the store would overwrite at each point.
  void load_stored(const ir::Store& store, const std::function<void(const Point&, Value)>& use);

 private:
  Value compute(ir::ScalarId id, const Point& point);
  Value load(ir::ScalarId id, const Point& point);
  // Finds the load's values at all the points that pick the same lanes as this one.
  void load_through(const GatherWindow& window, TileAccess& source, ir::ScalarId id, const Point& point);
  TileAccess access(ir::TensorId tensor, ElementType type, const Expr& offset, const ir::Condition& guard,
                    AxisSet dynamic);
  Value operand_value(const ir::Scalar& user, ir::ScalarId id, const Point& point);
  void for_each_group(const ir::Store& store, const std::function<void(TileAccess&, const std::vector<Point>&)>& visit);
  int64_t key_of(ir::ScalarId id, const Point& point) const;

  NestContext& context_;
  ReducedValue reduced_;
  std::unordered_map<int64_t, Value> values_;
  std::map<ir::ScalarId, TileAccess> loads_;
};

}  // namespace steppe::schedule::cpu
