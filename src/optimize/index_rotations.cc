#include <algorithm>

#include "optimize/passes.h"
#include "optimize/pieces.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::Expr;
using ir::TensorId;

// An index that wraps keeps its axis from merging with the next, so the rows alone must fill the lanes.
constexpr int64_t kLeastRow = 16;

// Element i along the dimension is the source's element i + shift, wrapped around.
struct Rotation {
  TensorId source = 0;
  size_t dimension = 0;
  int64_t shift = 0;
};

class RotationFinder {
 public:
  explicit RotationFinder(ir::Graph graph)
      : graph_(std::move(graph)), writers_(graph_.tensors.size()), has_other_uses_(graph_.tensors.size()) {
    for (TensorId result : graph_.results) has_other_uses_[result] = true;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      for (TensorId tensor : writes_of(graph_.nodes[i])) writers_[tensor].push_back(i);
      const Compute* compute = compute_at(i);
      if (compute != nullptr && is_arithmetic(*compute)) continue;
      for (TensorId tensor : reads_of(graph_.nodes[i])) has_other_uses_[tensor] = true;
    }
  }

  ir::Graph run() && {
    for (TensorId tensor = 0; tensor < std::ssize(writers_); ++tensor) {
      if (const std::optional<Rotation> rotation = rotation_of(tensor)) rewrite(tensor, *rotation);
    }
    graph_.drop_idle_computes();
    return std::move(graph_);
  }

 private:
  Compute* compute_at(size_t position) { return std::get_if<Compute>(&graph_.nodes[position]); }

  // Any other reader is better served by a copy.
  static bool is_arithmetic(const Compute& compute) {
    return compute.reductions.empty() && compute.body[compute.stores[0].value].kind == ir::Scalar::Kind::kArithmetic;
  }

  // Of a piece that is a slice: its source, and how far it lay from where it lands along each dimension.
  std::optional<std::pair<TensorId, std::vector<int64_t>>> origin_of(const Compute* piece) {
    if (piece == nullptr || piece->stores.empty()) return std::nullopt;
    std::optional<std::vector<int64_t>> distances = corner_of(graph_, *piece);
    if (!distances) return std::nullopt;
    const std::vector<size_t>& writers = writers_[piece->body[piece->stores[0].value].source];
    const Compute* slice = writers.size() == 1 ? compute_at(writers[0]) : nullptr;
    if (slice == nullptr || slice->stores.size() != 1) return std::nullopt;
    const ir::Store& store = slice->stores[0];
    const ir::Scalar& load = slice->body[store.value];
    if (!load.is_plain_load() || !load.guard.always() || load.indices.size() != distances->size()) return std::nullopt;
    for (size_t i = 0; i < load.indices.size(); ++i) {
      const Expr start = load.indices[i] - store.indices[i];
      if (!start.is_constant()) return std::nullopt;
      (*distances)[i] = start.offset() - (*distances)[i];
    }
    return std::pair(load.source, *distances);
  }

  std::optional<Rotation> rotation_of(TensorId tensor) {
    const ir::Type& type = graph_.type_of(tensor);
    if (writers_[tensor].size() != 2 || has_other_uses_[tensor] || type.varies()) return std::nullopt;
    if (type.shape.empty() || type.shape.back() < kLeastRow) return std::nullopt;
    const auto head = origin_of(compute_at(writers_[tensor][0]));
    const auto tail = origin_of(compute_at(writers_[tensor][1]));
    if (!head || !tail || head->first != tail->first || graph_.type_of(head->first) != type) return std::nullopt;
    std::optional<Rotation> rotation;
    for (size_t i = 0; i < type.shape.size(); ++i) {
      if (head->second[i] == 0 && tail->second[i] == 0) continue;
      if (rotation || head->second[i] - tail->second[i] != type.shape[i]) return std::nullopt;
      rotation = {head->first, i, head->second[i]};
    }
    return rotation;
  }

  // Lanes run along the last dimension, where two masked loads are faster than a gather.
  void rewrite(TensorId tensor, const Rotation& rotation) {
    Compute& first = *compute_at(writers_[tensor][0]);
    Compute& second = *compute_at(writers_[tensor][1]);
    const std::vector<int64_t>& shape = graph_.type_of(tensor).shape;
    const int64_t size = shape[rotation.dimension];
    Compute whole{.sources = second.sources};
    const std::vector<Expr> element = whole.add_axes(shape);
    const Expr moved = element[rotation.dimension] + rotation.shift;
    const auto load = [&](const Expr& index) {
      std::vector<Expr> indices = element;
      indices[rotation.dimension] = index;
      return graph_.load(whole, rotation.source, indices, ir::Condition::within(index, size));
    };
    const ir::ScalarId value =
        rotation.dimension + 1 < shape.size()
            ? load(remainder(moved, size))
            : whole.body.apply(ScalarOp::kSelect,
                               {whole.body.holds(ir::Condition::within(moved, size)), load(moved), load(moved - size)});
    whole.stores.push_back({tensor, element, {}, value});
    first.stores.clear();
    second = std::move(whole);
  }

  ir::Graph graph_;
  std::vector<std::vector<size_t>> writers_;
  std::vector<bool> has_other_uses_;
};

}  // namespace

ir::Graph index_rotations(ir::Graph graph) { return RotationFinder(std::move(graph)).run(); }

}  // namespace steppe::optimize
