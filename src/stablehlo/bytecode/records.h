// How the op section lays out ops and regions, whatever their dialect.
#pragma once

#include <optional>
#include <vector>

#include "stablehlo/bytecode/container.h"

namespace steppe::stablehlo::bytecode {

// Attributes and types are indices into the container's tables.
struct OpRecord {
  Cursor place;  // for errors
  size_t name = 0;
  size_t location = 0;
  std::optional<size_t> dictionary;  // of the attributes that the op does not declare
  Cursor properties;
  std::vector<size_t> result_types;
  std::vector<std::uint64_t> operands;  // unchecked
  size_t regions = 0;
  // Present if the regions see no outer value, and number theirs from 0. Otherwise they follow the op.
  std::optional<Cursor> isolated_regions;
};

struct BlockRecord {
  size_t values = 0;  // that its arguments and ops define
  size_t ops = 0;
  std::vector<size_t> argument_types;
};

OpRecord read_op_record(const Container& container, Cursor& cursor);

// The start of the op section, or of a region, which must have one block. The ops follow.
BlockRecord read_block_record(const Container& container, Cursor& cursor);
BlockRecord read_region_record(const Container& container, Cursor& cursor);

}  // namespace steppe::stablehlo::bytecode
