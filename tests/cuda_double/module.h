// Runs CUDA C, or OpenCL C in its terms, on this processor: the host's compiler builds it, and a block's threads take
// turns between barriers.
#pragma once

#include <string>
#include <vector>

#include "cuda_double/traffic.h"

namespace steppe::test {

class Module {
 public:
  // Throws std::runtime_error if it does not compile.
  explicit Module(const std::string& given, bool is_counted = false);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const std::string& entry() const { return entry_; }
  unsigned most_threads() const { return most_threads_; }
  bool is_opencl() const { return is_opencl_; }
  int parameter_count() const;

  // Not from two threads at once.
  void run(unsigned blocks, unsigned threads, unsigned shared_bytes, const unsigned long long* parameters) const;
  // Needs: it is counted.
  Traffic count(const std::vector<unsigned>& blocks, const unsigned long long* parameters) const;

  unsigned most_shared_bytes = 48 << 10;

 private:
  void run_block(unsigned block, unsigned threads, unsigned shared_bytes, const unsigned long long* parameters) const;

  bool is_opencl_;
  std::string entry_;
  unsigned most_threads_;
  void* library_;
};

}  // namespace steppe::test
