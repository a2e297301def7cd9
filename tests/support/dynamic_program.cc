#include "support/dynamic_program.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/dice.h"

namespace steppe::test {
namespace {

using std::int64_t;
using Integers = std::vector<int64_t>;

constexpr int64_t kBatch = -1;
constexpr int64_t kLength = -2;
// At the largest sizes, so that the reference is quick.
constexpr double kMostElements = 30000;
constexpr double kMostTerms = 400000;

struct Size {
  int64_t largest = 1;
  bool is_dynamic = false;
};

struct Value {
  std::string name;
  std::vector<Size> sizes;
  std::string element = "f32";

  int64_t rank() const { return std::ssize(sizes); }
  double count() const {
    double product = 1;
    for (const Size& size : sizes) product *= static_cast<double>(size.largest);
    return product;
  }
  std::string type() const {
    std::string text = "tensor<";
    for (const Size& size : sizes) text += size.is_dynamic ? "?x" : fmt::format("{}x", size.largest);
    return text + element + ">";
  }
};

Integers range(int64_t begin, int64_t end) {
  Integers all;
  for (; begin < end; ++begin) all.push_back(begin);
  return all;
}

std::string array(const Integers& values) {
  return values.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(values, ", "));
}

std::string list(const Integers& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

std::string region_of(std::string_view op) {
  return fmt::format(
      "({{ ^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.{} %a, %b : tensor<f32>\n"
      "stablehlo.return %c : tensor<f32> }})",
      op);
}

class Writer {
 public:
  explicit Writer(uint64_t seed) : dice_(seed) {}

  DynamicText write() && {
    Integers shape{kBatch, kLength, dice_.pick<int64_t>({1, 3, 8, 16, 20})};
    if (dice_.percent(25)) std::swap(shape[1], shape[2]);
    Value x = argument(shape);
    std::vector<Value> results;
    using Step = Value (Writer::*)(const Value&);
    constexpr std::array<Step, 19> kSteps{
        &Writer::normalize, &Writer::project, &Writer::attend,  &Writer::transpose, &Writer::reverse,
        &Writer::pad,       &Writer::join,    &Writer::cut,     &Writer::merge,     &Writer::through_rows,
        &Writer::convolve,  &Writer::pool,    &Writer::running, &Writer::gather,    &Writer::scatter,
        &Writer::sort,      &Writer::mask,    &Writer::reduce,  &Writer::gram};
    for (int64_t left = dice_.between(1, 6); left > 0 && x.rank() > 0; --left) {
      x = (this->*kSteps[dice_.between(0, std::ssize(kSteps) - 1)])(x);
      if (dice_.percent(30)) x = op(dice_.pick({"abs", "negate"}), {x}, x.sizes);
      if (dice_.percent(15)) results.push_back(x);
    }
    results.push_back(x);
    text_.source = fmt::format(
        "func.func @main({}) -> ({}) {{\n{}  return {} : {}\n}}\n"
        "func.func private @sum(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {{\n"
        "  %c = stablehlo.add %a, %b : tensor<f32>\n  return %c : tensor<f32>\n}}\n",
        parameters_, types_of(results), body_, names_of(results), types_of(results));
    return std::move(text_);
  }

 private:
  static std::string names_of(const std::vector<Value>& values) {
    std::string text;
    for (const Value& value : values) text += (text.empty() ? "" : ", ") + value.name;
    return text;
  }

  static std::string types_of(const std::vector<Value>& values) {
    std::string text;
    for (const Value& value : values) text += (text.empty() ? "" : ", ") + value.type();
    return text;
  }

  Value argument(const Integers& shape, ElementType element = ElementType::kFloat32) {
    Value value{fmt::format("%arg{}", text_.arguments.size()), {}, element == ElementType::kInt32 ? "i32" : "f32"};
    for (int64_t size : shape) {
      value.sizes.push_back(size == kBatch    ? Size{DynamicText::kLargestBatch, true}
                            : size == kLength ? Size{DynamicText::kLargestLength, true}
                                              : Size{size});
    }
    text_.arguments.push_back({element, shape});
    parameters_ += fmt::format("{}{}: {}", parameters_.empty() ? "" : ", ", value.name, value.type());
    return value;
  }

  Value op(std::string_view name, const std::vector<Value>& operands, std::vector<Size> sizes,
           const std::string& attributes = "", const std::string& regions = "", std::string element = "f32") {
    Value result{fmt::format("%{}", next_++), std::move(sizes), std::move(element)};
    body_ += fmt::format("  {} = \"stablehlo.{}\"({}) {} {{{}}} : ({}) -> {}\n", result.name, name, names_of(operands),
                         regions, attributes, types_of(operands), result.type());
    return result;
  }

  Value integer_op(std::string_view name, const std::vector<Value>& operands, std::vector<Size> sizes,
                   const std::string& attributes = "") {
    return op(name, operands, std::move(sizes), attributes, "", "i32");
  }

  Value zero() { return op("constant", {}, {}, "value = dense<0.0> : tensor<f32>"); }
  Value number(int64_t value) {
    return integer_op("constant", {}, {{1}}, fmt::format("value = dense<{}> : tensor<1xi32>", value));
  }
  Value size_of(const Value& x, int64_t axis) {
    return integer_op("reshape", {integer_op("get_dimension_size", {x}, {}, fmt::format("dimension = {}", axis))},
                      {{1}});
  }
  std::vector<Value> sizes_of(const Value& x) {
    std::vector<Value> sizes;
    sizes.reserve(x.rank());
    for (int64_t axis = 0; axis < x.rank(); ++axis) sizes.push_back(size_of(x, axis));
    return sizes;
  }
  Value vector_of(const std::vector<Value>& numbers) {
    return integer_op("concatenate", numbers, {{std::ssize(numbers)}}, "dimension = 0");
  }
  Value spread(const Value& small, const Value& like, const Integers& axes) {
    return op("dynamic_broadcast_in_dim", {small, vector_of(sizes_of(like))}, like.sizes,
              "broadcast_dimensions = " + array(axes));
  }
  int64_t any_axis(const Value& x) { return dice_.between(0, x.rank() - 1); }

  Value reduce_along(const Value& x, int64_t axis, std::string_view combiner) {
    std::vector<Size> rest = x.sizes;
    rest.erase(rest.begin() + axis);
    return op("reduce", {x, zero()}, rest, "dimensions = " + array({axis}), region_of(combiner));
  }

  Value reduce(const Value& x) { return reduce_along(x, any_axis(x), "add"); }

  Value normalize(const Value& x) { return centered(x, dice_.percent(60) ? x.rank() - 1 : any_axis(x)); }

  Value centered(const Value& x, int64_t axis) {
    Integers others = range(0, x.rank());
    others.erase(others.begin() + axis);
    const Value total = reduce_along(x, axis, dice_.pick({"add", "maximum"}));
    return op("subtract", {x, spread(total, x, others)}, x.sizes);
  }

  Value dot(const Value& a, const Value& b, int64_t batch, const Integers& left, const Integers& right) {
    std::vector<Size> sizes(a.sizes.begin(), a.sizes.begin() + batch);
    for (const auto& [x, summed] : {std::pair(&a, &left), {&b, &right}}) {
      for (int64_t axis = batch; axis < x->rank(); ++axis) {
        if (std::ranges::count(*summed, axis) == 0) sizes.push_back(x->sizes[axis]);
      }
    }
    return op("dot_general", {a, b}, sizes,
              fmt::format("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
                          "rhs_batching_dimensions = {0}, lhs_contracting_dimensions = {1}, "
                          "rhs_contracting_dimensions = {2}>",
                          list(range(0, batch)), list(left), list(right)));
  }

  Value project(const Value& x) {
    const int64_t axis = dice_.percent(70) ? x.rank() - 1 : any_axis(x);
    const int64_t width = dice_.pick<int64_t>({1, 5, 16, 33});
    const auto [inputs, is_dynamic] = x.sizes[axis];
    const double terms = x.count() * static_cast<double>(width);
    if (is_dynamic || terms > kMostTerms || terms / static_cast<double>(inputs) > kMostElements) return x;
    const bool is_transposed = dice_.percent(50);
    const Value weights = argument(is_transposed ? Integers{width, inputs} : Integers{inputs, width});
    return dot(x, weights, 0, {axis}, {is_transposed ? 1 : 0});
  }

  Value attend(const Value& x) {
    if (x.rank() != 3) return x;
    const double terms = x.count() * static_cast<double>(x.sizes[1].largest);
    if (terms > kMostTerms || terms / static_cast<double>(x.sizes[2].largest) > kMostElements) return x;
    return dot(centered(dot(x, x, 1, {2}, {2}), 2), x, 1, {2}, {1});
  }

  // As a weight's gradient is.
  Value gram(const Value& x) {
    const auto last = static_cast<double>(x.sizes.back().largest);
    if (x.count() * last > kMostTerms || last * last > kMostElements) return x;
    return dot(x, op("abs", {x}, x.sizes), 0, range(0, x.rank() - 1), range(0, x.rank() - 1));
  }

  Value transpose(const Value& x) {
    const Integers order = dice_.permutation(x.rank());
    std::vector<Size> sizes;
    for (int64_t axis : order) sizes.push_back(x.sizes[axis]);
    return op("transpose", {x}, sizes, "permutation = " + array(order));
  }

  Value reverse(const Value& x) { return op("reverse", {x}, x.sizes, "dimensions = " + array({any_axis(x)})); }

  Value pad(const Value& x) {
    if (3 * x.count() > kMostElements) return x;
    const int64_t axis = any_axis(x);
    Integers low(x.rank());
    Integers high(x.rank());
    Integers interior(x.rank());
    low[axis] = dice_.between(0, 2);
    high[axis] = dice_.between(0, 2);
    interior[axis] = x.sizes[axis].is_dynamic ? 0 : dice_.between(0, 1);
    std::vector<Size> sizes = x.sizes;
    sizes[axis].largest += low[axis] + high[axis] + (interior[axis] * (sizes[axis].largest - 1));
    return op("pad", {x, zero()}, sizes,
              fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}", array(low),
                          array(high), array(interior)));
  }

