#include "schedule/cpu/nest_shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace steppe::schedule::cpu {
namespace {

// Fetching a smaller tensor is no part of a kernel's time that a plan could change.
constexpr double kLeastColdBytes = 32 << 10;

using ir::Scalar;
using ir::ScalarId;

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kFarthestStride = int64_t{1} << 56U;

// A polynomial has about twice the terms in float64.
int instructions_of(const Scalar& scalar) {
  return cost_of(scalar) * (ir::is_math(scalar) && scalar.type == ElementType::kFloat64 ? 2 : 1);
}

class ShapeReader {
 public:
  ShapeReader(const ir::Graph& graph, const ir::Compute& compute) : graph_(graph), compute_(compute) {
    shape_.extents = shape_.sizes = typical_extents(compute);
    shape_.varying_axes = compute.varying_axes();
    shape_.reduction_axes = compute.reduction_axes();
    shape_.reductions = static_cast<int>(compute.reductions.size());
    for (const auto& [combiner, term, initial] : compute.reductions) {
      const bool is_extreme = combiner == ScalarOp::kMinimum || combiner == ScalarOp::kMaximum;
      shape_.takes_float_extremes |= is_extreme && is_float(compute.body[term].type);
    }
    shape_.adds_trees = adds_terms_as_trees(compute);
    shape_.is_ordered = compute.is_ordered();
    shape_.is_scan = compute.is_scan();
    shape_.sequential_axes = compute.sequential_axes();
  }

  NestShape read(std::span<const ScalarId> operands) && {
    for (const Expr& margin : compute_.domain.margins()) add_border(margin, true).is_strict = true;
    for (const Expr& margin : compute_.unpadded.margins()) add_border(margin, true);
    for (Border& border : shape_.borders) border.bounds_terms = true;
    shape_.multiplies = !operands.empty();
    if (shape_.multiplies) shape_.multiply_add = kernel::multiply_add_of(compute_.body[operands[0]].type);
    for (int i = 0; i < std::ssize(operands); ++i) add_scalars({operands[i]}, true, i);
    if (operands.empty()) add_scalars(compute_.term_roots(), true, -1);
    const int widest_in_terms = shape_.widest_bytes;
    add_scalars(compute_.store_roots(), shape_.is_scan, -1);
    for (const ir::Store& store : compute_.stores) {
      add_access(
          {access_of(graph_, compute_, store.tensor, compute_.body[store.value].type, store.indices[0], store.guard),
           NestAccess::Role::kStore},
          store.indices[0], store.guard, dynamic_axes(compute_, store));
    }
    if (compute_.reductions.empty()) narrow_lanes();
    if (!shape_.multiplies) find_longest_chain();
    // What follows a product is too little of its work to narrow its vectors.
    if (shape_.multiplies && compute_.is_contraction()) shape_.widest_bytes = widest_in_terms;
    return std::move(shape_);
  }

 private:
  // A few 64-bit values, such as indices, take two registers each rather than halve the lanes of all the others.
  void narrow_lanes() {
    constexpr int kSingleBytes = 4;
    int wide = 0;
    int all = 0;
    for (const Scalar& scalar : compute_.body.scalars()) {
      const int cost = scalar.axes == 0 ? 0 : std::max(1, cost_of(scalar));
      all += cost;
      wide += size_of(scalar.type) > kSingleBytes ? cost : 0;
    }
    if (3 * wide < all) shape_.widest_bytes = kSingleBytes;
  }

  void find_longest_chain() {
    std::vector<double> chains(compute_.body.size());
    for (ScalarId id :
         compute_.body.needed_by(shape_.reductions > 0 ? compute_.term_roots() : compute_.store_roots())) {
      const Scalar& scalar = compute_.body[id];
      if (scalar.axes == 0) continue;
      for (ScalarId operand : scalar.operands) chains[id] = std::max(chains[id], chains[operand]);
      shape_.longest_chain = std::max(shape_.longest_chain, chains[id] += instructions_of(scalar));
    }
  }

