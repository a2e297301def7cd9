#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "reference/scalar.h"
#include "support/program_draft.h"
#include "support/random_types.h"
#include "support/random_windows.h"

namespace steppe::test {
namespace {

using enum ElementType;
using reference::Scalar;

std::string identity_literal(std::string_view combiner, ElementType type) {
  if (is_float(type)) {
    if (combiner == "add" || combiner == "multiply") return combiner == "add" ? "0.0" : "1.0";
    const double infinity = std::numeric_limits<double>::infinity();
    return fmt::format("0x{:X}", encode(type, Scalar::real(combiner == "maximum" ? -infinity : infinity)));
  }
  if (combiner == "maximum") return to_text(type, reference::lowest_integer(type));
  if (combiner == "minimum") return to_text(type, reference::highest_integer(type));
  if (combiner == "and") return to_text(type, Scalar::integer(type, ~uint64_t{0}));
  return to_text(type, Scalar::integer(type, combiner == "multiply" ? 1 : 0));
}

// Every region is associative, as the specification asks.
class Reduction {
 public:
  Reduction(ProgramDraft& draft, const Value& x)
      : draft_(draft), dice_(draft.dice()), x_(x), region_(fmt::format("r{}_", draft.text().op_count())) {
    do {
      dimensions_ = dice_.permutation(x.rank());
      kept_ = dimensions_;
      const int64_t count = dice_.percent(60) ? std::min<int64_t>(1, x.rank()) : dice_.between(0, x.rank());
      dimensions_.resize(count);
      kept_.erase(kept_.begin(), kept_.begin() + count);
      std::ranges::sort(kept_);
    } while (volume(gather(x.shape(), kept_)) > kMostElements);
  }

  void use_dimension(int64_t dimension) {
    dimensions_ = {dimension};
    kept_.resize(x_.rank());
    std::iota(kept_.begin(), kept_.end(), 0);
    std::erase(kept_, dimension);
  }

  // Init values are identities here, since the specification leaves open how often a padded window takes them.
  void use_windows() { windows_ = draw_windows(dice_, x_.shape()); }

  Values simple() {
    const char* combiner = random_combiner();
    const Values arguments = region_arguments({dice_.percent(10) ? wider_type(x_.element()) : x_.element()});
    return finish({x_, init(combiner, x_.element())}, {region_.op(combiner, arguments, arguments[0].type)});
  }

  Value sum() {
    const Values arguments = region_arguments({x_.element()});
    return finish({x_, identity("add", x_.element())}, {region_.op("add", arguments, arguments[0].type)})[0];
  }

  // The largest or smallest element, and the first index that has it.
  Values with_index() {
    const bool largest = dice_.percent(50);
    const ElementType index_type = dice_.pick({kInt32, kInt64});
    const Value iota = draft_.text().op("iota", {}, {index_type, x_.shape()},
                                        fmt::format("iota_dimension = {} : i64", dimensions_[0]));
    const Values a = region_arguments({x_.element(), index_type});
    const TensorType flag = {kBool, {}};
    const Value wins =
        region_.op("or", {region_.compare(largest ? "GT" : "LT", a[0], a[2]), region_.compare("NE", a[0], a[0])}, flag);
    const Value earlier =
        region_.op("and", {region_.compare("EQ", a[0], a[2]), region_.compare("LT", a[1], a[3])}, flag);
    return finish({x_, iota, identity(largest ? "maximum" : "minimum", x_.element()), identity("add", index_type)},
                  {region_.op("select", {wins, a[0], a[2]}, a[0].type),
                   region_.op("select", {region_.op("or", {wins, earlier}, flag), a[1], a[3]}, a[1].type)});
  }

  // An extreme beside an integer sum, to which each step may add a value from outside the region.
  Values pair() {
    const char* combiner = dice_.pick({"maximum", "minimum"});
    const Value other = draft_.operand({kInt32, x_.shape()});
    const Values a = region_arguments({x_.element(), kInt32});
    Value sum = region_.op("add", {a[1], a[3]}, a[1].type);
    if (!windows_ && dice_.percent(50)) sum = region_.op("add", {sum, draft_.operand(sum.type)}, sum.type);
    return finish({x_, other, init(combiner, x_.element()), init("add", kInt32)},
                  {region_.op(combiner, {a[0], a[2]}, a[0].type), sum});
  }