  Value join(const Value& x) {
    if (3 * x.count() > kMostElements) return x;
    const int64_t axis = any_axis(x);
    const Value other = dice_.percent(50) ? op("abs", {x}, x.sizes) : cut_along(x, axis);
    std::vector<Size> sizes = x.sizes;
    sizes[axis].largest += other.sizes[axis].largest;
    return op("concatenate", dice_.percent(50) ? std::vector{x, other} : std::vector{other, x}, sizes,
              fmt::format("dimension = {}", axis));
  }

  Value cut(const Value& x) { return cut_along(x, any_axis(x)); }

  // Every other element, or the second half.
  Value cut_along(const Value& x, int64_t axis) {
    std::vector<Value> starts(x.rank(), number(0));
    std::vector<Value> strides(x.rank(), number(1));
    if (dice_.percent(50)) {
      strides[axis] = number(2);
    } else {
      const Value size = size_of(x, axis);
      starts[axis] = integer_op("divide", {size, number(2)}, {{1}});
    }
    std::vector<Size> sizes = x.sizes;
    sizes[axis].largest -= sizes[axis].largest / 2;
    const Value begin = vector_of(starts);
    const Value end = vector_of(sizes_of(x));
    return op("real_dynamic_slice", {x, begin, end, vector_of(strides)}, sizes);
  }

