// Gather, scatter and dynamic slices. Indices repeat, and often lie outside the operand.
#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "reference/scalar.h"
#include "support/program_draft.h"
#include "support/random_types.h"

namespace steppe::test {
namespace {

using enum ElementType;
using reference::Scalar;

ElementType random_index_type(Dice& dice) {
  return dice.pick({kInt32, kInt32, kInt32, kInt32, kInt64, kInt64, kUInt32, kUInt64, kInt16, kInt8, kUInt8});
}

// Each from a row of data, as the length of a sequence comes from its mask.
Value computed_indices(ProgramDraft& draft, const TensorType& type) {
  Dice& dice = draft.dice();
  Shape rows = type.shape;
  const int64_t dimension = dice.percent(70) ? std::ssize(rows) : dice.between(0, std::ssize(rows));
  const int64_t longest = static_cast<int64_t>(kMostElements) / type.element_count();
  rows.insert(rows.begin() + dimension, std::min<int64_t>(longest, dice.pick({3, 16, 100, 128, 1000})));
  return draft.convert(add_position(draft, draft.operand({dice.pick({kFloat32, kInt32}), rows}), dimension),
                       type.element);
}

// From a little below 0 to a little past `limit`, and now and then anything.
Value random_indices(ProgramDraft& draft, const TensorType& type, int64_t limit) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const auto literal = [&](int64_t value) { return to_text(type.element, Scalar::integer(type.element, value)); };
  const int64_t roll = dice.between(0, 99);
  if (roll < 10) return draft.random_constant(type);
  if (roll < 20) return draft.splat(type, literal(dice.between(-1, limit)));
  if (roll < 30) return draft.operand(type);
  if (roll < 50 && type.element_count() > 0 && volume(type.shape) <= kMostElements &&
      std::ssize(type.shape) < kHighestRank) {
    const Value computed = computed_indices(draft, type);
    return text.op("remainder", {computed, draft.splat(type, literal(limit + 1))}, type);
  }
  Value spread = text.argument(type);
  if (roll < 65) return spread;
  spread = text.op("multiply", {spread, draft.splat(type, "37")}, type);
  for (size_t d = 0; d < type.shape.size(); ++d) {
    spread = text.op("add", {spread, text.op("iota", {}, type, fmt::format("iota_dimension = {} : i64", d))}, type);
  }
  if (is_signed_integer(type.element) && dice.percent(80)) spread = text.op("abs", {spread}, type);
  return text.op("remainder", {spread, draft.splat(type, literal(limit + dice.pick({0, 0, 2})))}, type);
}

// The dimension numbers that gather and scatter share. The slices are a gather's result or a scatter's updates.
class Slicing {
 public:
  Slicing(Dice& dice, const Shape& operand) : operand_(operand) {
    choose_roles(dice);
    choose_batch(dice);
    window_ = dice.permutation(std::ssize(batch_) + std::ssize(window_sizes_));
    if (dice.percent(60)) std::ranges::sort(window_, std::greater());
    window_.resize(window_sizes_.size());
    std::ranges::sort(window_);
  }

  Shape slices() const {
    Shape shape = batch_;
    for (size_t i = 0; i < window_.size(); ++i) shape.insert(shape.begin() + window_[i], window_sizes_[i]);
    return shape;
  }

  bool fits() const {
    const bool is_plain = !index_map_.empty() || operand_.empty() || has_no_map_on_purpose_;
    return is_plain && std::ssize(slices()) <= kHighestRank &&
           std::max(volume(slices()), volume(batch_)) <= kMostElements;
  }

  Value indices(ProgramDraft& draft) const {
    TensorType type = {is_ascending_ ? kInt32 : random_index_type(draft.dice()), batch_};
    if (has_vector_axis_) type.shape.insert(type.shape.begin() + vector_axis_, std::ssize(index_map_));
    if (is_ascending_) {
      return draft.text().op("iota", {}, type, fmt::format("iota_dimension = {} : i64", vector_axis_ == 0 ? 1 : 0));
    }
    return random_indices(draft, type, index_map_.empty() ? 1 : operand_[draft.dice().pick(index_map_)]);
  }

