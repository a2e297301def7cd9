// How the points of a flat compute divide the tensors that it touches among them.
#pragma once

#include "schedule/analysis/access.h"

namespace steppe::schedule {

// Its axes are all that it varies with, through data too.
struct Touch : Access {
  double reached_bytes = 0;
  // Output axes that number the tensor's rows, outermost first: each step keeps to its own consecutive part.
  std::vector<int> row_axes;
  bool is_store = false;
};

struct RowWork {
  std::vector<Touch> touches;  // the stores come first
  double instructions = 0;     // if each took one lane
  bool is_product = false;
};

RowWork row_work_of(const ir::Graph& graph, const ir::Compute& flat);

// Into how many parts each of the first axes is cut, if this many slices are boxes that follow one another.
std::optional<std::vector<int64_t>> cut_rows(const ir::Compute& flat, std::span<const int> row_axes, int64_t slices);

}  // namespace steppe::schedule