  Value merge_at(const Value& x, int64_t axis) {
    std::vector<Value> shape = sizes_of(x);
    std::vector<Size> sizes = x.sizes;
    shape[axis] = integer_op("multiply", {shape[axis], shape[axis + 1]}, {{1}});
    sizes[axis] = {sizes[axis].largest * sizes[axis + 1].largest, sizes[axis].is_dynamic || sizes[axis + 1].is_dynamic};
    shape.erase(shape.begin() + axis + 1);
    sizes.erase(sizes.begin() + axis + 1);
    return op("dynamic_reshape", {x, vector_of(shape)}, sizes);
  }

  Value merge(const Value& x) { return x.rank() < 2 ? x : merge_at(x, dice_.between(0, x.rank() - 2)); }

  // Works on batch and length as one dimension, and takes them apart again, perhaps the other way round.
  Value through_rows(const Value& x) {
    if (x.rank() != 3 || x.sizes[2].is_dynamic) return x;
    Value rows = merge_at(x, 0);
    if (rows.count() * 16 <= kMostTerms && dice_.percent(70)) {
      const int64_t width = x.sizes[2].largest;
      rows = dot(rows, argument({width, width}), 0, {1}, {0});
    }
    if (dice_.percent(40)) rows = dice_.percent(50) ? reverse(rows) : normalize(rows);
    std::vector<Value> shape = sizes_of(x);
    std::vector<Size> sizes = x.sizes;
    if (dice_.percent(25)) {
      std::swap(shape[0], shape[1]);
      std::swap(sizes[0], sizes[1]);
    }
    return op("dynamic_reshape", {rows, vector_of(shape)}, sizes);
  }