  std::string gather_attributes() const {
    return fmt::format(
        "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = [{}], operand_batching_dims "
        "= "
        "[{}], start_indices_batching_dims = [{}], start_index_map = [{}], index_vector_dim = {}>, {}, "
        "indices_are_sorted = {}",
        list(window_), list(collapsed_), list(operand_batching_), list(indices_batching_), list(index_map_),
        vector_axis_, array_attribute("slice_sizes", sizes_), is_ascending_);
  }

  std::string scatter_attributes() const {
    return fmt::format(
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{}], inserted_window_dims = [{}], "
        "input_batching_dims = [{}], scatter_indices_batching_dims = [{}], scatter_dims_to_operand_dims = [{}], "
        "index_vector_dim = {}>, indices_are_sorted = {}, unique_indices = {}",
        list(window_), list(collapsed_), list(operand_batching_), list(indices_batching_), list(index_map_),
        vector_axis_, is_ascending_, is_ascending_);
  }

 private:
  static std::string list(const Shape& values) { return fmt::format("{}", fmt::join(values, ", ")); }

  void choose_roles(Dice& dice) {
    has_no_map_on_purpose_ = dice.percent(3);
    for (int64_t d = 0; d < std::ssize(operand_); ++d) {
      const int64_t roll = operand_[d] == 0 ? 99 : dice.between(0, 99);
      if (roll < 55) {
        (roll < 15 ? operand_batching_ : collapsed_).push_back(d);
        sizes_.push_back(1);
      } else {
        sizes_.push_back(operand_[d] == 0 || dice.percent(55) ? operand_[d] : dice.between(1, operand_[d]));
        window_sizes_.push_back(sizes_.back());
      }
      if (roll >= 15 && dice.percent(roll < 55 ? 90 : 35)) index_map_.push_back(d);
    }
    if (dice.percent(40)) index_map_ = gather(index_map_, dice.permutation(std::ssize(index_map_)));
  }

  void choose_batch(Dice& dice) {
    batch_ = gather(operand_, operand_batching_);
    for (int64_t more = dice.pick({0, 1, 1, 1, 1, 2}); more > 0; --more) batch_.push_back(random_extent(dice));
    const std::vector<int64_t> places = dice.permutation(std::ssize(batch_));
    batch_ = scatter(batch_, places);
    has_vector_axis_ = index_map_.size() != 1 || dice.percent(70);
    vector_axis_ = has_vector_axis_ && dice.percent(30) ? dice.between(0, std::ssize(batch_)) : std::ssize(batch_);
    for (size_t i = 0; i < operand_batching_.size(); ++i) {
      indices_batching_.push_back(places[i] + (places[i] >= vector_axis_ ? 1 : 0));
    }
    is_ascending_ = batch_.size() == 1 && operand_batching_.empty() && index_map_.size() == 1 &&
                    sizes_[index_map_[0]] == 1 && dice.percent(30);
  }

  Shape operand_, sizes_, window_sizes_, batch_;
  std::vector<int64_t> window_, collapsed_, operand_batching_, indices_batching_, index_map_;
  int64_t vector_axis_ = 0;
  bool has_vector_axis_ = true;
  bool has_no_map_on_purpose_ = false;
  bool is_ascending_ = false;  // so the indices may be declared sorted and unique
};

Slicing random_slicing(Dice& dice, const Shape& operand) {
  while (true) {
    Slicing slicing(dice, operand);
    if (slicing.fits()) return slicing;
  }
}