  bool has_dimensions() const { return !dimensions_.empty(); }

 private:
  const char* random_combiner() {
    // A long product of floats leaves the range.
    constexpr double kLongestProduct = 40;
    const double terms = windows_ ? windows_->taps : volume(gather(x_.shape(), dimensions_));
    if (dice_.percent(10) && terms <= kLongestProduct) return "multiply";
    if (!is_float(x_.element()) && dice_.percent(40)) return dice_.pick({"and", "or", "xor"});
    return dice_.pick({"add", "add", "add", "add", "maximum", "minimum"});
  }

  Values region_arguments(const std::vector<ElementType>& types) {
    Values arguments;
    for (size_t i = 0; i < 2 * types.size(); ++i) arguments.push_back(region_.argument({types[i % types.size()], {}}));
    return arguments;
  }

  Value identity(std::string_view combiner, ElementType type) {
    return draft_.text().constant({type, {}}, identity_literal(combiner, type));
  }

  Value init(std::string_view combiner, ElementType type) {
    const bool is_idempotent = combiner == "maximum" || combiner == "minimum";
    return dice_.percent(25) && (!windows_ || is_idempotent) ? draft_.operand({type, {}}) : identity(combiner, type);
  }

  Values finish(const Values& operands, const Values& returned) {
    std::vector<TensorType> types;
    const Shape shape = windows_ ? windows_->counts : gather(x_.shape(), kept_);
    for (const Value& value : returned) types.push_back({value.element(), shape});
    return draft_.text().op_with_results(windows_ ? "reduce_window" : "reduce", operands, types,
                                         windows_ ? windows_->attributes : array_attribute("dimensions", dimensions_),
                                         region_.as_region(returned));
  }

  ProgramDraft& draft_;
  Dice& dice_;
  const Value& x_;
  FunctionText region_;
  std::vector<int64_t> dimensions_, kept_;
  std::optional<Windows> windows_;
};

}  // namespace

Values add_reduction(ProgramDraft& draft, const Value& x) {
  Reduction reduction(draft, x);
  if (reduction.has_dimensions() && draft.dice().percent(15)) return reduction.with_index();
  return draft.dice().percent(8) ? reduction.pair() : reduction.simple();
}

Value add_position(ProgramDraft& draft, const Value& x, int64_t dimension) {
  const bool counts = draft.dice().percent(65);
  const Value terms = counts ? draft.convert(draft.text().compare("GT", x, draft.operand(x.type)), kInt32) : x;
  Reduction reduction(draft, terms);
  reduction.use_dimension(dimension);
  return counts ? reduction.sum() : draft.convert(reduction.with_index()[1], kInt32);
}

Values add_reduce_window(ProgramDraft& draft, const Value& x) {
  Reduction reduction(draft, x);
  reduction.use_windows();
  if (reduction.has_dimensions() && draft.dice().percent(12)) return reduction.with_index();
  return draft.dice().percent(8) ? reduction.pair() : reduction.simple();
}

// What is selected from is often an argument, because rounding leaves the choice among computed floats in doubt.
Value add_select_and_scatter(ProgramDraft& draft, const Value& x) {
  Dice& dice = draft.dice();
  FunctionText& text = draft.text();
  const Value operand = dice.percent(30) ? text.argument(x.type) : x;
  const Windows windows = draw_plain_windows(dice, x.shape());
  const Value source = draft.operand({x.element(), windows.counts});
  const char* combiner = dice.percent(80) ? "add" : dice.pick({"maximum", "minimum"});
  const TensorType scalar = {x.element(), {}};
  const Value init =
      dice.percent(15) ? draft.operand(scalar) : text.constant(scalar, identity_literal(combiner, x.element()));
  const std::string select = draft.region({scalar, scalar}, [&](const Values& pair) {
    return Values{text.compare(dice.pick({"GE", "GE", "LE", "GT", "LT"}), pair[0], pair[1])};
  });
  const std::string scatter =
      draft.region({scalar, scalar}, [&](const Values& pair) { return Values{text.op(combiner, pair, scalar)}; });
  return text.op_with_results("select_and_scatter", {operand, source, init}, {x.type}, windows.attributes,
                              select + ", " + scatter)[0];
}

}  // namespace steppe::test
