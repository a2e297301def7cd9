#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "steppe/types.h"

#pragma GCC visibility push(default)
namespace steppe {

// Borrowed memory, given to a program as an argument.
struct ArrayView {
  const void* data = nullptr;  // the element at index 0
  TensorType type;
  std::vector<std::int64_t> byte_strides;  // empty for dense row-major data; may be zero or negative
};

// Dense row-major data. Copies share it.
class Array {
 public:
  // The elements are left uninitialized.
  explicit Array(TensorType type);

  const TensorType& type() const { return type_; }
  void* data() { return storage_.get(); }
  const void* data() const { return storage_.get(); }
  ArrayView view() const { return {data(), type_, {}}; }

 private:
  TensorType type_;
  std::shared_ptr<void> storage_;
};

}  // namespace steppe
#pragma GCC visibility pop
