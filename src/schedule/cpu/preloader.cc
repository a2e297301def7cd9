#include "schedule/cpu/preloader.h"

#include <cmath>

#include "base/arithmetic.h"

namespace steppe::schedule::cpu {
namespace {

using enum ScalarOp;

// A core has about ten misses in flight, and needs some for its own loads.
constexpr double kLinesPerTurn = 8;
constexpr double kMostLinesOfOne = 32;
constexpr int kFractionBits = 30;

}  // namespace

Preloader::Preloader(NestContext& context) : context_(context), builder_(context.builder) {
  const Nest& nest = context.nest;
  if (nest.preloads.empty()) return;
  double lines = 0;
  for (const Preload& preload : nest.preloads) lines += static_cast<double>(preload.row_lines * preload.rows());
  for (int axis : nest.tiling.order) {
    if (!context.indexer.has_loop(axis) || (axis_ != kNoAxis && lines <= kLinesPerTurn * turns_)) continue;
    axis_ = axis;
    turns_ *= static_cast<double>(ceil_div(nest.compute.axes[axis].typical(), nest.tiling.tile[axis]));
  }
  for (; turns_ > 2 && 2 * lines <= kLinesPerTurn * turns_; turns_ /= 2) period_ *= 2;
  trips_ = builder_.variable(builder_.index(0));
}

void Preloader::on_trip(int axis) {
  if (axis != axis_) return;
  const Value trip = builder_.read(trips_);
  builder_.write(trips_, builder_.apply(kAdd, {trip, builder_.index(1)}));
  const auto prefetch_all = [&] {
    for (const Preload& preload : context_.nest.preloads) prefetch(preload, trip);
  };
  if (period_ == 1) return prefetch_all();
  const Value phase = builder_.apply(kAnd, {trip, builder_.index(period_ - 1)});
  builder_.branch(builder_.apply(kEqual, {phase, builder_.index(0)}), prefetch_all);
}

// Rounds down, but for a rare last place, which a prefetch can afford.
Value Preloader::scaled(Value number, double factor) {
  const auto fixed = static_cast<int64_t>(std::ceil(std::ldexp(factor, kFractionBits)));
  const Value product = builder_.apply(kMultiply, {number, context_.indexer.parameter(fixed)});
  return builder_.apply(kShiftRightLogical, {product, builder_.index(kFractionBits)});
}

// Each turn takes a piece: some lines of a row, or some short rows.
void Preloader::prefetch(const Preload& preload, Value trip) {
  Indexer& indexer = context_.indexer;
  std::vector<Preload::Dimension> dimensions = preload.dimensions;
  dimensions.insert(dimensions.begin(), {preload.row_lines, kLineBytes / size_of(preload.type)});
  auto wanted = static_cast<int64_t>(
      std::min(kMostLinesOfOne, std::ceil(static_cast<double>(preload.row_lines * preload.rows()) / turns_)));
  std::vector<int64_t> piece{0};
  double pieces = 1;
  for (auto& [count, stride] : dimensions) {
    const int64_t taken = ceil_div(count, std::max<int64_t>(1, count / wanted));
    for (size_t i = 0, before = piece.size(); i < before * (taken - 1); ++i) piece.push_back(piece[i] + stride);
    wanted = ceil_div(wanted, taken);
    count = ceil_div(count, taken);
    stride *= taken;
    pieces *= static_cast<double>(count);
  }
  std::erase_if(dimensions, [](const Preload::Dimension& dimension) { return dimension.count == 1; });

  Value offset = indexer.scalar(preload.start);
  Value number = scaled(trip, pieces / (turns_ * static_cast<double>(period_)));
  int64_t covered = 0;  // by the dimension before, which counts on past its end
  for (const auto& [count, stride] : dimensions) {
    offset = builder_.apply(kAdd, {offset, builder_.apply(kMultiply, {number, indexer.parameter(stride - covered)})});
    number = scaled(number, 1 / static_cast<double>(count));
    covered = count * stride;
  }
  const int buffer = context_.buffer_of(preload.tensor, preload.type);
  for (int64_t displacement : piece) builder_.prefetch({buffer, offset, displacement});
}

}  // namespace steppe::schedule::cpu
