// When each tensor's contents are needed.
#pragma once

#include <map>

#include "ir/graph.h"

namespace steppe::optimize {

// A set of moments. Node i reads at moment 2i and writes at 2i + 1, but holds what it reads until then unless each
// element is read where the results are stored.
class Moments {
 public:
  void add(int64_t first, int64_t last);
  void add(const Moments& other);
  bool meets(const Moments& other) const;
  size_t size() const { return spans_.size(); }

 private:
  std::map<int64_t, int64_t> spans_;  // apart from one another, from first to last
};

// By tensor. A loop's variable is dead from its last reader in the body on, and a tensor that only one branch reads is
// dead in the others.
std::vector<Moments> find_liveness(const ir::Graph& graph);

}  // namespace steppe::optimize
