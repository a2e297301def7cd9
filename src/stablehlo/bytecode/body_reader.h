#pragma once

#include <span>
#include <vector>

#include "stablehlo/bytecode/decoder.h"
#include "stablehlo/op_list.h"

namespace steppe::stablehlo::bytecode {

// Reads the regions and ops of one function, and turns the file's value numbers into the op list's.
class BodyReader {
 public:
  BodyReader(Decoder& decoder, Function& function) : decoder_(decoder), function_(function) {}

  // Fills the function's body, which must have the declared type.
  void read(Cursor& cursor, const FunctionType& declared);

 private:
  // A tensor, or a tuple as the run of its tensors in `tensors_`.
  struct Value {
    TypeId type;
    size_t first;
  };
  using Values = std::vector<Value>;

  // A region's values have consecutive numbers, after all those of the regions around it.
  struct Scope {
    size_t first_number = 0;
    size_t count = 0;
    Values defined;
  };

  Region read_region(Cursor& cursor);
  Values read_block(Cursor& cursor, const BlockRecord& block, Values arguments, std::vector<Op>& ops);
  Values read_op(OpRecord& record, Cursor& cursor, std::vector<Op>& ops);
  Values read_listed_op(OpRecord& record, Cursor& cursor, Op& op);
  Values inline_region(OpRecord& record, Cursor& cursor, const Location& location, std::vector<Op>& ops);
  template <typename Read>
  void within_regions(OpRecord& record, Cursor& cursor, const Location& location, Read read);

  Value make_tuple(const OpRecord& record);
  Value take_element(const OpRecord& record);
  Values retyped(Values values, std::span<const TypeId> types, const Cursor& place);

  Values operands_of(const OpRecord& record) const;
  Values new_values(std::span<const TypeId> types, const Cursor& place);
  std::vector<ValueId> flatten(const Values& values, const Cursor& place);

  Decoder& decoder_;
  Function& function_;
  std::vector<ValueId> tensors_;
  std::vector<Scope> scopes_;  // outermost first
  int depth_ = 0;
};

}  // namespace steppe::stablehlo::bytecode
