// Where indices that are data put a window, for gathers and scatters alike.
#pragma once

#include <algorithm>

#include "ops/indexed.h"

namespace steppe::ops {

inline bool has(Integers list, int64_t value) { return std::ranges::count(list, value) != 0; }

struct Clamped {
  ScalarId shift;
  ScalarId is_unchanged;
};

// Brings start + offset into [0, limit], without overflow for any integer type.
Clamped clamp(Body& body, ScalarId start, const Expr& limit, const Expr& offset = 0);

// Where an element of the windows lies along one dimension of the operand.
struct Placement {
  Expr index;
  Expr window = 1;
  std::optional<ScalarId> start;
};

// One for each of the operand's `rank` dimensions. Indices are read only where `exists` holds.
std::vector<Placement> place(const Builder& builder, Compute& compute, const WindowMap& map,
                             const std::vector<Expr>& element, const Type& windows, size_t rank,
                             const Condition& exists = {});

}  // namespace steppe::ops
