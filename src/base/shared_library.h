// A library that is opened at run time, and stays loaded.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace steppe {

class SharedLibrary {
 public:
  // The first of these names or paths that loads.
  static std::optional<SharedLibrary> open(std::span<const std::string> names);

  // Throws InputError if the library lacks it.
  template <typename Function>
  void bind(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  void* find(const char* symbol) const;

  void* handle_;
  std::string name_;
};

}  // namespace steppe
