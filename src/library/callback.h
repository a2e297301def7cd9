// Functions of the host's that programs call by number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/routine.h"

namespace steppe::library {

// The program says what the types are, so the function has to check the number and sizes of the buffers.
using HostFunction = std::function<void(std::span<const std::span<const std::byte>> operands,
                                        std::span<const std::span<std::byte>> results)>;

// A program can name it for as long as it lives, and then shares it.
class Callback {
 public:
  static std::shared_ptr<const Callback> create(HostFunction function);
  // Null if none with that number is alive.
  static std::shared_ptr<const Callback> find(std::int64_t id);

  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback();

  std::int64_t id() const { return id_; }
  const HostFunction& function() const { return function_; }

 private:
  explicit Callback(HostFunction function);

  std::int64_t id_;
  HostFunction function_;
};

// The routine's one parameter is the number. Throws InputError if no such callback is alive.
RoutineFunction prepare_callback(const Routine& routine, int threads);

}  // namespace steppe::library
