#include "stablehlo/bytecode/records.h"

namespace steppe::stablehlo::bytecode {
namespace {

// The bits of the byte that says which parts an op has.
enum Part : std::uint8_t {
  kDictionary = 0x01,
  kResults = 0x02,
  kOperands = 0x04,
  kSuccessors = 0x08,
  kRegions = 0x10,
  kUseOrders = 0x20,
  kProperties = 0x40,
  kUnassigned = 0x80,
};

// MLIR's order of each value's uses has no bearing on results.
void skip_use_orders(Cursor& cursor, size_t values) {
  for (size_t orders = values > 1 ? cursor.count("use order") : 1; orders > 0; --orders) {
    if (values > 1) cursor.index(values, "value");
    for (size_t uses = cursor.check_count(cursor.flagged().value, "use"); uses > 0; --uses) cursor.varint();
  }
}

}  // namespace

OpRecord read_op_record(const Container& container, Cursor& cursor) {
  OpRecord op{.place = cursor.part(0, "the op")};
  op.properties = Cursor({}, cursor.offset(), "the property list");
  op.name = cursor.index(container.op_names().size(), "op name");
  const std::uint8_t parts = cursor.byte();
  const auto has = [&](Part part) { return (parts & part) != 0; };
  if (has(kUnassigned)) cursor.fail_corrupt("an op has the unknown flags {:#04x}", parts);
  if (has(kSuccessors)) cursor.fail("unsupported branch to another block");
  op.location = container.attribute_index(cursor);
  if (has(kDictionary)) op.dictionary = container.attribute_index(cursor);
  if (has(kProperties)) op.properties = container.properties(cursor);
  if (has(kResults)) op.result_types.resize(cursor.count("result"));
  for (size_t& type : op.result_types) type = container.type_index(cursor);
  if (has(kOperands)) op.operands.resize(cursor.count("operand"));
  for (std::uint64_t& operand : op.operands) operand = cursor.varint();
  if (has(kUseOrders)) skip_use_orders(cursor, op.result_types.size());
  if (has(kRegions)) {
    const auto [regions, is_isolated] = cursor.flagged();
    op.regions = cursor.check_count(regions, "region");
    if (is_isolated) op.isolated_regions = read_nested_section(cursor);
  }
  return op;
}

BlockRecord read_block_record(const Container& container, Cursor& cursor) {
  const auto [ops, has_arguments] = cursor.flagged();
  BlockRecord block{.ops = cursor.check_count(ops, "op")};
  if (!has_arguments) return block;
  block.argument_types.resize(cursor.count("argument"));
  for (size_t& type : block.argument_types) {
    const auto [index, has_location] = cursor.flagged();
    type = cursor.check_index(index, container.type_count(), "type");
    if (has_location) container.attribute_index(cursor);
  }
  if (cursor.byte() != 0) skip_use_orders(cursor, block.argument_types.size());
  return block;
}

BlockRecord read_region_record(const Container& container, Cursor& cursor) {
  if (const std::uint64_t blocks = cursor.varint(); blocks != 1) {
    cursor.fail("got a region or a function of {} blocks, expected 1", blocks);
  }
  const size_t values = cursor.count("value");
  BlockRecord block = read_block_record(container, cursor);
  block.values = values;
  return block;
}

}  // namespace steppe::stablehlo::bytecode
