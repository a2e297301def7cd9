#include "stablehlo/bytecode/body_reader.h"

#include <algorithm>

#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {

void BodyReader::read(Cursor& cursor, const FunctionType& declared) {
  const BlockRecord block = read_region_record(decoder_.container, cursor);
  const std::string name = printable(function_.name);
  if (block.argument_types != declared.inputs) cursor.fail_corrupt("the arguments of @{} differ from its type", name);
  const Values arguments = new_values(block.argument_types, cursor);
  function_.body.arguments = flatten(arguments, cursor);
  const Values results = read_block(cursor, block, arguments, function_.body.ops);
  if (!std::ranges::equal(results, declared.outputs, {}, &Value::type)) {
    cursor.fail_corrupt("the results of @{} differ from its type", name);
  }
  function_.body.results = flatten(results, cursor);
}

Region BodyReader::read_region(Cursor& cursor) {
  const BlockRecord block = read_region_record(decoder_.container, cursor);
  const Values arguments = new_values(block.argument_types, cursor);
  Region region{.arguments = flatten(arguments, cursor)};
  region.results = flatten(read_block(cursor, block, arguments, region.ops), cursor);
  return region;
}

// Gives what the block returns.
BodyReader::Values BodyReader::read_block(Cursor& cursor, const BlockRecord& block, Values arguments,
                                          std::vector<Op>& ops) {
  const size_t first_number = scopes_.empty() ? 0 : scopes_.back().first_number + scopes_.back().count;
  scopes_.push_back({first_number, block.values, std::move(arguments)});
  for (size_t left = block.ops; left > 0; --left) {
    OpRecord record = read_op_record(decoder_.container, cursor);
    const Values results = read_op(record, cursor, ops);
    Values& defined = scopes_.back().defined;
    if (decoder_.kind_of(record).role != Role::kReturn) {
      defined.insert(defined.end(), results.begin(), results.end());
      continue;
    }
    if (left > 1) record.place.fail_corrupt("ops follow a return");
    if (defined.size() != block.values) {
      record.place.fail_corrupt("a region defines {}, expected {}", counted(defined.size(), "value"), block.values);
    }
    scopes_.pop_back();
    return results;
  }
  cursor.fail_corrupt("a region ends without a return");
}

// Gives the op's results, or what a return returns.
BodyReader::Values BodyReader::read_op(OpRecord& record, Cursor& cursor, std::vector<Op>& ops) {
  Location location = decoder_.locate(record);
  const auto expect_plain = [&](size_t results) {
    if (record.regions == 0 && record.result_types.size() == results) return;
    record.place.fail_corrupt("{} has {} and {}, expected {} and none", decoder_.name_of(record),
                              counted(record.result_types.size(), "result"), counted(record.regions, "region"),
                              results);
  };
  switch (decoder_.kind_of(record).role) {
    case Role::kListed: return read_listed_op(record, cursor, ops.emplace_back(Op{.location = std::move(location)}));
    case Role::kInlined: return inline_region(record, cursor, location, ops);
    case Role::kReturn: expect_plain(0); return operands_of(record);
    case Role::kDropped: expect_plain(0); return {};
    case Role::kTuple: expect_plain(1); return {make_tuple(record)};
    case Role::kTupleElement: expect_plain(1); return {take_element(record)};
    case Role::kIdentity: expect_plain(1); return retyped(operands_of(record), record.result_types, record.place);
    default: decoder_.fail_unsupported(record, location);
  }
}

template <typename Read>
void BodyReader::within_regions(OpRecord& record, Cursor& cursor, const Location& location, Read read) {
  if (++depth_ >= kMaxNesting) {
    throw SourceError(location, "regions nest too deeply, expected at most {} levels", kMaxNesting);
  }
  if (record.isolated_regions) {
    std::vector<Scope> hidden = std::exchange(scopes_, {});
    read(*record.isolated_regions);
    record.isolated_regions->expect_end();
    scopes_ = std::move(hidden);
  } else {
    read(cursor);
  }
  --depth_;
}

BodyReader::Values BodyReader::read_listed_op(OpRecord& record, Cursor& cursor, Op& op) {
  const OpSpec& spec = *decoder_.kind_of(record).spec;
  op.name = spec.name;
  op.operands = flatten(operands_of(record), record.place);
  for (const auto& [name, index] : decoder_.properties(record)) decoder_.attributes.add_to(op, spec, name, index);
  if (record.dictionary && !spec.attributes.empty()) {
    for (const auto& [name, index] : decoder_.attributes.dictionary(*record.dictionary)) {
      decoder_.attributes.add_to(op, spec, name, index);
    }
  }
  if (record.regions > 0) {
    within_regions(record, cursor, op.location, [&](Cursor& regions) {
      while (op.regions.size() < record.regions) op.regions.push_back(read_region(regions));
    });
  }
  Values results = new_values(record.result_types, record.place);
  op.results = flatten(results, record.place);
  return results;
}

