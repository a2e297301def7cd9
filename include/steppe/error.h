#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace steppe {

// Everything that Steppe throws, besides std::bad_alloc.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A mistake in a program, an argument or a setting. The message names the place and the cause.
class InputError : public Error {
 public:
  using Error::Error;
};

// A bug in Steppe.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace steppe
#pragma GCC visibility pop