  void add_scalars(const std::vector<ScalarId>& roots, bool is_in_term, int operand) {
    for (ScalarId id : compute_.body.needed_by(roots)) {
      const Scalar& scalar = compute_.body[id];
      if (scalar.axes == 0) continue;
      shape_.widest_bytes = std::max(shape_.widest_bytes, size_of(scalar.type));
      if (scalar.kind == Scalar::Kind::kLoad) {
        NestAccess access{access_of(graph_, compute_, scalar.source, scalar.type, scalar.indices[0], scalar.guard),
                          is_in_term ? NestAccess::Role::kTerm : NestAccess::Role::kEpilogue};
        access.operand = operand;
        if (may_have_window(compute_, scalar)) access.shifts = shift_terms(graph_, compute_, scalar);
        add_access(std::move(access), scalar.indices[0], scalar.guard, dynamic_axes(compute_, scalar));
        continue;
      }
      for (const Expr& margin : scalar.guard.margins()) add_border(margin, is_in_term);
      const int cost = instructions_of(scalar) + (scalar.indices.empty() ? 0 : 2);
      const auto known = std::ranges::find_if(shape_.work, [&](const Work& work) {
        return work.axes == scalar.axes && work.is_in_term == is_in_term && work.operand == operand;
      });
      if (known != shape_.work.end()) {
        known->cost += cost;
      } else if (cost > 0) {
        shape_.work.push_back({scalar.axes, static_cast<double>(cost), is_in_term, operand});
      }
    }
  }

  void add_access(NestAccess access, const Expr& place, const ir::Condition& guard, AxisSet dynamic) {
    access.is_cold = access.tensor_bytes > kLeastColdBytes &&
                     (graph_.tensors[access.tensor].is_fixed || graph_.tensors[access.tensor].is_cold);
    access.divided |= dynamic;
    if (!access.shifts.empty()) access.fixed_strides = access.strides;
    for (const ShiftTerm& term : access.shifts) add_drift(access, term);
    // Other data may move an access anywhere, so each step is taken to land on lines of its own.
    const index::Range reach = as_priced(compute_, place).range();
    int64_t stride = reach.high - reach.low + 1 + (kLineBytes / access.bytes);
    for (int axis = compute_.axis_count() - 1; axis >= 0; --axis) {
      if (!contains(dynamic, axis) || access.strides[axis] != 0) continue;
      access.strides[axis] = stride;
      stride = std::min(kFarthestStride / shape_.sizes[axis], stride) * shape_.sizes[axis];
    }
    access.finish();
    shape_.widest_bytes = std::max(shape_.widest_bytes, access.bytes);
    for (const Expr& margin : guard.margins()) add_border(margin, access.role == NestAccess::Role::kTerm);
    shape_.accesses.push_back(std::move(access));
  }

  // A term of a small range is taken to sweep it along its longest axis, and to stay nearby along the others.
  void add_drift(NestAccess& access, const ShiftTerm& term) const {
    constexpr double kLargestSweptBytes = 4 << 20;
    int64_t longest = 1;
    for (int axis = 0; axis < compute_.axis_count(); ++axis)
      longest = std::max(longest, contains(term.axes, axis) ? shape_.sizes[axis] : 1);
    if (term.span * access.bytes > kLargestSweptBytes) return;
    const auto step = static_cast<int64_t>(std::ceil(term.span / static_cast<double>(longest)));
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      if (contains(term.axes, axis) && access.strides[axis] == 0) access.strides[axis] = step;
    }
  }

  Border& add_border(const Expr& given, bool is_in_term) {
    const Expr margin = as_priced(compute_, is_in_term ? given : usual_side(given));
    const auto known = std::ranges::find(margins_, margin);
    if (known != margins_.end()) return shape_.borders[known - margins_.begin()];
    margins_.push_back(margin);
    const auto [low, high] = margin.range();
    Border border{.middle = (static_cast<double>(low) + static_cast<double>(high)) / 2,
                  .spread = static_cast<double>(high) - static_cast<double>(low),
                  .axes = margin.axes(),
                  .is_divided = margin.nonlinear_axes() != 0,
                  .is_in_term = is_in_term};
    for (int axis = 0; axis < compute_.axis_count(); ++axis) {
      border.coefficients.push_back(margin.coefficient(axis));
      border.spread -=
          std::abs(static_cast<double>(margin.coefficient(axis))) * static_cast<double>(shape_.sizes[axis] - 1);
    }
    return shape_.borders.emplace_back(std::move(border));
  }

