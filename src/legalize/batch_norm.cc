// The specification's formulas, in float32 or wider.
#include "legalize/elementwise.h"
#include "legalize/expansions.h"

namespace steppe::legalize {
namespace {

class Batch {
 public:
  explicit Batch(const Site& site)
      : site_(site),
        shape_(site.operands[0].shape()),
        feature_axis_(site.op.integer("feature_index")),
        type_(site.operands[0].element() == ElementType::kFloat64 ? ElementType::kFloat64 : ElementType::kFloat32) {}

  Value operand(size_t index) const { return convert(site_.operands[index], type_); }

  // Between the whole batch and one value for each feature.
  Value everywhere(Value by_feature) const { return broadcast(by_feature, shape_, {feature_axis_}); }
  Value total(Value x) const { return sum(x, axes_except(shape_.size(), {feature_axis_})); }
  Value average(Value total) const {
    double count = 1;
    for (const int64_t axis : axes_except(shape_.size(), {feature_axis_})) count *= static_cast<double>(shape_[axis]);
    return total / count;
  }

  Value deviation(Value variance) const { return sqrt(variance + std::get<double>(site_.op.attributes.at("epsilon"))); }

  // Scale and offset are operands 1 and 2.
  Value normalize(Value centered, Value variance) const {
    return (centered * everywhere(operand(1) / deviation(variance))) + everywhere(operand(2));
  }

  Values results(Values wide) const {
    for (size_t i = 0; i < wide.size(); ++i) wide[i] = convert(wide[i], site_.results[i].element);
    return wide;
  }

 private:
  const Site& site_;
  Integers shape_;
  int64_t feature_axis_;
  ElementType type_;
};

}  // namespace

Values expand_batch_norm_inference(const Site& site) {
  const Batch batch(site);
  return batch.results({batch.normalize(batch.operand(0) - batch.everywhere(batch.operand(3)), batch.operand(4))});
}

Values expand_batch_norm_training(const Site& site) {
  const Batch batch(site);
  const Value mean = batch.average(batch.total(batch.operand(0)));
  const Value centered = batch.operand(0) - batch.everywhere(mean);
  const Value variance = batch.average(batch.total(centered * centered));
  return batch.results({batch.normalize(centered, variance), mean, variance});
}

Values expand_batch_norm_grad(const Site& site) {
  const Batch batch(site);
  const Value deviation = batch.deviation(batch.operand(3));
  const Value centered = batch.operand(0) - batch.everywhere(batch.operand(2));
  const Value gradient = batch.operand(4);
  const Value of_offset = batch.total(gradient);
  const Value of_scale = batch.total(gradient * centered) / deviation;
  const Value residual = gradient - batch.everywhere(batch.average(of_offset)) -
                         (centered * batch.everywhere(batch.average(of_scale) / deviation));
  return batch.results({residual * batch.everywhere(batch.operand(1) / deviation), of_scale, of_offset});
}

}  // namespace steppe::legalize
