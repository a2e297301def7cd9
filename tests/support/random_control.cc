// Loops and branches. Their regions read the values around them, and pass their own on in every way that could
// trouble a compiler that updates buffers in place.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "support/program_draft.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

using enum ElementType;

// A value of this type that is made of the first elements of `x`.
Value fitted(ProgramDraft& draft, const Value& x, const TensorType& type) {
  FunctionText& text = draft.text();
  Value converted = draft.convert(x, type.element);
  if (x.shape() == type.shape) return converted;
  if (x.rank() == 0) return text.op("broadcast_in_dim", {converted}, type, array_attribute("broadcast_dimensions", {}));
  const Value flat = text.op("reshape", {converted}, {type.element, {x.type.element_count()}});
  const Value padded = text.op(
      "pad", {flat, draft.operand({type.element, {}})}, {type.element, {type.element_count()}},
      fmt::format("{}, {}, {}", array_attribute("edge_padding_low", {0}), array_attribute("interior_padding", {0}),
                  array_attribute("edge_padding_high", {type.element_count() - x.type.element_count()})));
  return text.op("reshape", {padded}, type);
}

Value after_steps(ProgramDraft& draft, Value x, const Step& step) {
  for (int64_t steps = draft.dice().between(1, 2); steps > 0; --steps) {
    const Values results = step(draft, x);
    for (const Value& result : results) draft.offer(result);
    x = draft.dice().pick(results);
  }
  return x;
}

Values of_type(const Values& values, const TensorType& type) {
  Values found;
  std::ranges::copy_if(values, std::back_inserter(found), [&](const Value& value) { return value.type == type; });
  return found;
}

// What a region gives in place of `x`, which is one of `inputs`.
Value successor(ProgramDraft& draft, const Value& x, const Values& inputs, const std::optional<Value>& counter,
                const Step& step) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const int64_t roll = dice.between(0, 99);
  if (roll < 8) return x;
  if (roll < 20) return dice.pick(of_type(inputs, x.type));
  if (roll < 25) return draft.operand(x.type);
  if (roll < 43) return add_dynamic_update_slice(draft, x, counter);
  if (roll < 50) return add_scatter(draft, x)[0];
  if (roll < 60) return draft.convert(add_elementwise(draft, x), x.element());
  if (roll < 66 && x.rank() > 0)
    return text.op("reverse", {x}, x.type, array_attribute("dimensions", {dice.between(0, x.rank() - 1)}));
  Value source = dice.pick(inputs);
  if (dice.percent(35)) source = add_dynamic_slice(draft, dice.percent(50) ? source : draft.take(), counter);
  const Value computed = fitted(draft, after_steps(draft, source, step), x.type);
  return dice.percent(60) ? text.op("add", {x, computed}, x.type) : computed;
}

// They are computed in a random order, so an input may be read after its successor is there.
Values successors(ProgramDraft& draft, const Values& inputs, const std::optional<Value>& counter, const Step& step) {
  Dice& dice = draft.dice();
  Values results(inputs.size());
  for (const int64_t i : dice.permutation(std::ssize(inputs))) {
    results[i] = successor(draft, inputs[i], inputs, counter, step);
    draft.offer(results[i]);
  }
  for (size_t i = 1; i < results.size(); ++i) {
    if (results[i].type != results[i - 1].type) continue;
    if (dice.percent(25)) std::swap(results[i], results[i - 1]);
    if (dice.percent(10)) results[i] = results[i - 1];
  }
  return results;
}

Values with_companions(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  Values values = {x};
  for (int64_t more = dice.pick({0, 1, 1, 2, 3}); more > 0; --more) {
    const int64_t roll = dice.between(0, 99);
    if (roll < 15) {
      values.push_back(x);
    } else if (roll < 40) {
      values.push_back(draft.take());
    } else {
      values.push_back(draft.operand(roll < 80 ? x.type : TensorType{random_element_type(dice), {}}));
    }
  }
  return values;
}

// A counter goes first. It makes up to four trips, whose number may be known only at run time.
class Loop {
 public:
  explicit Loop(ProgramDraft& draft)
      : draft_(draft), dice_(draft.dice()), text_(draft.text()), index_{dice_.pick({kInt32, kInt32, kInt64}), {}} {}

  Values add(const Value& x, const Step& step) {
    Values operands = with_companions(draft_, x);
    const Value limit = small_number();
    const bool counts_down = dice_.percent(20);
    operands.insert(operands.begin(), counts_down ? limit : number(dice_.pick({0, 0, 0, 1})));
    const std::vector<TensorType> types = types_of(operands);
    const std::string condition = draft_.region(types, [&](const Values& carried) {
      const Value goes_on =
          counts_down ? text_.compare("GT", carried[0], number(0)) : text_.compare("LT", carried[0], limit);
      return Values{dice_.percent(15) ? and_by_data(goes_on, carried.back()) : goes_on};
    });
    const std::string body = draft_.region(types, [&](const Values& carried) {
      const auto count = [&] { return text_.op("add", {carried[0], number(counts_down ? -1 : 1)}, index_); };
      const std::optional<Value> early = dice_.percent(50) ? std::optional(count()) : std::nullopt;
      Values results = successors(draft_, {carried.begin() + 1, carried.end()}, carried[0], step);
      results.insert(results.begin(), early ? *early : count());
      return results;
    });
    return text_.op_with_results("while", operands, types, "", condition + ", " + body);
  }

 private:
  Value number(int64_t value) { return text_.constant(index_, std::to_string(value)); }

  Value small_number() {
    if (dice_.percent(60)) return number(dice_.pick({0, 1, 2, 2, 3, 3, 4}));
    return text_.op("and", {text_.argument(index_), number(3)}, index_);
  }

  Value and_by_data(const Value& goes_on, const Value& carried) {
    const Value first = draft_.convert(fitted(draft_, carried, {carried.element(), {}}), kFloat32);
    return text_.op("and", {goes_on, text_.compare("LT", first, text_.constant(first.type, "1.3"))}, goes_on.type);
  }

  ProgramDraft& draft_;
  Dice& dice_;
  FunctionText& text_;
  TensorType index_;
};

}  // namespace

Values add_loop(ProgramDraft& draft, const Value& x, const Step& step) { return Loop(draft).add(x, step); }

Values add_branches(ProgramDraft& draft, const Value& x, const Step& step) {
  Dice& dice = draft.dice();
  const bool is_if = dice.percent(40);
  Value selector = draft.operand({is_if ? kBool : kInt32, {}});
  if (!is_if && dice.percent(65)) {
    selector =
        draft.text().op("and", {selector, draft.text().constant(selector.type, dice.pick({"1", "3"}))}, selector.type);
  }
  const Values inputs = with_companions(draft, x);
  std::vector<std::string> branches(is_if ? 2 : dice.pick({1, 2, 2, 3, 4}));
  for (std::string& branch : branches) {
    branch = draft.region({}, [&](const Values&) { return successors(draft, inputs, std::nullopt, step); });
  }
  return draft.text().op_with_results(is_if ? "if" : "case", {selector}, types_of(inputs), "",
                                      fmt::format("{}", fmt::join(branches, ", ")));
}

}  // namespace steppe::test
