#include "import/known_values.h"

#include <algorithm>

#include "base/hash.h"

namespace steppe::import {
namespace {

using stablehlo::Attribute;
using stablehlo::Literal;

// Enough to tell scalars and most tables apart.
constexpr size_t kHashedBytes = 64;

bool is_same(const Attribute& left, const Attribute& right) {
  const auto equals_right = [&]<typename Value>(const Value& value) {
    if constexpr (std::is_same_v<Value, Literal>) {
      return value.bytes == std::get<Literal>(right).bytes || *value.bytes == *std::get<Literal>(right).bytes;
    } else {
      return value == std::get<Value>(right);
    }
  };
  return left.index() == right.index() && std::visit(equals_right, left);
}

uint64_t hash_with(uint64_t hash, const Attribute& attribute) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&attribute)) {
    for (int64_t value : *integers) hash = hash_combine(hash, value);
  } else if (const auto* literal = std::get_if<Literal>(&attribute)) {
    for (std::byte byte : std::span(*literal->bytes).first(std::min(kHashedBytes, literal->bytes->size()))) {
      hash = hash_combine(hash, static_cast<uint64_t>(byte));
    }
  }
  return hash;
}

}  // namespace

bool KnownValues::Key::operator==(const Key& other) const {
  return operands == other.operands && op->name == other.op->name && result == other.result &&
         op->varying_attributes == other.op->varying_attributes &&
         std::ranges::equal(op->attributes, other.op->attributes, [](const auto& left, const auto& right) {
           return left.first == right.first && is_same(left.second, right.second);
         });
}

size_t KnownValues::Hash::operator()(const Key& key) const {
  uint64_t hash = hash_combine(std::hash<std::string>()(key.op->name), static_cast<uint64_t>(key.result.element));
  for (int64_t size : key.result.shape) hash = hash_combine(hash, size);
  for (ir::TensorId operand : key.operands) hash = hash_combine(hash, operand);
  for (const auto& [name, attribute] : key.op->attributes) hash = hash_with(hash, attribute);
  return hash;
}

std::optional<ir::TensorId> KnownValues::find(const Key& key) const {
  const auto found = tensors_.find(key);
  return found == tensors_.end() ? std::nullopt : std::optional(found->second);
}

void KnownValues::add(Key key, ir::TensorId tensor) {
  in_order_.push_back(&tensors_.emplace(std::move(key), tensor).first->first);
}

void KnownValues::forget_after(size_t size) {
  for (; in_order_.size() > size; in_order_.pop_back()) tensors_.erase(tensors_.find(*in_order_.back()));
}

}  // namespace steppe::import
