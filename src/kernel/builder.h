#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "kernel/function.h"

namespace steppe::kernel {

// An element of a buffer, at offset + displacement.
struct Address {
  int buffer = 0;
  Value offset = 0;
  int64_t displacement = 0;
};

// No value means that every lane is on.
using Mask = std::optional<Value>;

// Appends instructions, and reuses an equal one that is still visible, loads from unwritten buffers included.
class Builder {
 public:
  int add_buffer(Buffer buffer);
  Type type_of(Value value) const { return function_.code[value].type; }

  Value constant(Type type, uint64_t bits);
  Value constant(ElementType element, std::vector<int64_t> bits_of_lanes);
  Value number(Type type, double value) { return constant(type, bits_of(type.element, value)); }
  Value index(int64_t value) { return constant(kIndexType, static_cast<uint64_t>(value)); }
  // A number that the launch passes in, so that it is no part of the code. Each call takes a new slot.
  Value parameter(int64_t bits, ElementType element = ElementType::kInt64);
  Value block_value(int slot);

  Value apply(ScalarOp op, std::vector<Value> operands);
  Value convert(Value value, ElementType element);
  Value bitcast(Value value, ElementType element);
  Value floor_divide(Value value, int64_t divisor);
  // Leaves a value alone that has these lanes already.
  Value splat(Value scalar, int lanes);
  Value shuffle(Value first, Value second, std::vector<int64_t> lanes);
  Value permute(Value places, std::vector<Value> vectors);
  Value add_dot(Dot dot, Value sums, Value left, Value right);
  Value reduce_lanes(ScalarOp op, Value vector);
  Mask both(Mask first, Mask second);

  Value load(Address address, int lanes, Mask mask = {});
  void store(Address address, Value value, Mask mask = {});
  Value gather(Address address, Value lane_offsets, Mask mask = {});
  void scatter(Address address, Value lane_offsets, Value value, Mask mask = {});
  void prefetch(Address address);

  Value variable(Value first);
  Value read(Value variable);
  void write(Value variable, Value value);

  void loop(Value begin, Value end, int64_t step, const std::function<void(Value counter)>& body, int64_t unrolled = 0);
  void exit_unless(Value condition);
  void branch(Value condition, const std::function<void()>& if_true, const std::function<void()>& if_false = {},
              bool mostly_true = false);

  // Appends any instruction but control flow.
  Value append(Instruction instruction);

  const std::vector<int64_t>& parameters() const { return parameters_; }
  Function finish(int threads = 0, int shared_bytes = 0) {
    function_.threads = threads;
    function_.shared_bytes = shared_bytes;
    return std::move(function_);
  }

 private:
  struct InstructionHash {
    size_t operator()(const Instruction& instruction) const { return hash_of(instruction); }
  };

  Value push(Instruction instruction);
  Value access(Opcode opcode, Type type, Address address, std::vector<Value> operands, Mask mask);
  bool is_reusable(const Instruction& instruction) const;
  void in_scope(const std::function<void()>& body);

  Function function_;
  std::vector<int64_t> parameters_;
  std::unordered_map<Instruction, Value, InstructionHash> visible_;
  std::vector<Value> visible_in_order_;
};

}  // namespace steppe::kernel
