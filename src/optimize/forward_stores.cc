#include <algorithm>
#include <ranges>

#include "optimize/passes.h"
#include "optimize/pieces.h"

namespace steppe::optimize {
namespace {

using ir::Compute;
using ir::TensorId;

struct Accesses {
  std::vector<Compute*> writers;
  double stored_elements = 0;
  int readers = 0;
  size_t stretch = 0;  // counts the controls before its first writer
  bool is_movable = true;
};

std::vector<Accesses> find_accesses(ir::Graph& graph) {
  std::vector<Accesses> accesses(graph.tensors.size());
  for (TensorId result : graph.results) ++accesses[result].readers;
  size_t stretch = 0;
  for (ir::Node& node : graph.nodes) {
    for (TensorId tensor : reads_of(node)) ++accesses[tensor].readers;
    if (std::holds_alternative<ir::Control>(node)) ++stretch;
    auto* compute = std::get_if<Compute>(&node);
    if (compute == nullptr) continue;
    for (const ir::Store& store : compute->stores) {
      Accesses& stored = accesses[store.tensor];
      if (stored.writers.empty()) stored.stretch = stretch;
      stored.writers.push_back(compute);
      stored.stored_elements += compute->volume(compute->output_axes());
      stored.is_movable = stored.is_movable && store.is_plain() && stored.stretch == stretch;
    }
  }
  return accesses;
}

}  // namespace

// Outer concatenations come first, so that the pieces of inner ones go straight to the end.
ir::Graph forward_stores(ir::Graph graph) {
  std::vector<Accesses> accesses = find_accesses(graph);
  for (ir::Node& node : std::views::reverse(graph.nodes)) {
    auto* copy = std::get_if<Compute>(&node);
    const auto corner = copy == nullptr ? std::nullopt : corner_of(graph, *copy);
    if (!corner) continue;
    const TensorId whole = copy->stores[0].tensor;
    const TensorId piece = copy->body[copy->stores[0].value].source;
    const Accesses& of_whole = accesses[whole];
    const Accesses& of_piece = accesses[piece];
    const bool is_concatenation = of_whole.is_movable && of_whole.writers.size() > 1 &&
                                  of_whole.stored_elements == static_cast<double>(graph.type_of(whole).element_count());
    const bool is_stored_once = of_piece.is_movable && of_piece.stored_elements <= copy->volume();
    if (!is_concatenation || !is_stored_once || of_piece.writers.empty() || of_piece.readers != 1 ||
        of_piece.stretch != of_whole.stretch)
      continue;
    // A piece may be made from those before it.
    if (std::ranges::any_of(of_piece.writers, [&](const Compute* writer) { return reads_stores_of(*writer, *copy); }))
      continue;
    for (Compute* writer : of_piece.writers) {
      for (ir::Store& store : writer->stores) {
        if (store.tensor != piece) continue;
        store.tensor = whole;
        for (size_t i = 0; i < corner->size(); ++i) store.indices[i] += (*corner)[i];
      }
    }
    copy->stores.clear();
  }
  graph.drop_idle_computes();
  return graph;
}

}  // namespace steppe::optimize