// Updates apply in row-major order, so this need not commute.
Value combine(ProgramDraft& draft, const Value& old, const Value& update) {
  Dice& dice = draft.dice();
  const int64_t roll = dice.between(0, 99);
  if (roll < 27) return update;
  if (roll < 29) return old;
  const char* name = dice.pick({"add", "add", "add", "multiply", "minimum", "maximum"});
  if (!is_float(old.element()) && dice.percent(25)) name = dice.pick({"and", "or", "xor"});
  if (old.element() != kBool && dice.percent(8)) name = "subtract";
  const Value first = roll < 38 ? draft.text().op("multiply", {old, draft.operand(old.type)}, old.type) : old;
  return draft.text().op(name, dice.percent(85) ? Values{first, update} : Values{update, first}, old.type);
}

Shape random_sizes(Dice& dice, const Shape& shape) {
  Shape sizes;
  for (const int64_t size : shape) {
    const int64_t roll = size == 0 ? 0 : dice.between(0, 99);
    sizes.push_back(roll < 45 ? size : dice.between(roll < 47 ? 0 : 1, roll < 70 ? 1 : size));
  }
  return sizes;
}

// `start` is for one of the axes.
void append_starts(ProgramDraft& draft, const Shape& shape, const std::optional<Value>& start, Values& operands) {
  Dice& dice = draft.dice();
  const TensorType type = start ? start->type : TensorType{random_index_type(dice), {}};
  const size_t given = shape.empty() || dice.percent(60) ? 0 : dice.between(0, std::ssize(shape) - 1);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (start && d == given) {
      operands.push_back(*start);
    } else {
      operands.push_back(dice.percent(30) ? draft.text().constant(type, "0") : random_indices(draft, type, shape[d]));
    }
  }
}

}  // namespace

Value add_gather(ProgramDraft& draft, const Value& x) {
  const Slicing slicing = random_slicing(draft.dice(), x.shape());
  return draft.text().op("gather", {x, slicing.indices(draft)}, {x.element(), slicing.slices()},
                         slicing.gather_attributes());
}

Values add_scatter(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  const Slicing slicing = random_slicing(dice, x.shape());
  Values operands = {x};
  if (dice.percent(12)) operands.push_back(draft.operand({random_element_type(dice), x.shape()}));
  const std::vector<TensorType> types = types_of(operands);
  operands.push_back(slicing.indices(draft));
  for (const TensorType& type : types) operands.push_back(draft.operand({type.element, slicing.slices()}));

  std::vector<TensorType> scalars;
  scalars.reserve(2 * types.size());
  for (size_t i = 0; i < 2 * types.size(); ++i) scalars.push_back({types[i % types.size()].element, {}});
  const std::string region = draft.region(scalars, [&](const Values& arguments) {
    Values results;
    for (size_t i = 0; i < types.size(); ++i)
      results.push_back(combine(draft, arguments[i], arguments[types.size() + i]));
    return results;
  });
  return draft.text().op_with_results("scatter", operands, types, slicing.scatter_attributes(), region);
}

Value add_dynamic_slice(ProgramDraft& draft, const Value& x, const std::optional<Value>& start) {
  const Shape sizes = random_sizes(draft.dice(), x.shape());
  Values operands = {x};
  append_starts(draft, x.shape(), start, operands);
  return draft.text().op("dynamic_slice", operands, {x.element(), sizes}, array_attribute("slice_sizes", sizes));
}

// The update often comes from the operand itself, at a place that may overlap its own.
Value add_dynamic_update_slice(ProgramDraft& draft, const Value& x, const std::optional<Value>& start) {
  Values operands = {x};
  if (draft.dice().percent(30)) {
    const Value part = add_dynamic_slice(draft, x, draft.dice().percent(50) ? start : std::nullopt);
    operands.push_back(draft.dice().percent(50) ? part : draft.convert(add_elementwise(draft, part), x.element()));
  } else {
    operands.push_back(draft.operand({x.element(), random_sizes(draft.dice(), x.shape())}));
  }
  append_starts(draft, x.shape(), start, operands);
  return draft.text().op("dynamic_update_slice", operands, x.type);
}

}  // namespace steppe::test
