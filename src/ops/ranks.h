// Sorting short rows by counting, which takes no routine and lets any axis fill the lanes.
#pragma once

#include "ops/builder.h"

namespace steppe::ops {

// Up to here the comparisons of all pairs cost less than a routine's work on each row.
inline int64_t longest_counted_row(ElementType type) { return size_of(type) > 4 ? 16 : 32; }

// Each element's place along the dimension in the stable, ascending, lexicographic order of the keys.
TensorId rank_by(const Builder& builder, std::span<const TensorId> keys, int64_t dimension);

// The elements of the first ranks in order, or their positions if there are no `values`.
TensorId take_by_rank(const Builder& builder, const Type& result, TensorId ranks, std::optional<TensorId> values,
                      int64_t dimension);

}  // namespace steppe::ops
