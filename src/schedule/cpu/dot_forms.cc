#include "schedule/cpu/dot_forms.h"

#include "base/arithmetic.h"

namespace steppe::schedule::cpu {
namespace {

using ir::Compute;
using ir::Scalar;
using ir::ScalarId;
using enum ElementType;
using enum ScalarOp;

ElementType bits_of_size(int bytes) { return bytes == 1 ? kUInt8 : bytes == 2 ? kUInt16 : kUInt32; }

bool holds_all_of(ElementType wide, ElementType narrow) {
  return wide == narrow || (is_signed_integer(wide) && is_integer(narrow) && size_of(narrow) < size_of(wide));
}

// The type of the instruction's operand that takes a factor.
ElementType operand_type(const DotUse& use, size_t factor) {
  return (factor == 0) != use.is_mirrored ? use.row().left : use.row().right;
}

// A factor before it is widened.
ScalarId narrow_factor(const Compute& flat, size_t factor) { return flat.body[flat.factors()[factor]].operands[0]; }

std::optional<DotUse> fastest_use(const Compute& flat, kernel::DotSet dots) {
  const auto time = [](const DotUse& use) { return use.row().time / use.row().terms; };
  const auto takes = [&](const DotUse& use, size_t factor) {
    const Scalar& wide = flat.body[flat.factors()[factor]];
    return wide.is(kConvert) && wide.type == use.row().sum &&
           holds_all_of(operand_type(use, factor), flat.body[wide.operands[0]].type);
  };
  std::optional<DotUse> best;
  for (kernel::Dot dot : kernel::list_of(dots)) {
    for (const DotUse& use : {DotUse{dot, false}, DotUse{dot, true}}) {
      if (takes(use, 0) && takes(use, 1) && (!best || time(use) < time(*best))) best = use;
    }
  }
  return best;
}

DotForm in_lanes(const Compute& flat, DotUse use) {
  use.takes_lanes = true;
  Compute lanes{.axes = flat.axes, .sources = flat.sources};
  ir::BodyCopier copy(flat.body, lanes.body, lanes.variables());
  for (size_t i = 0; i < 2; ++i) {
    const ScalarId operand = lanes.body.convert(copy(narrow_factor(flat, i)), operand_type(use, i));
    copy.replace(flat.factors()[i], lanes.body.convert(operand, use.row().sum));
  }
  copy_reductions(flat, lanes, copy);
  copy_stores(flat, lanes, copy);
  return {std::move(lanes), use};
}

class WordWriter {
 public:
  WordWriter(const Compute& flat, DotUse use)
      : flat_(flat), use_(use), terms_(use.row().terms), depth_(use.in_matrices() ? kernel::kMatrixSide : 1) {}

  std::optional<DotForm> run(AxisSet in_windows) && {
    choose_axis(in_windows);
    if (axis_ == kNoAxis) return std::nullopt;
    for (ir::Axis axis : flat_.axes) {
      const bool is_grouped = std::ssize(first_) == axis_;
      // Zeros fill the axis up to equal steps.
      if (is_grouped) axis.extent = round_up(ceil_div(axis.extent, terms_), ceil_div(axis.extent, terms_ * depth_));
      if (is_grouped) is_filled_ = axis.extent * terms_ != flat_.axes[axis_].extent;
      if (is_grouped && axis.extent == 1 && use_.in_matrices()) return std::nullopt;
      first_.push_back(words_.add_axis(axis) * (is_grouped ? terms_ : 1));
    }
    if (words_.reduction_axes() == 0) return std::nullopt;
    ir::Body& body = words_.body;
    const std::vector<ScalarId> factors{word_of(0), word_of(1)};
    // A constant's bits could pass for a number that the body folds away.
    if (body[factors[0]].axes == 0 || body[factors[1]].axes == 0 || factors[0] == factors[1]) return std::nullopt;
    words_.reduce(kAdd, body.apply(kMultiply, factors));
    ir::BodyCopier copy(flat_.body, body, first_);
    words_.domain = copy(flat_.domain);
    ir::Condition unpadded;
    for (const Expr& margin : flat_.unpadded.margins()) {
      if (!contains(margin.axes(), axis_)) unpadded.require(margin);
    }
    words_.unpadded = copy(unpadded);
    copy_stores(flat_, words_, copy);
    if (use_.in_matrices()) use_.depth_axis = axis_;
    return DotForm{std::move(words_), use_};
  }