  const ir::Graph& graph_;
  const ir::Compute& compute_;
  NestShape shape_;
  std::vector<Expr> margins_;
};

}  // namespace

NestShape shape_of(const ir::Graph& graph, const ir::Compute& compute, std::span<const ScalarId> operands) {
  return ShapeReader(graph, compute).read(operands);
}

bool may_have_window(const ir::Compute& compute, const Scalar& load) {
  return !load.operands.empty() && load.guard.always() && load.indices[0].nonlinear_axes() == 0 &&
         !is_scratch(load.source) && std::ranges::count(compute.stores, load.source, &ir::Store::tensor) == 0;
}

void merge_sizes(NestShape& shape, AxisSet constant_sizes) {
  const std::vector<int> order = shape.accesses.back().by_stride;
  for (size_t i = 1, inner = 0; i < order.size(); ++i) {
    const int low = order[inner];
    const int high = order[i];
    const bool walk_as_one = std::ranges::all_of(shape.accesses, [&](const NestAccess& access) {
      return ((access.divided | access.guarded) & (axis_bit(low) | axis_bit(high))) == 0 &&
             access.strides[high] == access.strides[low] * shape.sizes[low];
    });
    if (!walk_as_one || !contains(constant_sizes, low)) {
      inner = i;
      continue;
    }
    shape.sizes[low] *= std::exchange(shape.sizes[high], 1);
    if (!contains(constant_sizes, high)) constant_sizes &= ~axis_bit(low);
  }
}

int64_t window_span(int64_t a, int64_t xs, int64_t b, int64_t ys) {
  return (((std::abs(a) * (xs - 1)) + (std::abs(b) * (ys - 1))) / std::gcd(a, b)) + 1;
}

double Footprint::bytes() const { return lines * kLineBytes; }

double Footprint::ways_needed(double way_bytes) const {
  const double spacing = std::min(static_cast<double>(run_alignment), way_bytes);
  const double usable = run_alignment == 0 ? 1 : std::min(1.0, std::max<double>(run_bytes, kLineBytes) / spacing);
  return std::max(bytes() / (way_bytes * usable), way_bytes <= kPageBytes && aliased_runs > 1 ? aliased_runs : 0);
}

Footprint footprint(const NestAccess& access, const PerAxis& sizes) { return footprint(access, sizes, nullptr); }

Footprint footprint(const NestAccess& access, const PerAxis& sizes,
                    const std::function<void(int64_t, int64_t)>& add_dimension) {
  Footprint result{.runs = static_cast<double>(access.planes)};
  int64_t run = access.bytes;
  // The outermost runs so far, which a window's other axis may overlap.
  int64_t step = 0;
  int64_t steps = 1;
  const auto close = [&] {
    if (add_dimension && steps > 1) add_dimension(steps, step);
    result.runs *= static_cast<double>(steps);
    if (step % kPageBytes == 0) result.aliased_runs *= static_cast<double>(steps);
  };
  for (int axis : access.by_stride) {
    const int64_t size = sizes[axis];
    const int64_t stride = std::abs(access.strides[axis]) * access.bytes;
    if (size == 1) continue;
    if (step == 0 && stride < run + kLineBytes) {
      run += stride * (size - 1);

      continue;
    }
    result.run_alignment |= stride;
    if (stride < step * steps && window_span(step, steps, stride, size) < steps * size) {
      steps = window_span(step, steps, stride, size);
      step = std::gcd(step, stride);
    } else {
      close();
      step = stride;
      steps = size;
    }
  }
  close();
  result.run_bytes = static_cast<double>(run);
  result.is_aligned = (result.run_alignment | run) % kLineBytes == 0;
  result.run_alignment &= -result.run_alignment;
  result.lines = result.runs * (result.run_bytes + (result.is_aligned ? 0 : kLineBytes - access.bytes)) / kLineBytes;
  return result;
}

}  // namespace steppe::schedule::cpu
