#pragma once

#include <functional>

#include "ir/body.h"

namespace steppe::ir {

// Copies scalars into another body, with new expressions for the axes.
class BodyCopier {
 public:
  // May give a scalar of `to` to stand for one of `from`.
  using Replacer = std::function<std::optional<ScalarId>(ScalarId)>;

  // Loads are made only where `guard` holds.
  BodyCopier(const Body& from, Body& to, std::vector<Expr> axes, Condition guard = {});

  void replace_with(Replacer replacer) { replacer_ = std::move(replacer); }
  void replace(ScalarId original, ScalarId replacement) { copies_[original] = replacement; }

  // Adds scalars of `to` to some axes. Needs: those are in no division, and no tensor is too large for
  // 32-bit indices.
  void shift_axes(Shifts by_axis) { axis_shifts_ = std::move(by_axis); }

  ScalarId operator()(ScalarId id);
  Shifts operator()(Shifts shifts);
  Condition operator()(const Condition& condition) const { return substitute(condition, axes_); }
  std::vector<Expr> operator()(const std::vector<Expr>& indices) const;

 private:
  std::optional<ScalarId> with_axis_shifts(std::optional<ScalarId> sum, const Expr& expr, ElementType type);
  ScalarId copy_load(const Scalar& load);

  const Body& from_;
  Body& to_;
  std::vector<Expr> axes_;
  Condition guard_;
  Replacer replacer_;
  Shifts axis_shifts_;
  std::vector<std::optional<ScalarId>> copies_;
};

}  // namespace steppe::ir
