#include "schedule/grouping/cut_chain.h"

#include <utility>

#include "schedule/analysis/rewrite.h"

namespace steppe::schedule {
namespace {

using ir::Compute;
using ir::Expr;
using ir::TensorId;
using Member = RowChain::Member;

class Cutter {
 public:
  Cutter(ir::Graph& graph, const RowChain& rows, Slicing slicing)
      : graph_(graph),
        rows_(rows),
        slicing_(slicing),
        varying_(rows.has_varying_sizes() ? rows.varying_slices(slicing) : std::nullopt) {}

  SlicedChain run() && {
    SlicedChain chain{.grid = rows_.grid_of(slicing_.parts), .bytes = bytes_by_rows()};
    for (TensorId tensor : rows_.private_tensors()) {
      const Expr elements = row_of(tensor) * (varying_ ? varying_->most_rows() : slicing_.size);
      private_[tensor] =
          chain.private_tensors.emplace_back(graph_.add_flat_tensor(graph_.type_of(tensor).element, elements));
      graph_.tensors.back().values = graph_.tensors[tensor].values;
    }
    const Expr first_row = varying_ ? varying_->first_row() : number_along(chain.grid, 0, chain.grid.size());
    for (const Member& member : rows_.members()) {
      add_slice(member, varying_ ? varying_->box_of({member.compute, member.row_axes}) : box_of(member, chain.grid),
                first_row, chain);
    }
    chain.grid.back() = last_count(chain.grid);
    if (varying_) {
      chain.grid = varying_->typical_grid();
      chain.cuts = varying_->cuts();
    }
    return chain;
  }

 private:
  int64_t bytes_by_rows() const {
    std::set<TensorId> counted;
    double bytes = 0;
    for (const Member& member : rows_.members()) {
      for (const Touch& touch : member.work->touches)
        bytes += member.depth_of(touch) > 0 && counted.insert(touch.tensor).second ? touch.reached_bytes : 0;
    }
    return static_cast<int64_t>(bytes);
  }

  // The elements of a tensor that the chain hands on, in one of the parts that its rows are cut into.
  Expr row_of(TensorId tensor) const {
    return *exact_quotient(graph_.type_of(tensor).count(), varying_ ? varying_->rows() : slicing_.parts);
  }

  int64_t last_count(const std::vector<int64_t>& parts) const {
    return ((parts.back() - slicing_.size) / slicing_.step) + 1;
  }

  // The number of the slice's first part, among those of a range of the grid's axes.
  Expr number_along(const std::vector<int64_t>& parts, size_t begin, size_t end) const {
    Expr number;
    for (size_t i = begin; i < end; ++i) {
      const bool is_last = i + 1 == parts.size();
      const Expr slice =
          block_symbol(origin_slot(static_cast<int>(i)), {0, (is_last ? last_count(parts) : parts[i]) - 1});
      number = number * parts[i] + slice * (is_last ? slicing_.step : 1);
    }
    return number;
  }

  VaryingSlices::Box box_of(const Member& member, const std::vector<int64_t>& grid) const {
    const std::vector<int64_t> cut = *member.cut_into(slicing_.parts);
    const size_t count = member.compute->axes.size();
    VaryingSlices::Box box{std::vector<Expr>(count), member.compute->axes, std::vector<uint64_t>(count)};
    for (size_t i = 0, end = 0; i < cut.size(); ++i) {
      const int axis = member.row_axes[i];
      const size_t begin = end;
      for (int64_t left = cut[i]; left > 1; left /= grid[end++]) box.grid_axes[axis] |= uint64_t{1} << end;
      box.axes[axis].extent /= cut[i];
      box.origins[axis] = number_along(grid, begin, end) * box.axes[axis].extent;
      if (i + 1 == cut.size()) box.axes[axis].extent *= slicing_.size;
    }
    return box;
  }

  void add_slice(const Member& member, VaryingSlices::Box box, const Expr& first_row, SlicedChain& chain) const {
    const Compute& whole = *member.compute;
    auto& [axes, sizes, grid_axes] = box;
    Compute& part = chain.computes.emplace_back(Compute{.sources = whole.sources});
    for (size_t axis = 0; axis < sizes.size(); ++axis) axes[axis] += part.add_axis(sizes[axis]);
    copy_with_private_tensors(whole, part, axes, first_row);

    std::array<uint64_t, 2>& factor_axes = chain.factor_axes.emplace_back();
    const std::vector<ir::ScalarId> factors = whole.factors();
    for (size_t i = 0; i < factors.size(); ++i) {
      for (int axis = 0; axis < whole.axis_count(); ++axis)
        factor_axes[i] |= index::contains(whole.body[factors[i]].axes, axis) ? grid_axes[axis] : 0;
    }
  }

  void copy_with_private_tensors(const Compute& whole, Compute& part, const std::vector<Expr>& axes,
                                 const Expr& number) const {
    part = with_loads(whole, part, axes,
                      [&](const ir::Scalar& load, ir::Body& body, ir::BodyCopier& copy) -> std::optional<ir::ScalarId> {
                        if (!private_.contains(load.source)) return std::nullopt;
                        const Expr offset = copy(load.indices)[0] - number * row_of(load.source);
                        return body.load(private_.at(load.source), load.type, {offset}, copy(load.guard),
                                         copy(load.shifts()));
                      });
    for (ir::Store& store : part.stores) {
      if (!private_.contains(store.tensor)) continue;
      store.indices[0] = store.indices[0] - number * row_of(store.tensor);
      store.tensor = private_.at(store.tensor);
    }
  }

  ir::Graph& graph_;
  const RowChain& rows_;
  Slicing slicing_;
  std::optional<VaryingSlices> varying_;
  std::map<TensorId, TensorId> private_;
};

}  // namespace

SlicedChain cut_chain(ir::Graph& graph, const RowChain& rows, Slicing slicing) {
  return Cutter(graph, rows, slicing).run();
}

}  // namespace steppe::schedule
