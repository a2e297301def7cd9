// A random program under construction, and the steps that grow it.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "support/dice.h"
#include "support/function_text.h"

namespace steppe::test {

constexpr double kMostElements = 50'000;
constexpr int64_t kHighestRank = 6;

class ProgramDraft {
 public:
  explicit ProgramDraft(Dice& dice) : dice_(dice) {}

  Dice& dice() { return dice_; }
  FunctionText& text() { return text_; }

  // Offers a value to later steps. If none takes it, it becomes a result.
  void offer(const Value& value);
  // An offered value, most often the latest.
  Value take();
  // A value of this type: an offered one, or one made from arguments and constants.
  Value operand(const TensorType& type);

  Value splat(const TensorType& type, std::string_view literal);
  Value random_constant(const TensorType& type);
  Value convert(const Value& value, ElementType element);

  // The arguments, and whatever `write` offers, are on offer only inside the region.
  std::string region(const std::vector<TensorType>& arguments, const RegionWriter& write);

  // Gives the function's name.
  std::string add_function(const ProgramDraft& callee, const Values& results);

  Values choose_results();
  std::string finish();

 private:
  Value fresh_operand(const TensorType& type);
  Value broadcast_operand(const TensorType& type);

  Dice& dice_;
  FunctionText text_;
  Values offered_;
  std::set<std::string> taken_;
  std::string functions_;
  int function_count_ = 0;
};

// Each adds an op on `x`, with whatever else that op needs. Results stay within kMostElements.
Value add_elementwise(ProgramDraft& draft, const Value& x);
Value add_movement(ProgramDraft& draft, const Value& x);
Values add_reduction(ProgramDraft& draft, const Value& x);
Values add_reduce_window(ProgramDraft& draft, const Value& x);
Value add_select_and_scatter(ProgramDraft& draft, const Value& x);
Value add_gather(ProgramDraft& draft, const Value& x);
Values add_scatter(ProgramDraft& draft, const Value& x);
Value add_map(ProgramDraft& draft, const Value& x);
// An int32 for each line along a dimension: where its extreme lies, or how many of its elements pass a test.
Value add_position(ProgramDraft& draft, const Value& x, int64_t dimension);

// `start`, if given, is one of the start indices.
Value add_dynamic_slice(ProgramDraft& draft, const Value& x, const std::optional<Value>& start);
Value add_dynamic_update_slice(ProgramDraft& draft, const Value& x, const std::optional<Value>& start);

// These need an axis.
Values add_sort(ProgramDraft& draft, const Value& x);
Values add_top_k(ProgramDraft& draft, const Value& x);

// `step` adds the ops inside the regions.
using Step = std::function<Values(ProgramDraft& draft, const Value& x)>;
Values add_loop(ProgramDraft& draft, const Value& x, const Step& step);
Values add_branches(ProgramDraft& draft, const Value& x, const Step& step);

}  // namespace steppe::test
