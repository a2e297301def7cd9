#include "ir/type.h"

#include <algorithm>

namespace steppe::ir {

using index::Expr;

Type Type::of(ElementType element, std::span<const Expr> sizes) {
  Type type(element, {});
  for (const Expr& size : sizes) type.shape.push_back(size.range().high);
  if (!std::ranges::all_of(sizes, &Expr::is_constant)) type.varying_.assign(sizes.begin(), sizes.end());
  return type;
}

std::vector<Expr> Type::sizes() const { return varies() ? varying_ : std::vector<Expr>(shape.begin(), shape.end()); }

Expr Type::offset_of(std::span<const Expr> indices) const {
  return varies() ? index::flatten(indices, varying_) : index::flatten(indices, shape);
}

Type Type::with(ElementType other) const {
  Type type = *this;
  type.element = other;
  return type;
}

Type Type::with_size(size_t dimension, const Expr& size) const {
  std::vector<Expr> all = sizes();
  all[dimension] = size;
  return of(element, all);
}

TensorType Type::at(std::span<const int64_t> values) const {
  TensorType type{element, shape};
  for (size_t i = 0; i < varying_.size(); ++i) type.shape[i] = index::value_at(varying_[i], values);
  return type;
}

TensorType Type::typical() const {
  TensorType type{element, shape};
  std::ranges::transform(varying_, type.shape.begin(), index::typical);
  return type;
}

std::string to_string(const Type& type) {
  std::string sizes;
  for (const Expr& size : type.sizes()) sizes += (sizes.empty() ? "" : ", ") + to_string(size);
  return std::string(name_of(type.element)) + "[" + sizes + "]";
}

}  // namespace steppe::ir