  // Along one dimension with a batch, or along two without.
  Value convolve(const Value& x) {
    const auto fixed = std::ranges::find(x.sizes, false, &Size::is_dynamic);
    if (x.rank() != 3 || fixed == x.sizes.end()) return x;
    const int64_t feature = fixed - x.sizes.begin();
    const int64_t features = dice_.pick<int64_t>({2, 16, 19});
    if (x.count() * static_cast<double>(features) * 6 > kMostTerms ||
        2 * x.count() * static_cast<double>(features) > kMostElements * static_cast<double>(fixed->largest))
      return x;
    const bool is_plane = dice_.percent(50);
    Value input = x;
    if (is_plane) {
      std::vector<Value> shape = sizes_of(x);
      shape.push_back(number(1));
      std::vector<Size> sizes = x.sizes;
      sizes.emplace_back();
      input = op("dynamic_reshape", {x, vector_of(shape)}, sizes);
    }
    std::vector<std::string> layout;
    Integers kernel{features, fixed->largest};
    Integers strides;
    Integers dilations;
    std::vector<std::string> padding;
    std::vector<Size> sizes = input.sizes;
    sizes[feature].largest = features;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      const bool is_batch = axis == (is_plane ? 3 : feature == 0 ? 1 : 0);
      layout.push_back(axis == feature ? "f" : is_batch ? "b" : std::to_string(strides.size()));
      if (axis == feature || is_batch) continue;
      const int64_t taps = kernel.emplace_back(dice_.between(1, 3));
      dilations.push_back(strides.empty() && dice_.percent(25) ? 2 : 1);
      strides.push_back(dice_.pick<int64_t>({1, 1, 2}));
      padding.push_back(fmt::format("[{}, {}]", taps / 2, (taps - 1) / 2));
      sizes[axis].largest = ((sizes[axis].largest - 1) * dilations.back() / strides.back()) + 1;
    }
    const Value y =
        op("convolution", {input, argument(kernel)}, sizes,
           fmt::format("dimension_numbers = #stablehlo.conv<[{0}]x[o, i, {1}]->[{0}]>, window_strides = {2}, "
                       "lhs_dilation = {3}, padding = dense<[{4}]> : tensor<{5}x2xi64>, "
                       "feature_group_count = 1, batch_group_count = 1",
                       fmt::join(layout, ", "), fmt::join(range(0, std::ssize(strides)), ", "), array(strides),
                       array(dilations), fmt::join(padding, ", "), strides.size()));
    return is_plane ? merge_at(y, 2) : y;
  }

  Value pool(const Value& x) {
    const int64_t axis = any_axis(x);
    Integers window(x.rank(), 1);
    Integers strides(x.rank(), 1);
    std::vector<std::string> padding(x.rank(), "[0, 0]");
    window[axis] = 3;
    strides[axis] = dice_.between(1, 2);
    padding[axis] = "[1, 1]";
    std::vector<Size> sizes = x.sizes;
    sizes[axis].largest = ((sizes[axis].largest - 1) / strides[axis]) + 1;
    return op("reduce_window", {x, zero()}, sizes,
              fmt::format("window_dimensions = {}, window_strides = {}, padding = dense<[{}]> : tensor<{}x2xi64>",
                          array(window), array(strides), fmt::join(padding, ", "), x.rank()),
              region_of(dice_.pick({"add", "maximum"})));
  }

  Value running(const Value& x) {
    const int64_t axis = any_axis(x);
    if (x.count() * static_cast<double>(x.sizes[axis].largest) > kMostTerms) return x;
    std::vector<Value> window(x.rank(), number(1));
    const Value ones = vector_of(window);
    window[axis] = size_of(x, axis);
    std::vector<Value> padding(2 * x.rank(), number(0));
    const Value reach = integer_op("subtract", {window[axis], number(1)}, {{1}});
    padding[(2 * axis) + dice_.between(0, 1)] = reach;
    const Value pairs = integer_op("reshape", {vector_of(padding)}, {{x.rank()}, {2}});
    const Value initial = zero();
    return op("custom_call", {x, initial, vector_of(window), ones, ones, ones, pairs}, x.sizes,
              "call_target_name = \"stablehlo.dynamic_reduce_window\", called_computations = [@sum]");
  }

  Value gather(const Value& x) { return gather_along(x, any_axis(x)); }

  Value gather_along(const Value& x, int64_t axis) {
    std::vector<Size> sizes = x.sizes;
    sizes[axis] = {DynamicText::kLargestLength, true};
    if (Value{"", sizes}.count() > kMostElements) return x;
    std::vector<Value> slice = sizes_of(x);
    slice[axis] = number(1);
    Integers kept = range(0, x.rank());
    kept.erase(kept.begin() + axis);
    const Value indices = argument({kLength, 1}, ElementType::kInt32);
    return op("dynamic_gather", {x, indices, vector_of(slice)}, sizes,
              fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = [{1}], "
                          "start_index_map = [{1}], index_vector_dim = 1>",
                          list(kept), axis));
  }

  Value scatter(const Value& x) {
    const int64_t axis = any_axis(x);
    const Value updates = gather_along(x, axis);
    if (updates.name == x.name) return x;
    Integers kept = range(0, x.rank());
    kept.erase(kept.begin() + axis);
    return op("scatter", {x, argument({kLength, 1}, ElementType::kInt32), updates}, x.sizes,
              fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, "
                          "inserted_window_dims = [{1}], scatter_dims_to_operand_dims = [{1}], index_vector_dim = 1>",
                          list(kept), axis),
              region_of("add"));
  }

  Value sort(const Value& x) {
    return op("sort", {x}, x.sizes, fmt::format("dimension = {}, is_stable = true", any_axis(x)),
              "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.compare LT, %a, %b, TOTALORDER : "
              "(tensor<f32>, tensor<f32>) -> tensor<i1>\nstablehlo.return %c : tensor<i1> })");
  }

  // Adds each element's distance from the end.
  Value mask(const Value& x) {
    const int64_t axis = any_axis(x);
    const Value places =
        op("dynamic_iota", {vector_of(sizes_of(x))}, x.sizes, fmt::format("iota_dimension = {}", axis));
    const Value end =
        op("convert", {integer_op("get_dimension_size", {x}, {}, fmt::format("dimension = {}", axis))}, {});
    return op("add", {x, op("subtract", {spread(end, x, {}), places}, x.sizes)}, x.sizes);
  }

  Dice dice_;
  DynamicText text_;
  std::string parameters_;
  std::string body_;
  int next_ = 0;
};

}  // namespace

std::vector<TensorType> DynamicText::arguments_at(int64_t batch, int64_t length) const {
  std::vector<TensorType> types = arguments;
  for (TensorType& type : types) {
    for (int64_t& size : type.shape) size = size == kBatch ? batch : size == kLength ? length : size;
  }
  return types;
}

DynamicText random_dynamic_program(uint64_t seed) { return Writer(seed).write(); }

}  // namespace steppe::test
