#include <algorithm>
#include <set>
#include <utility>

#include "optimize/passes.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::ScalarId;
using ir::TensorId;

// Smaller data is still in the cache for a second pass.
constexpr double kLeastVolume = 1 << 14;
constexpr size_t kFarthestMove = 6;
// Each needs its own registers.
constexpr size_t kMostReductions = 4;

bool is_bound_by_memory(const Compute& compute) {
  return !compute.reductions.empty() && !compute.is_ordered() && !compute.is_contraction() &&
         std::ranges::all_of(compute.domain.margins(), &ir::Expr::sizes) && compute.unpadded.always() &&
         compute.volume() >= kLeastVolume;
}

bool read_alike(const Compute& first, const Compute& second) {
  const auto same = [](const ir::Axis& x, const ir::Axis& y) {
    return x.extent == y.extent && x.is_reduction == y.is_reduction;
  };
  if (!std::ranges::equal(first.axes, second.axes, same) || first.domain != second.domain) return false;
  const std::vector<ScalarId> others = second.loads();
  return std::ranges::any_of(first.loads(), [&](ScalarId id) {
    const ir::Scalar& load = first.body[id];
    return load.is_plain_load() && first.volume(load.axes) == first.volume() &&
           std::ranges::any_of(others, [&](ScalarId other) { return second.body[other] == load; });
  });
}

void append(Compute& to, const Compute& from) {
  const int earlier = static_cast<int>(to.reductions.size());
  ir::BodyCopier copy(from.body, to.body, to.variables());
  copy.replace_with([&](ScalarId id) -> std::optional<ScalarId> {
    const ir::Scalar& scalar = from.body[id];
    if (scalar.kind != ir::Scalar::Kind::kReduced) return std::nullopt;
    return to.body.reduced(earlier + scalar.source, scalar.type);
  });
  copy_reductions(from, to, copy);
  copy_stores(from, to, copy);
  to.may_transform = to.allows_tf32 = false;
  to.sources.insert(to.sources.end(), from.sources.begin(), from.sources.end());
}

// One of the last nodes, if the compute needs nothing from there on.
Compute* find_partner(std::vector<ir::Node>& nodes, const ir::Node& node) {
  const auto& compute = std::get<Compute>(node);
  const std::vector<TensorId> stored = writes_of(node);
  std::set<TensorId> touched(stored.begin(), stored.end());
  for (TensorId tensor : reads_of(node)) touched.insert(tensor);
  for (size_t back = 1; back <= std::min(nodes.size(), kFarthestMove); ++back) {
    ir::Node& earlier = nodes[nodes.size() - back];
    auto* other = std::get_if<Compute>(&earlier);
    if (other == nullptr ||
        std::ranges::any_of(writes_of(earlier), [&](TensorId tensor) { return touched.contains(tensor); }) ||
        std::ranges::any_of(reads_of(earlier), [&](TensorId tensor) { return std::ranges::count(stored, tensor); }))
      break;
    if (is_bound_by_memory(*other) && other->reductions.size() + compute.reductions.size() <= kMostReductions &&
        read_alike(*other, compute))
      return other;
  }
  return nullptr;
}

}  // namespace

ir::Graph merge_reductions(ir::Graph graph) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    const auto* compute = std::get_if<Compute>(&node);
    Compute* partner = compute != nullptr && is_bound_by_memory(*compute) ? find_partner(graph.nodes, node) : nullptr;
    if (partner == nullptr) {
      graph.nodes.push_back(std::move(node));
    } else {
      append(*partner, *compute);
    }
  }
  return graph;
}

}  // namespace steppe::optimize
