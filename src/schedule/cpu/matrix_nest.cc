#include "schedule/cpu/matrix_nest.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/launch.h"
#include "schedule/cpu/tile_body.h"

namespace steppe::schedule::cpu {
namespace {

using kernel::kMatrixSide;
using kernel::Opcode;

class MatrixNestEmitter {
 public:
  explicit MatrixNestEmitter(const Nest& nest)
      : nest_(nest), compute_(nest.compute), tile_(nest.tiling, nest.dot->depth_axis), context_(nest) {}

  EmittedStage run() && {
    step(Opcode::kShapeMatrices, {tile_.shape.rows, tile_.shape.depth, instruction()});
    loops(0, false, [&] { make_sums(); });
    step(Opcode::kReleaseMatrices, {});
    return {context_.builder.finish(), context_.tensors, context_.builder.parameters(), 0,
            context_.indexer.varying_parameters()};
  }

 private:
  size_t factor_with_rows() const {
    return contains(compute_.body[compute_.factors()[0]].axes, tile_.row_axis) ? 0 : 1;
  }

  // The one whose left operand has the type of that factor.
  int64_t instruction() const {
    const kernel::DotInstruction& row = nest_.dot->row();
    const bool is_left = factor_with_rows() == (nest_.dot->is_mirrored ? 1 : 0);
    const kernel::DotSet dots = is_left ? kernel::dots_of(row.left, row.right) : kernel::dots_of(row.right, row.left);
    return static_cast<int64_t>(kernel::list_of(dots & kernel::kMatrixDots).at(0));
  }

  void step(Opcode opcode, std::vector<int64_t> immediates) {
    context_.builder.append({.opcode = opcode, .immediates = std::move(immediates)});
  }

  void loops(size_t level, bool over_reductions, const std::function<void()>& body) {
    if (level == nest_.tiling.order.size()) return body();
    const int axis = nest_.tiling.order[level];
    Indexer& indexer = context_.indexer;
    if (compute_.axes[axis].is_reduction != over_reductions || !indexer.has_loop(axis))
      return loops(level + 1, over_reductions, body);
    const Value size = indexer.scalar(nest_.sizes[axis]);
    context_.builder.loop(context_.builder.index(0), size, nest_.tiling.tile[axis], [&](Value counter) {
      indexer.set_position(axis, counter);
      loops(level + 1, over_reductions, body);
    });
  }

  // Of the register that is `down` and `right` of the tile's first.
  void access(Opcode opcode, int64_t matrix, ir::TensorId tensor, const Expr& offset, int64_t down, int64_t right) {
    const bool is_right = matrix >= kernel::kFirstRightMatrix;
    const bool is_left = !is_right && matrix >= kernel::kFirstLeftMatrix;
    const int rows = is_right ? nest_.dot->depth_axis : tile_.row_axis;
    const int columns = is_left ? nest_.dot->depth_axis : nest_.tiling.vector_axis;
    STEPPE_INVARIANT(offset.coefficient(columns) == 1 &&
                     (offset.nonlinear_axes() & (axis_bit(rows) | axis_bit(columns))) == 0);
    const int64_t stride = offset.coefficient(rows);
    const Value start = context_.indexer.scalar(offset + (down * tile_.shape.rows * stride));
    context_.builder.append(
        {.opcode = opcode,
         .type = {nest_.dot->row().sum, kMatrixSide},
         .operands = {start, context_.indexer.parameter(stride)},
         .immediates = {context_.buffer_of(tensor, nest_.dot->row().sum), right * kMatrixSide, matrix}});
  }

  void for_sums(const std::function<void(int64_t matrix, int64_t down, int64_t right)>& visit) const {
    for (int64_t down = 0; down < tile_.high; ++down) {
      for (int64_t right = 0; right < tile_.wide; ++right) visit((down * tile_.wide) + right, down, right);
    }
  }

  void access_sums(Opcode opcode) {
    const ir::Store& store = compute_.stores[0];
    for_sums([&](int64_t sums, int64_t down, int64_t right) {
      access(opcode, sums, store.tensor, store.indices[0], down, right);
    });
  }

  void make_sums() {
    kernel::Builder& builder = context_.builder;
    const auto zero = [&] { for_sums([&](int64_t sums, int64_t, int64_t) { step(Opcode::kZeroMatrix, {sums}); }); };
    if (nest_.accumulates) {
      builder.branch(
          builder.apply(ScalarOp::kEqual, {builder.block_value(kFirstStepSlot), builder.index(0)}),
          [&] { access_sums(Opcode::kLoadMatrix); }, zero);
    } else {
      zero();
    }
    loops(0, true, [&] { add_products(); });
    access_sums(Opcode::kStoreMatrix);
  }

  void add_products() {
    const std::vector<ir::ScalarId> factors = compute_.factors();
    const size_t with_rows = factor_with_rows();
    const ir::Scalar& lhs = compute_.body[factors[with_rows]];
    const ir::Scalar& rhs = compute_.body[factors[1 - with_rows]];
    for_sums([&](int64_t sums, int64_t down, int64_t right) {
      const int64_t first = kernel::kFirstLeftMatrix + down;
      const int64_t second = kernel::kFirstRightMatrix + right;
      if (right == 0) access(Opcode::kLoadMatrix, first, lhs.source, lhs.indices[0], down, 0);
      if (down == 0) access(Opcode::kLoadMatrix, second, rhs.source, rhs.indices[0], 0, right);
      step(Opcode::kMultiplyMatrices, {sums, first, second, instruction()});
    });
  }

  const Nest& nest_;
  const ir::Compute& compute_;
  MatrixTile tile_;
  NestContext context_;
};

}  // namespace

MatrixTile::MatrixTile(const Tiling& tiling, int depth_axis) : wide(tiling.copies(tiling.vector_axis)) {
  for (int axis = 0; axis < std::ssize(tiling.tile); ++axis) {
    if (axis != tiling.vector_axis && axis != depth_axis && tiling.tile[axis] > 1) row_axis = axis;
  }
  high = ceil_div(tiling.tile[row_axis], kMatrixSide);
  shape = {tiling.tile[row_axis] / high, tiling.tile[depth_axis]};
}

double matrix_step_cycles(const MatrixTile& tile) {
  // A product takes 16 cycles however small it is, and hides only part of the loads. The other figures are estimates.
  constexpr double kProduct = 16;
  constexpr double kRowLoad = 1.5;
  constexpr double kLoop = 12;
  return kLoop + (kProduct * static_cast<double>(tile.high * tile.wide)) +
         (kRowLoad * static_cast<double>((tile.high * tile.shape.rows) + (tile.wide * tile.shape.depth)));
}

EmittedStage emit_matrix_nest(const Nest& nest) { return MatrixNestEmitter(nest).run(); }

}  // namespace steppe::schedule::cpu
