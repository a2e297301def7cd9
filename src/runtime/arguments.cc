#include "runtime/arguments.h"

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/error.h"
#include "base/text.h"

namespace steppe::runtime {
namespace {

std::string count_and_list(std::span<const TensorType> types) {
  constexpr size_t kMaxListed = 8;
  std::string text = counted(types.size(), "argument");
  for (size_t i = 0; i < types.size() && i < kMaxListed; ++i) text += (i == 0 ? " (" : ", ") + to_string(types[i]);
  if (types.size() > kMaxListed) text += ", ...";
  return types.empty() ? text : text + ")";
}

struct Axis {
  int64_t size;
  int64_t stride;
};

// Innermost first, starting with the run of adjacent bytes. Axes that continue one another become one.
std::vector<Axis> merged_axes(const ArrayView& view) {
  if (view.byte_strides.empty()) return {{view.type.byte_size(), 1}};
  std::vector<Axis> axes = {{size_of(view.type.element), 1}};
  for (size_t i = view.type.shape.size(); i-- > 0;) {
    const Axis axis = {view.type.shape[i], view.byte_strides[i]};
    if (axis.size == 1) continue;
    if (axis.stride == axes.back().size * axes.back().stride) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// `run` is a constant where the caller knows it, which turns memcpy into one move.
template <typename Size>
std::byte* copy_runs(const std::byte* from, std::byte* to, Axis axis, Size run) {
  for (int64_t i = 0; i < axis.size; ++i, to += run) std::memcpy(to, from + (i * axis.stride), run);
  return to;
}

// Returns the end of what it wrote.
std::byte* copy_axes(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  if (axes.size() > 2) {
    const Axis outer = axes.back();
    for (int64_t i = 0; i < outer.size; ++i) to = copy_axes(from + (i * outer.stride), to, axes.first(axes.size() - 1));
    return to;
  }
  const Axis axis = axes.size() == 2 ? axes[1] : Axis{1, 0};
  switch (axes[0].size) {
    case 1: return copy_runs(from, to, axis, std::integral_constant<size_t, 1>());
    case 2: return copy_runs(from, to, axis, std::integral_constant<size_t, 2>());
    case 4: return copy_runs(from, to, axis, std::integral_constant<size_t, 4>());
    case 8: return copy_runs(from, to, axis, std::integral_constant<size_t, 8>());
    default: return copy_runs(from, to, axis, static_cast<size_t>(axes[0].size));
  }
}

}  // namespace

void check_arguments(std::span<const ArrayView> arguments, std::span<const TensorType> expected) {
  if (arguments.size() != expected.size()) {
    throw InputError(fmt::format("the program takes {}, but got {}", count_and_list(expected), arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArrayView& argument = arguments[i];
    if (!is_instance(argument.type, expected[i])) {
      throw InputError(fmt::format("argument {} is {}, but the program expects {}", i, to_string(argument.type),
                                   to_string(expected[i])));
    }
    if (!argument.byte_strides.empty() && argument.byte_strides.size() != argument.type.shape.size()) {
      throw InputError(fmt::format("argument {} has {} strides, but {} needs {} or none", i,
                                   argument.byte_strides.size(), to_string(argument.type), argument.type.shape.size()));
    }
    if (argument.data == nullptr && argument.type.element_count() > 0) {
      throw InputError(
          fmt::format("argument {} has a null pointer for the elements of {}", i, to_string(argument.type)));
    }
  }
}

bool is_dense(const ArrayView& view) {
  if (view.type.element_count() == 0) return true;
  int64_t stride = size_of(view.type.element);
  if ((reinterpret_cast<uintptr_t>(view.data) & static_cast<uintptr_t>(stride - 1)) != 0) return false;
  for (size_t i = view.byte_strides.size(); i-- > 0;) {
    if (view.type.shape[i] != 1 && view.byte_strides[i] != stride) return false;
    stride *= view.type.shape[i];
  }
  return true;
}

Array dense_copy(const ArrayView& view) {
  Array copy(view.type);
  if (view.type.element_count() > 0) {
    copy_axes(static_cast<const std::byte*>(view.data), static_cast<std::byte*>(copy.data()), merged_axes(view));
  }
  return copy;
}

}  // namespace steppe::runtime
