#include <algorithm>
#include <array>
#include <limits>

#include "stablehlo/constraints.h"
#include "stablehlo/decomposition.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/op_checker.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

using Integers = std::vector<int64_t>;

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const std::vector<std::string>& check_precision(OpChecker& checker) {
  using Names = std::vector<std::string>;
  checker.set_default("precision_config", Names());
  auto* precisions = std::get_if<Names>(&checker.op().attributes.at("precision_config"));
  if (precisions == nullptr) checker.fail("precision_config is not a list of names");
  if (precisions->empty()) precisions->assign(2, "DEFAULT");
  if (precisions->size() != 2) {
    checker.fail("precision_config has {}, expected 2", counted(precisions->size(), "element"));
  }
  for (const std::string& precision : *precisions) {
    checker.expect_one_of("a precision", precision, {"DEFAULT", "HIGH", "HIGHEST"});
  }
  return *precisions;
}

// Producers ask for an accumulator through the result's element type, so it may differ from the operands'.
void expect_product(const OpChecker& checker, Integers shape) {
  for (size_t i = 0; i < 2; ++i) {
    const ElementType operand = checker.operand(i).element;
    if (is_float(operand)) checker.expect_elements("the result", checker.result(), Elements::kInexact);
    if (is_complex(operand) && !is_complex(checker.result().element)) {
      checker.fail("the result has type {}, expected complex elements", spell(checker.result()));
    }
  }
  checker.expect_result({checker.result().element, std::move(shape)});
}

void check_algorithm(OpChecker& checker, const std::vector<std::string>& precisions) {
  constexpr std::array kCounts{"lhs_component_count", "rhs_component_count", "num_primitive_operations"};
  constexpr std::array kTypes{"lhs_precision_type", "rhs_precision_type", "accumulation_type"};
  const auto is_given = [&](const char* name) { return checker.has(name); };
  if (std::ranges::none_of(kCounts, is_given) && std::ranges::none_of(kTypes, is_given)) return;
  for (const char* count : kCounts) checker.integer(count, 1, std::numeric_limits<std::int32_t>::max());
  for (const char* type : kTypes) checker.op().text(type);
  for (const std::string& precision : precisions)
    checker.expect_one_of("a precision beside an algorithm", precision, {"DEFAULT"});
}

// One that multiplies once rounds its operands. One that takes them apart comes near float32, which serves for it, as
// it does for a narrower accumulator.
void apply_algorithm(OpChecker& checker) {
  Op& op = checker.op();
  if (!checker.has("accumulation_type")) return;
  Decomposition steps(checker);
  for (size_t i = 0; i < 2; ++i) {
    const ElementType given = steps.type_of(op.operands[i]).element;
    if (!is_float(given)) continue;
    const std::optional<ElementType> rounded =
        element_type_named(op.text(i == 0 ? "lhs_precision_type" : "rhs_precision_type"));
    if (rounded && is_float(*rounded) && *rounded != given && op.integer("num_primitive_operations") == 1)
      op.operands[i] = steps.convert(steps.convert(op.operands[i], *rounded), given);
    if (op.text("accumulation_type") == "f64") op.operands[i] = steps.convert(op.operands[i], ElementType::kFloat64);
  }
}

// The axes of one operand of dot_general.
struct DotAxes {
  Integers batching;
  Integers contracting;
  Integers free_extents;
};

DotAxes check_dot_axes(OpChecker& checker, std::string_view side, const TensorType& operand) {
  const auto list = [&](std::string_view role) {
    const std::string name = fmt::format("{}_{}_dimensions", side, role);
    checker.set_default(name, Integers());
    return checker.op().integers(name);
  };
  DotAxes axes{.batching = list("batching"), .contracting = list("contracting")};
  const Integers used = joined(axes.batching, axes.contracting);
  checker.expect_axes(fmt::format("the {} batching and contracting dimensions", side), used, operand.shape.size());
  axes.free_extents = without_axes(operand.shape, used);
  return axes;
}

