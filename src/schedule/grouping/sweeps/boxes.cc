#include "schedule/grouping/sweeps/boxes.h"

#include <algorithm>

#include "schedule/analysis/blocks.h"
#include "schedule/analysis/rewrite.h"

namespace steppe::schedule {
namespace {

using ir::Compute;
using Indices = std::vector<Expr>;

std::optional<Box> box_of(const Compute& compute, const Indices& indices) {
  const Indices axes = compute.variables();
  Box box;
  for (const Expr& index : indices) {
    const Expr step = index - box.starts.emplace_back(substitute(index, Indices(axes.size())));
    const auto axis = std::ranges::find(axes, step);
    if (step != 0 && axis == axes.end()) return std::nullopt;
    box.sizes.push_back(step == 0 ? 1 : compute.axes[axis - axes.begin()].end());
  }
  return box;
}

Expr offset_in(const Box& box, const Indices& indices) {
  Expr offset;
  for (size_t i = 0; i < indices.size(); ++i) offset = offset * box.sizes[i].range().high + indices[i] - box.starts[i];
  return offset;
}

bool walks_whole(const ir::Graph& graph, const BoxAccess& access) {
  return access.box == Box{Indices(access.indices.size()), graph.type_of(access.tensor).sizes()};
}

Compute with_loads_of(ir::TensorId tensor, const Compute& compute,
                      const std::function<ir::ScalarId(const ir::Scalar&, ir::Body&)>& value_of) {
  return with_loads(compute, [&](const ir::Scalar& load, ir::Body& body, ir::BodyCopier& /*copy*/) {
    return load.source == tensor ? std::optional(value_of(load, body)) : std::nullopt;
  });
}

}  // namespace

bool Box::moves_along(int grid_axis) const {
  bool moves = false;
  const auto note = [&](int variable) {
    const int slot = variable - index::kMaxAxes;
    moves = moves || slot == origin_slot(grid_axis) || slot == size_slot(grid_axis);
    return int64_t{0};
  };
  for (size_t i = 0; i < starts.size(); ++i) evaluate(starts[i] + sizes[i], note);
  return moves;
}

double Box::most_elements() const {
  double count = 1;
  for (const Expr& size : sizes) count *= static_cast<double>(size.range().high);
  return count;
}

std::vector<BoxAccess> box_accesses(const Compute& compute) {
  std::vector<BoxAccess> accesses;
  for (const ir::Store& store : compute.stores) {
    const bool fills = store.is_plain() && store.guard.always();
    accesses.push_back({store.tensor, store.indices, true, fills ? box_of(compute, store.indices) : std::nullopt});
  }
  for (ir::ScalarId id : compute.loads()) {
    const ir::Scalar& load = compute.body[id];
    const bool fills = load.is_plain_load() && load.guard.always();
    accesses.push_back({load.source, load.indices, false, fills ? box_of(compute, load.indices) : std::nullopt});
  }
  return accesses;
}

std::optional<Compute> within_box(const ir::Graph& graph, const Compute& whole, const BoxAccess& access,
                                  const Box& box) {
  if (!walks_whole(graph, access) || whole.sequential_axes() != 0 || whole.is_scan()) return std::nullopt;
  Compute part;
  Indices values;
  for (const Expr& variable : whole.variables()) {
    const ir::Axis& axis = whole.axes[values.size()];
    if (std::ranges::count(access.indices, variable) > 1) return std::nullopt;
    const size_t i = std::ranges::find(access.indices, variable) - access.indices.begin();
    const bool is_cut = i < box.sizes.size() && (box.starts[i] != 0 || box.sizes[i] != access.box->sizes[i]);
    if (is_cut && axis.is_reduction) return std::nullopt;
    values.push_back(is_cut ? box.starts[i] + part.add_axis(ir::Axis::of(box.sizes[i])) : part.add_axis(axis));
  }
  return change_axes(whole, part.axes, values);
}

std::optional<Compute> with_values_of(const ir::Graph& graph, const Compute& producer, const Compute& reader) {
  const ir::Store& store = producer.stores[0];
  Indices axes = store.indices;
  std::erase(axes, 0);
  if (producer.stores.size() > 1 || !producer.reductions.empty() || axes != producer.variables() ||
      !walks_whole(graph, box_accesses(producer)[0]))
    return std::nullopt;
  const std::vector<ir::ScalarId> in_factors =
      reader.is_contraction() ? reader.loads_for(reader.term_roots()) : std::vector<ir::ScalarId>();
  for (ir::ScalarId id : reader.loads()) {
    const ir::Scalar& load = reader.body[id];
    if (graph.tensors[load.source].storage != graph.tensors[store.tensor].storage) continue;
    if (load.source != store.tensor || !load.is_plain_load() || std::ranges::count(in_factors, id) != 0)
      return std::nullopt;
  }
  return with_loads_of(store.tensor, reader, [&](const ir::Scalar& load, ir::Body& body) {
    Indices point;
    for (size_t i = 0; i < load.indices.size(); ++i) {
      if (store.indices[i] != 0) point.push_back(load.indices[i]);
    }
    return body.zero_unless(load.guard, ir::BodyCopier(producer.body, body, point, load.guard)(store.value));
  });
}

Compute with_box_alone(const Compute& compute, ir::TensorId tensor, const Box& box, ir::TensorId flat) {
  Compute result = with_loads_of(tensor, compute, [&](const ir::Scalar& load, ir::Body& body) {
    return body.load(flat, load.type, {offset_in(box, load.indices)});
  });
  for (ir::Store& store : result.stores) {
    if (store.tensor == tensor) store = {flat, {offset_in(box, store.indices)}, {}, store.value};
  }
  return result;
}

}  // namespace steppe::schedule
