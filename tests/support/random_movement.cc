#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "support/program_draft.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

bool fits(const Shape& shape) { return std::ssize(shape) <= kHighestRank && volume(shape) <= kMostElements; }

Value transpose(ProgramDraft& draft, const Value& x) {
  const std::vector<int64_t> order = draft.dice().permutation(x.rank());
  return draft.text().op("transpose", {x}, {x.element(), gather(x.shape(), order)},
                         array_attribute("permutation", order));
}

Value reverse(ProgramDraft& draft, const Value& x) {
  std::vector<int64_t> dimensions = draft.dice().permutation(x.rank());
  dimensions.resize(draft.dice().between(std::min<int64_t>(1, x.rank()), x.rank()));
  return draft.text().op("reverse", {x}, x.type, array_attribute("dimensions", dimensions));
}

// Merges neighbours and splits them anew, so the new boundaries need not line up with the old.
Value reshape(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Shape shape = x.shape().empty() ? Shape{1} : x.shape();
  for (int64_t steps = dice.between(1, 3); steps > 0; --steps) {
    const int64_t d = dice.between(0, std::ssize(shape) - 1);
    if (d > 0 && dice.percent(60)) {
      shape[d - 1] *= shape[d];
      shape.erase(shape.begin() + d);
    } else if (std::ssize(shape) < kHighestRank) {
      const int64_t outer = random_divisor(dice, shape[d]);
      shape[d] /= outer;
      shape.insert(shape.begin() + d, outer);
    }
  }
  if (dice.percent(20)) std::erase(shape, 1);
  return draft.text().op("reshape", {x}, {x.element(), shape});
}

Value slice(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Shape starts;
  Shape limits;
  Shape strides;
  Shape shape;
  for (int64_t size : x.shape()) {
    const int64_t start = starts.emplace_back(dice.percent(50) ? 0 : dice.between(0, size / 2));
    const int64_t shortest = dice.percent(3) ? start : std::min(size, start + 1);
    const int64_t limit = limits.emplace_back(dice.percent(60) ? size : dice.between(shortest, size));
    shape.push_back(ceil_div(limit - start, strides.emplace_back(dice.pick({1, 1, 1, 1, 1, 2, 2, 3, 5}))));
  }
  return draft.text().op("slice", {x}, {x.element(), shape},
                         fmt::format("{}, {}, {}", array_attribute("start_indices", starts),
                                     array_attribute("limit_indices", limits), array_attribute("strides", strides)));
}

Value pad(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  const auto edge = [&] { return dice.percent(45) ? 0 : dice.between(-3, 5); };
  while (true) {
    Shape low;
    Shape high;
    Shape interior;
    Shape shape;
    for (int64_t size : x.shape()) {
      low.push_back(edge());
      high.push_back(edge());
      interior.push_back(dice.percent(75) ? 0 : dice.between(1, 3));
      shape.push_back(low.back() + size + (std::max<int64_t>(0, size - 1) * interior.back()) + high.back());
    }
    if (!fits(shape) || std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) continue;
    if (volume(shape) == 0 && dice.percent(90)) continue;
    return draft.text().op(
        "pad", {x, draft.operand({x.element(), {}})}, {x.element(), shape},
        fmt::format("{}, {}, {}", array_attribute("edge_padding_low", low), array_attribute("edge_padding_high", high),
                    array_attribute("interior_padding", interior)));
  }
}

Value broadcast(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  while (true) {
    Shape shape(x.rank() + dice.pick({0, 1, 1, 1, 2}));
    for (int64_t& size : shape) size = random_extent(dice);
    std::vector<int64_t> dimensions = dice.permutation(std::ssize(shape));
    dimensions.resize(x.rank());
    if (dice.percent(80)) std::ranges::sort(dimensions);
    for (int64_t d = 0; d < x.rank(); ++d) {
      if (x.shape()[d] != 1 || dice.percent(30)) shape[dimensions[d]] = x.shape()[d];
    }
    if (!fits(shape) || (shape == x.shape() && dice.percent(90))) continue;
    return draft.text().op("broadcast_in_dim", {x}, {x.element(), shape},
                           array_attribute("broadcast_dimensions", dimensions));
  }
}

Value concatenate(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  const int64_t dimension = dice.between(0, x.rank() - 1);
  Values operands = {x};
  TensorType type = x.type;
  for (int64_t more = dice.between(1, 4); more > 0; --more) {
    TensorType part = x.type;
    if (dice.percent(60)) part.shape[dimension] = dice.percent(8) ? 0 : random_extent(dice);
    Shape longer = type.shape;
    longer[dimension] += part.shape[dimension];
    if (!fits(longer)) continue;
    type.shape = longer;
    const Value operand = draft.operand(part);
    operands.insert(operands.begin() + dice.between(0, std::ssize(operands)), operand);
  }
  return draft.text().op("concatenate", operands, type, fmt::format("dimension = {} : i64", dimension));
}

}  // namespace

Value add_movement(ProgramDraft& draft, const Value& x) {
  if (x.rank() == 0) return draft.dice().pick({broadcast, broadcast, broadcast, reshape})(draft, x);
  return draft.dice().pick({transpose, reverse, reshape, reshape, slice, pad, broadcast, concatenate})(draft, x);
}

}  // namespace steppe::test
