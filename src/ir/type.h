#pragma once

#include "index/sizes.h"

namespace steppe::ir {

// A tensor type whose sizes may vary from call to call. Its elements lie as a row-major tensor of the call's sizes.
// Until `bind_sizes`, `shape` has the largest sizes, and afterwards the typical ones.
struct Type : TensorType {
  Type() = default;
  Type(TensorType fixed) : TensorType(std::move(fixed)) {}  // NOLINT(google-explicit-constructor)
  Type(ElementType type, std::vector<int64_t> extents) : TensorType{type, std::move(extents)} {}
  static Type of(ElementType element, std::span<const index::Expr> sizes);

  bool varies() const { return !varying_.empty(); }
  index::Expr size(size_t dimension) const { return varies() ? varying_[dimension] : shape[dimension]; }
  std::vector<index::Expr> sizes() const;
  index::Expr count() const { return varies() ? index::product(varying_) : element_count(); }
  index::Expr offset_of(std::span<const index::Expr> indices) const;

  Type with(ElementType other) const;
  Type with_size(size_t dimension, const index::Expr& size) const;
  TensorType at(std::span<const int64_t> values) const;
  TensorType typical() const;

  bool operator==(const Type&) const = default;

 private:
  std::vector<index::Expr> varying_;  // one for each dimension, unless all are numbers
};

// Such as "float32[n0, 3]".
std::string to_string(const Type& type);

}  // namespace steppe::ir
