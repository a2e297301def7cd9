#include "schedule/cpu/varying_sizes.h"

#include <algorithm>
#include <set>

namespace steppe::schedule::cpu {

bool VaryingSizes::has_stride(int64_t stride) const {
  return std::ranges::any_of(pitches, [&](int64_t pitch) { return stride % pitch == 0; });
}

VaryingSizes varying_sizes_of(const ir::Graph& graph, const ir::Compute& flat, std::span<const int64_t> in_program) {
  // Smaller ones are few, and gain most from code of their own.
  constexpr int64_t kSmallest = 17;
  if (in_program.empty()) return {};
  const auto varies = [&](int64_t size) { return size >= kSmallest && std::ranges::count(in_program, size) != 0; };
  std::set<int64_t> extents;
  std::set<int64_t> pitches;
  for (const ir::Axis& axis : flat.axes) {
    if (varies(axis.extent)) extents.insert(axis.extent);
  }
  const auto add_pitch = [&](ir::TensorId tensor) {
    const TensorType& type = graph.type_of(tensor);
    int64_t pitch = 1;
    for (auto size = type.shape.rbegin(); size != type.shape.rend(); ++size) {
      pitch *= *size;
      if (varies(*size) && pitch < type.element_count()) pitches.insert(pitch);
    }
  };
  for (ir::ScalarId load : flat.loads()) add_pitch(flat.body[load].source);
  for (const ir::Store& store : flat.stores) add_pitch(store.tensor);
  return {{extents.begin(), extents.end()}, {pitches.begin(), pitches.end()}};
}

}  // namespace steppe::schedule::cpu
