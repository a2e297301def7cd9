#include "schedule/grouping/layouts.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "schedule/analysis/blocks.h"
#include "schedule/analysis/rewrite.h"

namespace steppe::schedule {
namespace {

using ir::AxisSet;
using ir::Compute;
using ir::Expr;
using ir::ScalarId;
using ir::TensorId;

// Rows that lie a multiple of this apart share few sets of the first-level cache.
constexpr int64_t kCrowdingBytes = 1024;
constexpr double kLeastLaneShare = 0.7;

struct Access {
  TensorId tensor;
  std::span<const Expr> indices;
};
using Accesses = std::vector<Access>;

// For each tensor whose layout changes: its dimensions, outermost first.
using Orders = std::map<TensorId, std::vector<int>>;

Accesses loads_for(const Compute& compute, std::span<const ScalarId> values) {
  Accesses accesses;
  for (ScalarId id : compute.loads_for(values)) accesses.push_back({compute.body[id].source, compute.body[id].indices});
  return accesses;
}

// Dimensions that kernels walk together form a class, and either all of them are innermost or none is moved.
class LayoutChooser {
 public:
  LayoutChooser(const ir::Graph& graph, int vector_bytes)
      : graph_(graph), vector_bytes_(vector_bytes), is_pinned_(graph.tensors.size()) {
    size_t dimensions = 0;
    for (const ir::Tensor& tensor : graph.tensors) {
      is_pinned_[first_dimensions_.size()] = tensor.constant != nullptr;
      first_dimensions_.push_back(std::exchange(dimensions, dimensions + tensor.type.shape.size()));
    }
    parents_.resize(dimensions);
    std::iota(parents_.begin(), parents_.end(), 0);
    for (TensorId argument : graph.arguments) is_pinned_[argument] = true;
    for (int i = 0; i < std::ssize(graph.results); ++i) is_pinned_[graph.results[i]] = !graph.free_results.contains(i);
  }

  Orders run() && {
    for (const ir::Node& node : graph_.nodes) {
      if (const auto* compute = std::get_if<Compute>(&node)) {
        visit(*compute);
        continue;
      }
      for (TensorId tensor : reads_of(node)) is_pinned_[tensor] = true;
      for (TensorId tensor : writes_of(node)) is_pinned_[tensor] = true;
    }
    const std::map<size_t, double> gains = gains_by_class();
    Orders orders;
    for (TensorId tensor = 0; tensor < std::ssize(graph_.tensors) && !gains.empty(); ++tensor) {
      if (is_pinned_[tensor] || long_dimensions(tensor) < 2) continue;
      std::vector<int> order(shape_of(tensor).size());
      std::iota(order.begin(), order.end(), 0);
      const auto gain = [&](int dimension) {
        const auto found = gains.find(class_of(tensor, dimension));
        return found == gains.end() ? 0 : found->second;
      };
      const auto best = std::ranges::max_element(order, {}, gain);
      if (gain(*best) <= 0 || best + 1 == order.end()) continue;
      std::rotate(best, best + 1, order.end());
      orders.emplace(tensor, std::move(order));
    }
    return orders;
  }

 private:
  const std::vector<int64_t>& shape_of(TensorId tensor) const { return graph_.type_of(tensor).shape; }

  int64_t long_dimensions(TensorId tensor) const {
    return std::ranges::count_if(shape_of(tensor), [](int64_t extent) { return extent > 1; });
  }

