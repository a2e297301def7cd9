#pragma once

#include <unistd.h>

#include <utility>

namespace steppe {

// Owns an open file or folder, unless the number is negative.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  // Once something else will close it.
  void release() { number_ = -1; }

 private:
  int number_;
};

}  // namespace steppe
