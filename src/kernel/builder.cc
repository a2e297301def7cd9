#include "kernel/builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace steppe::kernel {

int Builder::add_buffer(Buffer buffer) {
  function_.buffers.push_back(buffer);
  return static_cast<int>(function_.buffers.size()) - 1;
}

Value Builder::push(Instruction instruction) {
  function_.code.push_back(std::move(instruction));
  return static_cast<Value>(function_.code.size()) - 1;
}

bool Builder::is_reusable(const Instruction& instruction) const {
  if (instruction.opcode == Opcode::kLoad || instruction.opcode == Opcode::kGather) {
    return !function_.buffers[instruction.immediates[0]].written;
  }
  return instruction.opcode <= Opcode::kReduceLanes;
}

Value Builder::append(Instruction instruction) {
  if (!is_reusable(instruction)) return push(std::move(instruction));
  const auto [entry, is_new] = visible_.try_emplace(instruction, static_cast<Value>(function_.code.size()));
  if (is_new) visible_in_order_.push_back(push(std::move(instruction)));
  return entry->second;
}

void Builder::in_scope(const std::function<void()>& body) {
  const size_t outside = visible_in_order_.size();
  body();
  for (; visible_in_order_.size() > outside; visible_in_order_.pop_back()) {
    visible_.erase(function_.code[visible_in_order_.back()]);
  }
}

Value Builder::constant(Type type, uint64_t bits) {
  return append({.opcode = Opcode::kConstant, .type = type, .immediates = {static_cast<int64_t>(bits)}});
}

Value Builder::constant(ElementType element, std::vector<int64_t> bits_of_lanes) {
  const Type type{element, static_cast<int>(bits_of_lanes.size())};
  if (std::ranges::count(bits_of_lanes, bits_of_lanes[0]) == type.lanes) bits_of_lanes.resize(1);
  return append({.opcode = Opcode::kConstant, .type = type, .immediates = std::move(bits_of_lanes)});
}

Value Builder::parameter(int64_t bits, ElementType element) {
  const auto slot = static_cast<int64_t>(parameters_.size());
  parameters_.push_back(bits);
  return push({.opcode = Opcode::kParameter, .type = {element, 1}, .immediates = {slot}});
}

Value Builder::block_value(int slot) {
  return append({.opcode = Opcode::kBlockValue, .type = kIndexType, .immediates = {slot}});
}

Value Builder::apply(ScalarOp op, std::vector<Value> operands) {
  Type type = type_of(operands.back());
  // The least or greatest of many floats takes fewer instructions than they do in pairs.
  const bool takes_more = (op == ScalarOp::kMinimum || op == ScalarOp::kMaximum) && is_float(type.element);
  STEPPE_INVARIANT(std::cmp_equal(operands.size(), operand_count(op)) || (takes_more && operands.size() > 2));
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_predicate = op == ScalarOp::kSelect && i == 0;
    STEPPE_INVARIANT(type_of(operands[i]) == (is_predicate ? Type{ElementType::kBool, type.lanes} : type));
  }
  if (is_comparison(op)) type.element = ElementType::kBool;
  return append({.opcode = Opcode::kArithmetic, .op = op, .type = type, .operands = std::move(operands)});
}

Value Builder::convert(Value value, ElementType element) {
  const Type from = type_of(value);
  if (from.element == element) return value;
  return append(
      {.opcode = Opcode::kArithmetic, .op = ScalarOp::kConvert, .type = {element, from.lanes}, .operands = {value}});
}

Value Builder::bitcast(Value value, ElementType element) {
  const Type from = type_of(value);
  if (from.element == element) return value;
  return append(
      {.opcode = Opcode::kArithmetic, .op = ScalarOp::kBitcast, .type = {element, from.lanes}, .operands = {value}});
}

Value Builder::floor_divide(Value value, int64_t divisor) {
  return append({.opcode = Opcode::kFloorDivide, .type = type_of(value), .operands = {value}, .immediates = {divisor}});
}

Value Builder::splat(Value scalar, int lanes) {
  const Type type = type_of(scalar);
  if (type.lanes == lanes) return scalar;
  STEPPE_INVARIANT(type.lanes == 1);
  const Instruction& source = function_.code[scalar];
  if (source.opcode == Opcode::kConstant) return constant({type.element, lanes}, source.immediates[0]);
  return append({.opcode = Opcode::kSplat, .type = {type.element, lanes}, .operands = {scalar}});
}

Value Builder::shuffle(Value first, Value second, std::vector<int64_t> lanes) {
  STEPPE_INVARIANT(type_of(first) == type_of(second));
  const Type type{type_of(first).element, static_cast<int>(lanes.size())};
  return append(
      {.opcode = Opcode::kShuffle, .type = type, .operands = {first, second}, .immediates = std::move(lanes)});
}