Integers matching_extents(const OpChecker& checker, std::string_view role, const Integers& lhs_axes,
                          const Integers& rhs_axes) {
  const auto extents = [&](size_t operand, const Integers& axes) {
    Integers result;
    for (const int64_t axis : axes) result.push_back(checker.operand(operand).shape[axis]);
    return result;
  };
  Integers lhs = extents(0, lhs_axes);
  const Integers rhs = extents(1, rhs_axes);
  if (lhs != rhs) {
    checker.fail("the rhs {} dimensions have sizes {}, expected {} as in the lhs", role, spell(rhs), spell(lhs));
  }
  return lhs;
}

// The axes of one tensor of a convolution. For the kernel, `batch` holds the output features.
struct ConvolutionAxes {
  int64_t batch;
  int64_t feature;
  Integers spatial;
};

ConvolutionAxes check_convolution_axes(OpChecker& checker, std::string_view tensor, std::string_view batch,
                                       std::string_view feature, size_t rank) {
  const std::string spatial = fmt::format("{}_spatial_dimensions", tensor);
  checker.set_default(spatial, Integers());
  ConvolutionAxes axes{checker.op().integer(batch), checker.op().integer(feature), checker.integers(spatial, rank - 2)};
  checker.expect_axes(fmt::format("the {} dimensions", tensor), joined({axes.batch, axes.feature}, axes.spatial), rank);
  return axes;
}

// Gives the number of batch groups.
int64_t check_groups(OpChecker& checker, const ConvolutionAxes& input, const ConvolutionAxes& kernel) {
  const auto group_count = [&](std::string_view name) {
    checker.set_default(name, int64_t{1});
    return checker.integer(name, 1, kMaxSize);
  };
  const int64_t feature_groups = group_count("feature_group_count");
  const int64_t batch_groups = group_count("batch_group_count");
  if (feature_groups > 1 && batch_groups > 1) {
    checker.fail("feature_group_count is {} and batch_group_count is {}, expected one of them to be 1", feature_groups,
                 batch_groups);
  }
  const auto expect_split = [&](int64_t extent, std::string_view what, int64_t groups) {
    if (extent % groups != 0) checker.fail("got {} {}, expected a multiple of the {} groups", extent, what, groups);
  };
  const Integers& lhs = checker.operand(0).shape;
  const Integers& rhs = checker.operand(1).shape;
  expect_split(lhs[input.batch], "batch elements", batch_groups);
  expect_split(lhs[input.feature], "input features", feature_groups);
  expect_split(rhs[kernel.batch], "output features", feature_groups * batch_groups);
  if (rhs[kernel.feature] != lhs[input.feature] / feature_groups) {
    checker.fail("the kernel has {}, expected {} for {} in {}", counted(rhs[kernel.feature], "input feature"),
                 lhs[input.feature] / feature_groups, counted(lhs[input.feature], "feature"),
                 counted(feature_groups, "group"));
  }
  return batch_groups;
}

