// The specification defines these ops by their decompositions. Narrow floats are computed in float32.
#include <bit>

#include "stablehlo/constraints.h"
#include "stablehlo/decomposition.h"

namespace steppe::stablehlo {
namespace {

class BatchNorm {
 public:
  // The first `checked` operands are the tensor and then vectors along its features.
  BatchNorm(OpChecker& checker, size_t checked)
      : checker_(checker),
        ops_(checker),
        type_(checker.operand(0)),
        working_(type_.element == ElementType::kFloat64 ? type_.element : ElementType::kFloat32),
        feature_(static_cast<int64_t>(checker.axis("feature_index", type_.shape.size()))) {
    for (size_t i = 1; i < checked; ++i) checker.expect_operand(i, {type_.element, {type_.shape[feature_]}});
    for (int64_t axis = 0; axis < std::ssize(type_.shape); ++axis) {
      if (axis == feature_) continue;
      other_axes_.push_back(axis);
      count_ *= static_cast<double>(type_.shape[axis]);
    }
  }

  void inference() { finish({normalized(operand(3), operand(4))}); }

  void training() {
    const ValueId mean = mean_of(operand(0));
    const ValueId deviation = centered(mean);
    const ValueId variance = mean_of(apply("multiply", deviation, deviation));
    finish({normalized(mean, variance), mean, variance});
  }

  void gradient() {
    checker_.expect_operand(4, type_);
    const ValueId grad = operand(4);
    const ValueId deviation = deviation_of(operand(3));
    const ValueId standard = apply("divide", centered(operand(2)), spread(deviation));
    const ValueId grad_scale = ops_.sum(apply("multiply", grad, standard), other_axes_);
    const ValueId grad_offset = ops_.sum(grad, other_axes_);
    const ValueId past_mean = apply("subtract", grad, spread(averaged(grad_offset)));
    const ValueId past_variance =
        apply("subtract", past_mean, apply("multiply", spread(averaged(grad_scale)), standard));
    finish({apply("multiply", spread(apply("divide", operand(1), deviation)), past_variance), grad_scale, grad_offset});
  }

 private:
  static Literal number(double value) { return splat({ElementType::kFloat64, {}}, std::bit_cast<uint64_t>(value)); }

  ValueId operand(size_t index) { return ops_.convert(ops_.operand(index), working_); }
  ValueId apply(std::string_view name, ValueId x, ValueId y) { return ops_.apply(name, {x, y}); }
  ValueId spread(ValueId vector) { return ops_.broadcast(vector, type_.shape, {feature_}); }
  ValueId averaged(ValueId sum) { return apply("divide", sum, for_each_feature(number(count_))); }
  ValueId mean_of(ValueId x) { return averaged(ops_.sum(x, other_axes_)); }

  ValueId centered(ValueId mean) {
    const ValueId x = operand(0);
    return apply("subtract", x, spread(mean));
  }

  ValueId for_each_feature(const Literal& scalar) {
    return ops_.broadcast(ops_.convert(ops_.constant(scalar), working_), {type_.shape[feature_]}, {});
  }

  ValueId deviation_of(ValueId variance) {
    const Op& op = checker_.op();
    const double* plain = checker_.has("epsilon") ? std::get_if<double>(&op.attributes.at("epsilon")) : nullptr;
    return ops_.apply(
        "sqrt", {apply("add", variance, for_each_feature(plain != nullptr ? number(*plain) : op.literal("epsilon")))});
  }

  ValueId normalized(ValueId mean, ValueId variance) {
    const ValueId standard = ops_.apply("divide", {centered(mean), spread(deviation_of(variance))});
    return ops_.apply("add", {apply("multiply", spread(operand(1)), standard), spread(operand(2))});
  }

  void finish(std::vector<ValueId> results) {
    for (ValueId& result : results) result = ops_.convert(result, type_.element);
    ops_.finish(std::move(results));
  }

  OpChecker& checker_;
  Decomposition ops_;
  TensorType type_;
  ElementType working_;
  int64_t feature_;
  std::vector<int64_t> other_axes_;
  double count_ = 1;  // of the elements of one feature
};

}  // namespace

void decompose_batch_norm_grad(OpChecker& checker) { BatchNorm(checker, 4).gradient(); }
void decompose_batch_norm_inference(OpChecker& checker) { BatchNorm(checker, 5).inference(); }
void decompose_batch_norm_training(OpChecker& checker) { BatchNorm(checker, 3).training(); }

}  // namespace steppe::stablehlo