Value Builder::permute(Value places, std::vector<Value> vectors) {
  const Type type = type_of(vectors.at(0));
  STEPPE_INVARIANT(vectors.size() <= 2 && type_of(vectors.back()) == type);
  STEPPE_INVARIANT(type_of(places) == Type({ElementType::kInt32, type.lanes}));
  vectors.insert(vectors.begin(), places);
  return append({.opcode = Opcode::kPermute, .type = type, .operands = std::move(vectors)});
}

Value Builder::add_dot(Dot dot, Value sums, Value left, Value right) {
  const DotInstruction& row = row_of(dot);
  const Type type = type_of(sums);
  const auto holds = [&](Value factor, ElementType element) {
    return type_of(factor) == Type{element, row.terms * type.lanes} ||
           type_of(factor) == Type{ElementType::kUInt32, type.lanes};
  };
  STEPPE_INVARIANT(type.element == row.sum && holds(left, row.left) && holds(right, row.right));
  return append({.opcode = Opcode::kAddDot,
                 .type = type,
                 .operands = {sums, left, right},
                 .immediates = {static_cast<int64_t>(dot)}});
}

Value Builder::reduce_lanes(ScalarOp op, Value vector) {
  const Type type = type_of(vector);
  if (type.lanes == 1) return vector;
  return append({.opcode = Opcode::kReduceLanes, .op = op, .type = {type.element, 1}, .operands = {vector}});
}

Mask Builder::both(Mask first, Mask second) {
  if (!first || !second) return first ? first : second;
  const int lanes = std::max(type_of(*first).lanes, type_of(*second).lanes);
  return apply(ScalarOp::kAnd, {splat(*first, lanes), splat(*second, lanes)});
}

Value Builder::access(Opcode opcode, Type type, Address address, std::vector<Value> operands, Mask mask) {
  STEPPE_INVARIANT(type.element == function_.buffers[address.buffer].element);
  operands.insert(operands.begin(), address.offset);
  if (mask) operands.push_back(splat(*mask, type.lanes));
  return append({.opcode = opcode,
                 .type = type,
                 .operands = std::move(operands),
                 .immediates = {address.buffer, address.displacement}});
}

Value Builder::load(Address address, int lanes, Mask mask) {
  return access(Opcode::kLoad, {function_.buffers[address.buffer].element, lanes}, address, {}, mask);
}

void Builder::store(Address address, Value value, Mask mask) {
  access(Opcode::kStore, type_of(value), address, {value}, mask);
}

Value Builder::gather(Address address, Value lane_offsets, Mask mask) {
  const Type type{function_.buffers[address.buffer].element, type_of(lane_offsets).lanes};
  return access(Opcode::kGather, type, address, {lane_offsets}, mask);
}

void Builder::scatter(Address address, Value lane_offsets, Value value, Mask mask) {
  access(Opcode::kScatter, type_of(value), address, {lane_offsets, value}, mask);
}

void Builder::prefetch(Address address) {
  access(Opcode::kPrefetch, {function_.buffers[address.buffer].element, 1}, address, {}, {});
}

Value Builder::variable(Value first) {
  return push({.opcode = Opcode::kVariable, .type = type_of(first), .operands = {first}});
}

Value Builder::read(Value variable) {
  return push({.opcode = Opcode::kRead, .type = type_of(variable), .operands = {variable}});
}

void Builder::write(Value variable, Value value) {
  STEPPE_INVARIANT(type_of(variable) == type_of(value));
  push({.opcode = Opcode::kWrite, .type = type_of(value), .operands = {variable, value}});
}

void Builder::loop(Value begin, Value end, int64_t step, const std::function<void(Value)>& body, int64_t unrolled) {
  Instruction loop{.opcode = Opcode::kLoop, .type = type_of(begin), .operands = {begin, end}, .immediates = {step}};
  if (unrolled > 0) loop.immediates.push_back(unrolled);
  const Value counter = push(std::move(loop));
  in_scope([&] { body(counter); });
  push({.opcode = Opcode::kEnd});
}

void Builder::exit_unless(Value condition) { push({.opcode = Opcode::kExitUnless, .operands = {condition}}); }

void Builder::branch(Value condition, const std::function<void()>& if_true, const std::function<void()>& if_false,
                     bool mostly_true) {
  push({.opcode = Opcode::kIf, .operands = {condition}, .immediates = {mostly_true ? 1 : 0}});
  in_scope(if_true);
  if (if_false) {
    push({.opcode = Opcode::kElse});
    in_scope(if_false);
  }
  push({.opcode = Opcode::kEnd});
}

}  // namespace steppe::kernel