// Gives the number of windows along each spatial axis.
Integers check_windows(OpChecker& checker, const ConvolutionAxes& input, const ConvolutionAxes& kernel) {
  const size_t count = input.spatial.size();
  const auto list = [&](std::string_view name, size_t size, int64_t fallback, int64_t lowest, int64_t highest) {
    checker.set_default(name, Integers(size, fallback));
    return checker.integers(name, size, lowest, highest);
  };
  const Integers strides = list("window_strides", count, 1, 1, kMaxWindowStep);
  const Integers lhs_dilation = list("lhs_dilation", count, 1, 1, kMaxWindowStep);
  const Integers rhs_dilation = list("rhs_dilation", count, 1, 1, kMaxWindowStep);
  const Integers padding = list("padding", 2 * count, 0, -kMaxSize, kMaxSize);
  list("window_reversal", count, 0, 0, 1);

  const Integers& lhs = checker.operand(0).shape;
  const Integers& rhs = checker.operand(1).shape;
  std::vector<double> input_spans(lhs.begin(), lhs.end());
  std::vector<double> kernel_spans(rhs.begin(), rhs.end());
  for (size_t i = 0; i < count; ++i) {
    const auto longest_step = static_cast<double>(std::max({strides[i], lhs_dilation[i], rhs_dilation[i]}));
    input_spans[input.spatial[i]] = std::max(
        longest_step, padded_span(lhs[input.spatial[i]], lhs_dilation[i], padding[2 * i], padding[(2 * i) + 1]));
    kernel_spans[kernel.spatial[i]] = padded_span(rhs[kernel.spatial[i]], rhs_dilation[i], 0, 0);
  }
  checker.expect_addressable("the padded and dilated input", input_spans);
  checker.expect_addressable("the dilated kernel", kernel_spans);

  Integers windows(count);
  for (size_t i = 0; i < count; ++i) {
    const int64_t padded = padding[2 * i] + dilated(lhs[input.spatial[i]], lhs_dilation[i]) + padding[(2 * i) + 1];
    const int64_t window = dilated(rhs[kernel.spatial[i]], rhs_dilation[i]);
    windows[i] = padded == 0 || window > padded ? 0 : ((padded - window) / strides[i]) + 1;
  }
  return windows;
}

}  // namespace

void check_dot_general(OpChecker& checker) {
  check_algorithm(checker, check_precision(checker));
  const DotAxes lhs = check_dot_axes(checker, "lhs", checker.operand(0));
  const DotAxes rhs = check_dot_axes(checker, "rhs", checker.operand(1));
  const Integers batch = matching_extents(checker, "batching", lhs.batching, rhs.batching);
  matching_extents(checker, "contracting", lhs.contracting, rhs.contracting);
  expect_product(checker, joined(joined(batch, lhs.free_extents), rhs.free_extents));
  apply_algorithm(checker);
}

void check_dot(OpChecker& checker) {
  for (size_t i = 0; i < 2; ++i) {
    const size_t rank = checker.operand(i).shape.size();
    if (rank != 1 && rank != 2) checker.fail("operand {} has rank {}, expected 1 or 2", i, rank);
  }
  checker.set("lhs_contracting_dimensions", Integers{std::ssize(checker.operand(0).shape) - 1});
  checker.set("rhs_contracting_dimensions", Integers{0});
  check_dot_general(checker);
  checker.op().name = "dot_general";
}

void check_convolution(OpChecker& checker) {
  const TensorType& lhs = checker.operand(0);
  const TensorType& rhs = checker.operand(1);
  const size_t rank = lhs.shape.size();
  if (rank < 2) checker.fail("the input has rank {}, expected 2 or more", rank);
  if (rhs.shape.size() != rank)
    checker.fail("the kernel has rank {}, expected {} as the input", rhs.shape.size(), rank);
  checker.expect_operand(1, {lhs.element, rhs.shape});
  check_precision(checker);

  const ConvolutionAxes input =
      check_convolution_axes(checker, "input", "input_batch_dimension", "input_feature_dimension", rank);
  const ConvolutionAxes kernel = check_convolution_axes(checker, "kernel", "kernel_output_feature_dimension",
                                                        "kernel_input_feature_dimension", rank);
  const ConvolutionAxes output =
      check_convolution_axes(checker, "output", "output_batch_dimension", "output_feature_dimension", rank);
  const int64_t batch_groups = check_groups(checker, input, kernel);
  const Integers windows = check_windows(checker, input, kernel);

  Integers shape(rank);
  shape[output.batch] = lhs.shape[input.batch] / batch_groups;
  shape[output.feature] = rhs.shape[kernel.batch];
  for (size_t i = 0; i < windows.size(); ++i) shape[output.spatial[i]] = windows[i];
  expect_product(checker, std::move(shape));
}

}  // namespace steppe::stablehlo
