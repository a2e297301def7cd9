#include <algorithm>
#include <set>
#include <utility>

#include "optimize/passes.h"
#include "optimize/pieces.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::TensorId;

struct Concatenation {
  TensorId tensor = 0;
  size_t dimension = 0;
  size_t stretch = 0;            // counts the controls before it
  std::vector<TensorId> pieces;  // none of them a concatenation along the same dimension
  size_t last_writer = 0;
  ir::Source source;
  // The longer one that it is a view of, or itself, and where its pieces start there.
  Concatenation* host = nullptr;
  size_t first_piece = 0;
  std::vector<bool> is_stored;  // by piece
};

class Grower {
 public:
  explicit Grower(ir::Graph graph) : graph_(std::move(graph)) {}

  ir::Graph run() && {
    find_concatenations();
    find_hosts();
    std::vector<ir::Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i) {
      const auto* compute = std::get_if<Compute>(&nodes[i]);
      const auto found = compute == nullptr ? all_.end() : all_.find(compute->stores[0].tensor);
      if (found == all_.end() || found->second.host == nullptr) {
        graph_.nodes.push_back(std::move(nodes[i]));
      } else if (found->second.last_writer == i) {
        write(found->second);
      }
    }
    return std::move(graph_);
  }

 private:
  const std::vector<int64_t>& shape_of(TensorId tensor) const { return graph_.type_of(tensor).shape; }

  void find_concatenations() {
    std::vector<std::vector<size_t>> writers(graph_.tensors.size());
    std::vector<size_t> stretches;
    for (size_t i = 0, stretch = 0; i < graph_.nodes.size(); ++i) {
      if (const auto* control = std::get_if<ir::Control>(&graph_.nodes[i])) {
        ++stretch;
        handed_on_.insert(control->operands.begin(), control->operands.end());
      }
      stretches.push_back(stretch);
      for (TensorId tensor : writes_of(graph_.nodes[i])) writers[tensor].push_back(i);
    }
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      for (TensorId tensor : writes_of(graph_.nodes[i])) {
        const std::vector<size_t>& all = writers[tensor];
        if (all.size() > 1 && all.back() == i && stretches[all[0]] == stretches[i]) add(tensor, all, stretches[i]);
      }
    }
  }

  // If its writers are copies that lie end to end.
  void add(TensorId tensor, const std::vector<size_t>& writers, size_t stretch) {
    const std::vector<int64_t>& shape = shape_of(tensor);
    Concatenation whole{.tensor = tensor, .stretch = stretch, .last_writer = writers.back()};
    std::vector<int64_t> next(shape.size());
    for (size_t writer : writers) {
      const auto* copy = std::get_if<Compute>(&graph_.nodes[writer]);
      if (copy == nullptr || !copy->stores[0].is_plain() || corner_of(graph_, *copy) != next) return;
      const TensorId piece = copy->body[copy->stores[0].value].source;
      std::vector<int64_t> extents = shape_of(piece);
      if (whole.pieces.empty()) whole.dimension = std::ranges::mismatch(extents, shape).in1 - extents.begin();
      if (whole.dimension == shape.size()) return;
      next[whole.dimension] += std::exchange(extents[whole.dimension], shape[whole.dimension]);
      if (extents != shape) return;
      const auto inner = all_.find(piece);
      if (inner != all_.end() && inner->second.dimension == whole.dimension && inner->second.stretch == stretch &&
          whole.pieces.size() + inner->second.pieces.size() <= kMostPieces) {
        whole.pieces.insert(whole.pieces.end(), inner->second.pieces.begin(), inner->second.pieces.end());
      } else {
        whole.pieces.push_back(piece);
      }
      whole.source = copy->sources[0];
    }
    if (next[whole.dimension] == shape[whole.dimension]) all_.emplace(tensor, std::move(whole));
  }

  void find_hosts() {
    std::vector<Concatenation*> longest_first;
    longest_first.reserve(all_.size());
    for (auto& [tensor, concatenation] : all_) longest_first.push_back(&concatenation);
    std::ranges::sort(longest_first, std::greater(),
                      [](const Concatenation* one) { return std::pair(one->pieces.size(), one->tensor); });
    std::map<TensorId, std::pair<Concatenation*, size_t>> places;
    for (Concatenation* one : longest_first) {
      if (const auto found = places.find(one->pieces[0]); found != places.end()) {
        const auto [host, first] = found->second;
        const auto rest = std::span(host->pieces).subspan(first);
        if (host->dimension == one->dimension && host->stretch == one->stretch && rest.size() >= one->pieces.size() &&
            std::ranges::equal(rest.first(one->pieces.size()), one->pieces)) {
          one->host = host->host = host;
          one->first_piece = first;
          continue;
        }
      }
      // A loop may change such a one in place.
      if (handed_on_.contains(one->tensor)) continue;
      for (size_t i = 0; i < one->pieces.size(); ++i) places.try_emplace(one->pieces[i], one, i);
    }
  }

  void write(const Concatenation& one) {
    Concatenation& host = *one.host;
    host.is_stored.resize(host.pieces.size());
    int64_t start = 0;
    int64_t view_start = 0;
    for (size_t i = 0; i < one.first_piece + one.pieces.size(); ++i) {
      if (i == one.first_piece) view_start = start;
      if (i >= one.first_piece && !host.is_stored[i]) {
        host.is_stored[i] = true;
        add_copy(host.pieces[i], one, start, true);
      }
      start += shape_of(host.pieces[i])[host.dimension];
    }
    if (&host != &one) add_copy(one.tensor, one, view_start, false);
  }

  // Between all of `part` and its place in the host.
  void add_copy(TensorId part, const Concatenation& one, int64_t start, bool is_into_host) {
    Compute copy{.sources = {one.source}};
    std::pair<TensorId, std::vector<ir::Expr>> from{part, copy.add_axes(shape_of(part))};
    std::pair<TensorId, std::vector<ir::Expr>> to{one.host->tensor, from.second};
    to.second[one.dimension] += start;
    if (!is_into_host) std::swap(from, to);
    copy.stores.push_back({to.first, to.second, {}, graph_.load(copy, from.first, from.second)});
    graph_.nodes.emplace_back(std::move(copy));
  }

  // Bounds the time for a long chain of nested ones.
  static constexpr size_t kMostPieces = 256;

  ir::Graph graph_;
  std::map<TensorId, Concatenation> all_;
  std::set<TensorId> handed_on_;
};

}  // namespace

ir::Graph grow_concatenations(ir::Graph graph) { return Grower(std::move(graph)).run(); }

}  // namespace steppe::optimize
