// What the rewrites share: a walk that copies a function op by op, and knows what stands for each of its values.
#pragma once

#include "legalize/builder.h"

namespace steppe::legalize {

class Rewriter {
 public:
  explicit Rewriter(const stablehlo::Function& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  stablehlo::Function run();

 protected:
  // Adds the op's replacement, and gives the parts of all its results in one list. A part may have rank 0 where the
  // result is a splat.
  virtual Values rewrite(const Op& op) = 0;

  // A value is carried in one or more parts, and is whole where it crosses the boundary of `main` or of a routine.
  virtual Types part_types(const TensorType& type) const { return {type}; }
  virtual Values to_parts(Value whole) { return {whole}; }
  virtual Value to_whole(const Values& parts, const TensorType& /*type*/) { return parts[0]; }

  Builder& builder() { return builder_; }
  // The function whose ops are being copied.
  const stablehlo::Function& source() const { return *frame_.source; }

  // These take values of the source, and list the parts of each in turn.
  using Ids = std::vector<stablehlo::ValueId>;
  const TensorType& type_of(stablehlo::ValueId value) const { return frame_.source->value_types[value]; }
  const Values& parts_of(stablehlo::ValueId value) const { return frame_.parts[value]; }
  Values parts_of(const Ids& values) const;
  Types part_types_of(const Ids& values) const;
  bool touches(const Op& op, bool (*is_wanted)(ElementType)) const;

  // The same op on the parts of its values, or on the whole ones if it is a routine.
  Values copy(const Op& op);
  stablehlo::Region copy(const stablehlo::Region& region);

  // These add the ops in place, and give the parts of the results.
  Values splice(const stablehlo::Region& region, const Values& arguments);
  Values splice(const stablehlo::Function& callee, const Values& arguments);

 private:
  struct Frame {
    const stablehlo::Function* source;
    std::vector<Values> parts;
    std::shared_ptr<const std::string> origin;  // of the call
  };

  void bind(const Ids& values, const Values& parts);
  Values parts_from(const Values& wholes);
  Values wholes_of(const Ids& values);
  Types whole_types_of(const Ids& values) const;

  Frame frame_;
  stablehlo::Function target_;
  Builder builder_;
};

// Whether the op moves elements without looking at them.
bool moves_elements(const Op& op);
// Whether the op calls code that takes every type as it is stored.
bool is_routine(const Op& op);

}  // namespace steppe::legalize
