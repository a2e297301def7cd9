#include "schedule/gpu/product.h"

#include <algorithm>

namespace steppe::schedule::gpu {
namespace {

ir::ScalarId before_widening(const ir::Body& body, ir::ScalarId id) {
  const ir::Scalar& scalar = body[id];
  return scalar.is(ScalarOp::kConvert) && size_of(body[scalar.operands[0]].type) < 4 ? scalar.operands[0] : id;
}

void choose_dot(Product& product, const ir::Compute& flat, kernel::DotSet dots) {
  if (!flat.allows_tf32) dots &= ~bit_of(kernel::Dot::kMmaTf32);
  for (const auto& factors :
       {std::array{before_widening(flat.body, product.factors[0]), before_widening(flat.body, product.factors[1])},
        product.factors}) {
    for (kernel::Dot dot :
         kernel::list_of(dots & kernel::dots_of(flat.body[factors[0]].type, flat.body[factors[1]].type))) {
      if (row_of(dot).sum != product.sum_type) continue;
      product.dot = dot;
      product.narrow_factors = factors;
      return;
    }
  }
}

}  // namespace

std::optional<Product> product_of(const ir::Compute& flat, int column_axis, kernel::DotSet dots) {
  const bool stores_plainly = std::ranges::all_of(flat.stores, &ir::Store::is_plain) && flat.sequential_axes() == 0;
  if (!flat.is_contraction() || !stores_plainly) return std::nullopt;
  const std::vector<ir::ScalarId> factors = flat.factors();
  Product product{.factors = {factors[0], factors[1]}, .sum_type = flat.body[factors[0]].type};
  if (size_of(product.sum_type) < 4) return std::nullopt;
  if (column_axis != kNoAxis && !contains(flat.body[factors[1]].axes, column_axis))
    std::swap(product.factors[0], product.factors[1]);

  const AxisSet outputs = flat.output_axes();
  std::array<AxisSet, 2> axes{flat.body[product.factors[0]].axes & outputs,
                              flat.body[product.factors[1]].axes & outputs};
  axes[1] |= outputs & ~axes[0];
  product.batch_axes = axes[0] & axes[1];
  // No factor alone could be made zero for a margin that has axes of both.
  for (const Expr& margin : flat.domain.margins()) {
    const AxisSet own = margin.axes() & outputs & ~product.batch_axes;
    if ((margin.axes() & ~outputs) != 0 && (own & axes[0]) != 0 && (own & axes[1]) != 0) product.batch_axes |= own;
  }
  for (int side : {0, 1}) product.side_axes[side] = axes[side] & ~product.batch_axes;

  for (const Expr& margin : flat.domain.margins()) {
    if ((margin.axes() & ~outputs) == 0) {
      product.has_terms.require(margin);
      continue;
    }
    for (int side : {0, 1}) {
      const bool is_beyond = (margin.axes() & product.side_axes[1 - side]) != 0;
      if (!is_beyond) product.domains[side].require(margin);
      product.needs_repair = product.needs_repair || (is_beyond && is_float(product.sum_type));
    }
  }
  choose_dot(product, flat, dots);
  return product;
}

}  // namespace steppe::schedule::gpu