BodyReader::Values BodyReader::inline_region(OpRecord& record, Cursor& cursor, const Location& location,
                                             std::vector<Op>& ops) {
  if (decoder_.partitions != 1) {
    throw SourceError(location, "{}: the program is written for {} devices, expected 1", decoder_.name_of(record),
                      decoder_.partitions);
  }
  if (record.regions != 1) record.place.fail_corrupt("got {}, expected 1", counted(record.regions, "region"));
  Values values = operands_of(record);
  within_regions(record, cursor, location, [&](Cursor& region) {
    const BlockRecord block = read_region_record(decoder_.container, region);
    values = read_block(region, block, retyped(std::move(values), block.argument_types, record.place), ops);
  });
  return retyped(std::move(values), record.result_types, record.place);
}

BodyReader::Value BodyReader::make_tuple(const OpRecord& record) {
  const Values members = operands_of(record);
  const ValueType& type = decoder_.types.value_type(record.result_types[0]);
  if (!type.is_tuple || !std::ranges::equal(members, type.members, {}, &Value::type)) {
    record.place.fail_corrupt("a tuple's operands differ from its type");
  }
  const Value tuple{record.result_types[0], tensors_.size()};
  const std::vector<ValueId> tensors = flatten(members, record.place);
  tensors_.insert(tensors_.end(), tensors.begin(), tensors.end());
  return tuple;
}

BodyReader::Value BodyReader::take_element(const OpRecord& record) {
  const Values operands = operands_of(record);
  if (operands.size() != 1) record.place.fail_corrupt("got {}, expected 1", counted(operands.size(), "operand"));
  const ValueType& tuple = decoder_.types.value_type(operands[0].type);
  const size_t index = record.place.check_index(decoder_.attributes.integer(decoder_.property(record, "index")),
                                                tuple.members.size(), "tuple element");
  if (tuple.members[index] != record.result_types[0]) record.place.fail_corrupt("a tuple's element has another type");
  return {tuple.members[index], operands[0].first + tuple.starts[index]};
}

// Values keep their VHLO types while other dialects pass them along.
BodyReader::Values BodyReader::retyped(Values values, std::span<const TypeId> types, const Cursor& place) {
  if (values.size() != types.size()) {
    place.fail_corrupt("got {}, expected {}", counted(values.size(), "value"), types.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (types[i] != values[i].type && decoder_.container.type(types[i]).dialect == Dialect::kVhlo) {
      place.fail("a sharding changes the type of a value: the bytecode is corrupt, or written for several devices");
    }
  }
  return values;
}

BodyReader::Values BodyReader::operands_of(const OpRecord& record) const {
  Values values;
  values.reserve(record.operands.size());
  for (const uint64_t number : record.operands) {
    const Scope& scope = *(std::ranges::upper_bound(scopes_, number, {}, &Scope::first_number) - 1);
    if (number - scope.first_number >= scope.defined.size()) {
      record.place.fail_corrupt("{} uses value {}, which is not defined", decoder_.name_of(record), number);
    }
    values.push_back(scope.defined[number - scope.first_number]);
  }
  return values;
}

BodyReader::Values BodyReader::new_values(std::span<const TypeId> types, const Cursor& place) {
  Values values;
  values.reserve(types.size());
  for (const TypeId id : types) {
    const ValueType& type = decoder_.types.value_type(id);
    const size_t first = function_.value_types.size();
    // This keeps the number within an int. The verifier applies the limit to calls too.
    if (first + type.tensors > kMaxInlinedSize) {
      place.fail("the function is too large, expected at most {} values", kMaxInlinedSize);
    }
    decoder_.container.spend(type.nodes * 2 * sizeof(TensorType), place);
    decoder_.types.append_tensors(id, function_.value_types);
    values.push_back({id, tensors_.size()});
    for (size_t i = 0; i < type.tensors; ++i) tensors_.push_back(static_cast<ValueId>(first + i));
  }
  return values;
}

std::vector<ValueId> BodyReader::flatten(const Values& values, const Cursor& place) {
  std::vector<ValueId> flat;
  flat.reserve(values.size());
  for (const Value& value : values) {
    const auto tensors = std::span(tensors_).subspan(value.first, decoder_.types.value_type(value.type).tensors);
    decoder_.container.spend(tensors.size_bytes(), place);
    flat.insert(flat.end(), tensors.begin(), tensors.end());
  }
  return flat;
}

}  // namespace steppe::stablehlo::bytecode