  size_t class_of(TensorId tensor, size_t dimension) {
    size_t member = first_dimensions_[tensor] + dimension;
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void visit(const Compute& compute) {
    Accesses outputs = loads_for(compute, compute.store_roots());
    for (const ir::Store& store : compute.stores) outputs.push_back({store.tensor, store.indices});
    // Updates in place and scans work along the dimensions as they lie.
    if (compute.sequential_axes() != 0 || compute.is_scan() || !compute.stores[0].is_plain()) {
      for (const ir::Store& store : compute.stores) is_pinned_[store.tensor] = true;
    }
    if (!compute.is_contraction()) {
      std::ranges::copy(loads_for(compute, compute.term_roots()), std::back_inserter(outputs));
      link(outputs);
      return;
    }
    link(outputs);
    const std::vector<ScalarId> factors = compute.factors();
    const Accesses inputs = loads_for(compute, std::span(factors).first(1));
    link(inputs);
    link(loads_for(compute, std::span(factors).last(1)));
    if (!compute.is_convolution || sums_over_places(compute, inputs)) return;
    const AxisSet filter = compute.body[factors[1]].axes;
    vote(outputs.back(), filter);
    for (const Access& input : inputs) vote(input, filter);
  }

  // As a weight gradient does, whose "channels" are the batch.
  static bool sums_over_places(const Compute& compute, const Accesses& inputs) {
    constexpr double kFewTaps = 3;
    const auto is_summed = [&](const Expr& index) {
      return compute.volume(index.axes() & compute.reduction_axes()) >
             std::max(kFewTaps, compute.volume(index.axes() & compute.output_axes()));
    };
    return std::ranges::any_of(
        inputs, [&](const Access& input) { return std::ranges::count_if(input.indices, is_summed) > 1; });
  }

  void link(const Accesses& accesses) {
    std::map<int, size_t> by_axis;
    for (const auto& [tensor, indices] : accesses) {
      // A vector has no layout, and would tie together all that it is broadcast over.
      for (size_t dimension = 0; dimension < indices.size() && long_dimensions(tensor) > 1; ++dimension) {
        for (const index::Term& term : indices[dimension].terms()) {
          if (term.coefficient != 1 || term.atom->kind != index::Atom::Kind::kVariable || term.atom->is_size) continue;
          const size_t own = class_of(tensor, dimension);
          size_t& other = by_axis.try_emplace(term.atom->variable, own).first->second;
          while (parents_[other] != other) other = parents_[other];
          parents_[own] = other;
        }
      }
    }
  }

  // The last one that only axes of the filter move.
  static std::optional<size_t> channel_dimension(const Access& access, AxisSet filter) {
    for (size_t dimension = access.indices.size(); dimension-- > 0;) {
      const AxisSet axes = access.indices[dimension].axes();
      if (axes != 0 && (axes & ~filter) == 0) return dimension;
    }
    return std::nullopt;
  }

  void vote(const Access& access, AxisSet filter) {
    const std::optional<size_t> dimension = channel_dimension(access, filter);
    if (!dimension || long_dimensions(access.tensor) < 2) return;
    const TensorType& type = graph_.type_of(access.tensor);
    const int64_t lanes = vector_bytes_ / std::max(4, size_of(type.element));
    const int64_t channels = type.shape[*dimension];
    if (static_cast<double>(channels) >= kLeastLaneShare * static_cast<double>(round_up(channels, lanes)))
      votes_.emplace_back(access.tensor, *dimension);
  }

  // In elements that need no transposing, less those of pinned tensors that would.
  std::map<size_t, double> gains_by_class() {
    std::map<size_t, double> gains;
    const auto count = [&](TensorId tensor) { return static_cast<double>(graph_.type_of(tensor).element_count()); };
    for (const auto& [tensor, dimension] : votes_) gains[class_of(tensor, dimension)] += count(tensor);
    for (TensorId tensor = 0; tensor < std::ssize(graph_.tensors); ++tensor) {
      const std::vector<int64_t>& shape = shape_of(tensor);
      int64_t stride = 1;
      for (size_t dimension = shape.size(); dimension-- > 0 && is_pinned_[tensor]; stride *= shape[dimension]) {
        const auto found = gains.find(class_of(tensor, dimension));
        if (found == gains.end() || stride == 1) continue;
        // Its own votes count for nothing.
        const auto votes = std::ranges::count(votes_, std::pair(tensor, dimension));
        found->second -= count(tensor) * static_cast<double>(std::max<int64_t>(1, votes));
      }
    }
    return gains;
  }

  const ir::Graph& graph_;
  int vector_bytes_;
  std::vector<bool> is_pinned_;
  std::vector<size_t> first_dimensions_;  // by tensor, the number of its first among those of all
  std::vector<size_t> parents_;
  std::vector<std::pair<TensorId, size_t>> votes_;
};

template <typename Item>
std::vector<Item> permuted(const std::vector<Item>& items, const std::vector<int>& order) {
  std::vector<Item> result;
  result.reserve(order.size());
  for (int dimension : order) result.push_back(items[dimension]);
  return result;
}

ir::Type permuted(const ir::Type& type, const std::vector<int>& order) {
  return ir::Type::of(type.element, permuted(type.sizes(), order));
}

ir::Shifts permuted(const ir::Shifts& shifts, const std::vector<int>& order) {
  ir::Shifts result;
  for (const auto& [dimension, shift] : shifts)
    result[static_cast<int>(std::ranges::find(order, dimension) - order.begin())] = shift;
  return result;
}

Compute with_orders(const Compute& compute, const Orders& orders) {
  Compute result =
      with_loads(compute, [&](const ir::Scalar& load, ir::Body& body, ir::BodyCopier& copy) -> std::optional<ScalarId> {
        if (!orders.contains(load.source)) return std::nullopt;
        const std::vector<int>& order = orders.at(load.source);
        return body.load(load.source, load.type, permuted(load.indices, order), load.guard,
                         permuted(copy(load.shifts()), order));
      });
  for (ir::Store& store : result.stores) {
    if (!orders.contains(store.tensor)) continue;
    store.indices = permuted(store.indices, orders.at(store.tensor));
    store.shifts = permuted(store.shifts, orders.at(store.tensor));
  }
  return result;
}

}  // namespace

ir::Graph choose_layouts(ir::Graph graph, int vector_bytes) {
  const Orders orders = LayoutChooser(graph, vector_bytes).run();
  if (orders.empty()) return graph;
  std::vector<bool> is_dense(graph.tensors.size());
  for (auto& [position, order] : graph.free_results) {
    const auto found = orders.find(graph.results[position]);
    if (found == orders.end()) continue;
    is_dense[found->first] = true;
    order = found->second;
    graph.result_types[position] = permuted(graph.result_types[position], order);
  }
  for (const auto& [id, order] : orders) {
    ir::Tensor& tensor = graph.tensors[id];
    tensor.shown_type = tensor.type;
    tensor.type = permuted(tensor.type, order);
    if (is_dense[id]) continue;
    const int element_bytes = size_of(tensor.type.element);
    const Expr pitch = tensor.type.sizes().back();
    if (pitch.is_constant() && pitch.offset() * element_bytes % kCrowdingBytes == 0)
      tensor.type = tensor.type.with_size(order.size() - 1, pitch + (kLineBytes / element_bytes));
  }
  const auto is_moved = [&](TensorId tensor) { return orders.contains(tensor); };
  for (ir::Node& node : graph.nodes) {
    if (std::ranges::any_of(reads_of(node), is_moved) || std::ranges::any_of(writes_of(node), is_moved))
      node = with_orders(std::get<Compute>(node), orders);
  }
  return graph;
}

}  // namespace steppe::schedule