 private:
  // The one that wastes least. Along a window each value would go into several words.
  void choose_axis(AxisSet in_windows) {
    constexpr double kWindowHandicap = 1.15;
    double least = 1;
    for (int axis = 0; axis < flat_.axis_count(); ++axis) {
      if (!flat_.axes[axis].is_reduction || contains(flat_.domain.axes() | flat_.varying_axes(), axis)) continue;
      const int64_t extent = flat_.axes[axis].extent;
      // Of equals, the longer leaves more of a loop.
      const double steps =
          (static_cast<double>(ceil_div(extent, terms_ * depth_)) + 0.01) / static_cast<double>(extent);
      const double cost = steps * (contains(in_windows, axis) ? kWindowHandicap : 1);
      if (cost >= least) continue;
      least = cost;
      axis_ = axis;
    }
  }

  // The terms of a word as one number of this type, if they lie side by side in memory.
  std::optional<ScalarId> load_together(ScalarId narrow, ElementType type) {
    const Scalar& scalar = flat_.body[narrow];
    ir::Body& body = words_.body;
    if (scalar.is(kBitcast)) return load_together(scalar.operands[0], type);
    if (scalar.is(kXor) && is_integer(type) && flat_.body[scalar.operands[1]].kind == Scalar::Kind::kConstant) {
      const std::optional<ScalarId> loaded = load_together(scalar.operands[0], type);
      uint64_t bits = 0;
      for (int term = 0; term < terms_; ++term)
        bits = (bits << (8U * size_of(scalar.type))) | flat_.body[scalar.operands[1]].bits;
      return loaded ? std::optional(body.apply(kXor, {*loaded, body.constant(type, bits)})) : std::nullopt;
    }
    if (is_filled_ || !scalar.is_plain_load() || scalar.indices[0].coefficient(axis_) != 1 ||
        contains(scalar.indices[0].nonlinear_axes() | scalar.guard.axes(), axis_))
      return std::nullopt;
    const ir::BodyCopier copy(flat_.body, body, first_);
    const std::optional<Expr> offset = exact_quotient(copy(scalar.indices)[0], terms_);
    return offset ? std::optional(body.load(scalar.source, type, {*offset}, copy(scalar.guard))) : std::nullopt;
  }

  ScalarId word_of(size_t factor) {
    ir::Body& body = words_.body;
    const ScalarId narrow = narrow_factor(flat_, factor);
    const ElementType stored = flat_.body[narrow].type;
    const ElementType operand = operand_type(use_, factor);
    const std::optional<ScalarId> together =
        load_together(narrow, stored == operand ? use_.row().sum : bits_of_size(terms_ * size_of(stored)));
    if (together && stored == operand) return *together;
    const auto shifted = [&](ScalarOp shift, ScalarId value, int bytes) {
      return bytes == 0 ? value : body.apply(shift, {value, body.constant(body[value].type, uint64_t{8} * bytes)});
    };
    std::optional<ScalarId> word;
    for (int term = 0; term < terms_; ++term) {
      std::vector<Expr> places = first_;
      places[axis_] += term;
      const ir::Condition exists = ir::Condition::within(places[axis_], flat_.axes[axis_].extent);
      const ScalarId value = together
                                 ? body.convert(shifted(kShiftRightLogical, *together, term * size_of(stored)), stored)
                                 : body.zero_unless(exists, ir::BodyCopier(flat_.body, body, places, exists)(narrow));
      const ScalarId bits =
          body.convert(body.bitcast(body.convert(value, operand), bits_of_size(size_of(operand))), kUInt32);
      const ScalarId placed = shifted(kShiftLeft, bits, term * size_of(operand));
      word = word ? body.apply(kOr, {*word, placed}) : placed;
    }
    return body.bitcast(*word, use_.row().sum);
  }

  const Compute& flat_;
  DotUse use_;
  int terms_;
  int64_t depth_;  // the most words in a step
  int axis_ = kNoAxis;
  bool is_filled_ = false;
  Compute words_{.sources = flat_.sources};
  std::vector<Expr> first_;  // the original's axes at the first term of a word
};

}  // namespace

std::vector<DotForm> dot_forms(const Compute& flat, kernel::DotSet dots, AxisSet in_windows) {
  std::vector<DotForm> forms;
  if (flat.factors().empty()) return forms;
  // Matrix registers have no masks for terms that do not exist.
  for (const kernel::DotSet kind : {kernel::kVectorDots, flat.domain.always() ? kernel::kMatrixDots : 0}) {
    const std::optional<DotUse> use = fastest_use(flat, dots & kind);
    if (use && !use->in_matrices()) forms.push_back(in_lanes(flat, *use));
    if (auto words = use && !flat.follows_data() ? WordWriter(flat, *use).run(in_windows) : std::nullopt)
      forms.push_back(*std::move(words));
  }
  return forms;
}

}  // namespace steppe::schedule::cpu
