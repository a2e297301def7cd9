#include "import/matrix_routines.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "ops/call.h"
#include "ops/elementwise.h"
#include "ops/small_matrices.h"
#include "ops/tridiagonal.h"

namespace steppe::import {
namespace {

// A pattern is an element type and then a letter for the size of each axis after the batch's. T is the first operand's
// type, R its real and C its complex counterpart, and I is int32.
using Patterns = std::vector<std::string_view>;
using Sizes = std::map<char, int64_t>;
using Parameters = std::vector<int64_t>;

// LAPACK counts in 32 bits.
constexpr int64_t kMaxCount = std::numeric_limits<std::int32_t>::max();

struct Signature {
  Patterns operands;
  Patterns results;
  Parameters highest;  // of each parameter
  // Sets the sizes that no operand has. If the others do not fit together, it gives what is expected of them.
  const char* (*relate)(Sizes&, const Parameters&) = nullptr;
};

const char* expect(bool holds, const char* what) { return holds ? nullptr : what; }

const char* fits_workspace(double rank, double elements) {
  return expect((5 * rank * (rank + 2)) + (2 * elements) < kMaxCount, "a matrix small enough for LAPACK's workspace");
}

const char* relate_svd(Sizes& size, const Parameters& parameters) {
  size['u'] = std::array{int64_t{0}, size['k'], size['m']}[parameters[0]];
  size['v'] = std::array{int64_t{0}, size['k'], size['n']}[parameters[0]];
  return parameters[0] == 0 ? nullptr : fits_workspace(size['k'], size['m'] * size['n']);
}

// Given m and n, k is the lesser and e is n - 1.
const std::map<std::string_view, Signature>& signatures() {
  static const std::map<std::string_view, Signature> kSignatures = {
      // Lower. The other triangle of the factor is zero.
      {"cholesky", {{"Tnn"}, {"Tnn"}, {1}}},
      // Left side, lower, unit diagonal, and neither, transposed or adjoint.
      {"triangular_solve",
       {{"Tnn", "Tab"},
        {"Tab"},
        {1, 1, 1, 2},
        [](Sizes& size, const Parameters& parameters) {
          return expect(size[parameters[0] != 0 ? 'a' : 'b'] == size['n'], "a right-hand side that fits the matrix");
        }}},
      // Gives both factors, the pivots from 0, and their permutation.
      {"lu", {{"Tmn"}, {"Tmn", "Ik", "Im"}}},
      // The length of the permutation.
      {"pivots_to_permutation",
       {{"Ij"},
        {"Ip"},
        {kMaxCount},
        [](Sizes& size, const Parameters& parameters) {
          size['p'] = parameters[0];
          return expect(size['j'] <= size['p'], "no more pivots than the permutation has elements");
        }}},
      // Whether to perturb a singular matrix. Takes the three diagonals from the lowest up.
      {"tridiagonal_solve", {{"Tn", "Tn", "Tn", "Tnb"}, {"Tnb"}, {1}}},
      {"qr", {{"Tmn"}, {"Tmn", "Tk"}}},
      // Columns count from 1.
      {"pivoted_qr", {{"Tmn", "In"}, {"Tmn", "In", "Tk"}}},
      {"householder_product",
       {{"Tmn", "Tj"},
        {"Tmn"},
        {},
        [](Sizes& size, const Parameters&) {
          return expect(size['j'] <= size['n'] && size['n'] <= size['m'],
                        "no more reflections than columns, and no more columns than rows");
        }}},
      // Left side, adjoint.
      {"householder_multiply",
       {{"Tmn", "Tj", "Tab"},
        {"Tab"},
        {1, 1},
        [](Sizes& size, const Parameters& parameters) {
          return expect(size['j'] <= size['k'] && size[parameters[0] != 0 ? 'a' : 'b'] == size['m'],
                        "no more reflections than rows or columns, and a factor that fits them");
        }}},
      {"hessenberg", {{"Tnn"}, {"Tnn", "Te"}}},
      // Lower.
      {"tridiagonal", {{"Tnn"}, {"Tnn", "Rn", "Re", "Te"}, {1}}},
      // Lower. The values ascend.
      {"eigh",
       {{"Tnn"},
        {"Tnn", "Rn"},
        {1},
        [](Sizes& size, const Parameters&) {
          return expect(2 * (size['n'] + 3) * size['n'] < kMaxCount, "a matrix small enough for LAPACK's workspace");
        }}},
      // No vectors, the leading ones or all; and QR iteration in place of divide and conquer.
      {"svd", {{"Tmn"}, {"Rk", "Tmu", "Tvn"}, {2, 1}, relate_svd}},
      // Left vectors, right vectors.
      {"eig",
       {{"Tnn"},
        {"Cn", "Cnl", "Cnr"},
        {1, 1},
        [](Sizes& size, const Parameters& parameters) -> const char* {
          size['l'] = parameters[0] * size['n'];
          size['r'] = parameters[1] * size['n'];
          return nullptr;
        }}},
      // Vectors.
      {"schur",
       {{"Tnn"},
        {"Tnn", "Tnv"},
        {1},
        [](Sizes& size, const Parameters& parameters) -> const char* {
          size['v'] = parameters[0] * size['n'];
          return nullptr;
        }}},
  };
  return kSignatures;
}

// Matches patterns with types.
class Binding {
 public:
  Binding(const RoutineOp& source, std::string_view first) : source_(source), element_(source.operand_type(0).element) {
    const TensorType& type = source.operand_type(0);
    if (first[0] == 'T' && !is_complex(element_) && !(is_float(element_) && is_native(element_))) {
      source.fail("operand 0 has type {}, expected floats of 16 bits or more, or complex numbers", to_string(type));
    }
    const size_t axes = first.size() - 1;
    if (type.shape.size() < axes) source.fail("operand 0 has type {}, expected {} or more axes", to_string(type), axes);
    batch_.assign(type.shape.begin(), type.shape.end() - static_cast<int64_t>(axes));
  }

  Sizes& sizes() { return sizes_; }

  void bind_operand(size_t i, std::string_view pattern) {
    const TensorType& type = source_.operand_type(i);
    const size_t rank = batch_.size() + pattern.size() - 1;
    if (type.shape.size() != rank) source_.fail("operand {} has type {}, expected {} axes", i, to_string(type), rank);
    for (size_t axis = batch_.size(); axis < rank; ++axis)
      sizes_.emplace(pattern[1 + axis - batch_.size()], type.shape[axis]);
    const TensorType expected = type_of(pattern);
    if (type != expected) source_.fail("operand {} has type {}, expected {}", i, to_string(type), to_string(expected));
  }

  TensorType type_of(std::string_view pattern) const {
    const bool is_double = part_type(element_) == ElementType::kFloat64;
    TensorType type{element_, batch_};
    if (pattern[0] == 'I') type.element = ElementType::kInt32;
    if (pattern[0] == 'R') type.element = part_type(element_);
    if (pattern[0] == 'C') type.element = is_double ? ElementType::kComplex128 : ElementType::kComplex64;
    double count = 1;
    for (const char letter : pattern.substr(1)) {
      type.shape.push_back(sizes_.at(letter));
      count *= static_cast<double>(std::max<int64_t>(type.shape.back(), 1));
    }
    // With room for padding.
    if (count > kMaxCount - 1024) source_.fail("the matrices of {} are too large for LAPACK", to_string(type));
    return type;
  }

 private:
  const RoutineOp& source_;
  ElementType element_;
  std::vector<int64_t> batch_;
  Sizes sizes_;
};

TensorType widened(TensorType type) { return {ops::widened(type.element), std::move(type.shape)}; }

ir::TensorId converted(const ops::Builder& builder, ir::TensorId tensor, ElementType element) {
  const ir::Type type = builder.graph.type_of(tensor);
  if (is_complex(element) || type.element == element) return tensor;
  return ops::map(builder, type.with(element), std::array{tensor},
                  [&](ir::Body& body, const auto& x) { return body.convert(x[0], element); });
}

// Those of the results' tensors. Only the batch of real matrices may vary.
std::vector<ir::Type> result_types(const RoutineOp& source, const Routine& routine) {
  const auto holds_complex = [](const TensorType& type) { return is_complex(type.element); };
  if (std::ranges::any_of(routine.results, holds_complex) || holds_complex(routine.operands[0]))
    source.require_fixed_sizes();
  const size_t batch_rank = routine.results.back().shape.size();
  for (ir::TensorId operand : source.operands) {
    for (size_t i = batch_rank; i < source.builder.shape_of(operand).size(); ++i)
      source.builder.fixed(source.builder.size_of(operand, i), "the sizes of its matrices");
  }
  std::vector<ir::Type> types(routine.results.size());
  std::ranges::transform(routine.results, types.begin(), storage_type);
  for (ir::Type& type : types) {
    for (size_t i = 0; i < batch_rank; ++i) type = type.with_size(i, source.builder.size_of(source.operands[0], i));
  }
  return types;
}

std::vector<ir::TensorId> add_work(const RoutineOp& source, Routine routine, std::span<const ir::TensorId> operands) {
  const std::vector<ir::Type> types = result_types(source, routine);
  if (auto unrolled = ops::unroll_routine(source.builder, routine, operands, types)) return *std::move(unrolled);
  if (auto solved = ops::solve_tridiagonal(source.builder, routine, operands)) return *std::move(solved);
  if (!types.back().varies()) return ops::call(source.builder, std::move(routine), operands);
  return ops::call(source.builder, {.name = routine.name, .parameters = routine.parameters}, operands, types);
}

}  // namespace

bool is_matrix_routine(std::string_view name) { return signatures().contains(name); }

std::vector<TypedTensor> call_matrix_routine(const RoutineOp& source, std::string_view name,
                                             const Parameters& parameters) {
  const Signature& signature = signatures().at(name);
  source.expect_count("parameters", parameters.size(), signature.highest.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i] >= 0 && parameters[i] <= signature.highest[i]) continue;
    source.fail("parameter {} is {}, expected 0 to {}", i, parameters[i], signature.highest[i]);
  }
  source.expect_count("operands", source.operands.size(), signature.operands.size());
  Binding binding(source, signature.operands[0]);
  Routine routine{.name = std::string(name), .parameters = parameters};
  std::vector<ir::TensorId> operands;
  std::vector<std::string> described;
  for (size_t i = 0; i < signature.operands.size(); ++i) {
    binding.bind_operand(i, signature.operands[i]);
    routine.operands.push_back(widened(source.operand_type(i)));
    operands.push_back(converted(source.builder, source.operands[i], routine.operands[i].element));
    described.push_back(to_string(source.operand_type(i)));
  }
  Sizes& size = binding.sizes();
  size['k'] = std::min(size['m'], size['n']);
  size['e'] = std::max<int64_t>(size['n'] - 1, 0);
  if (const char* expected = signature.relate == nullptr ? nullptr : signature.relate(size, parameters)) {
    source.fail("got {}, expected {}", fmt::join(described, " and "), expected);
  }

  std::vector<TypedTensor> results;
  for (const std::string_view pattern : signature.results) results.push_back({.type = binding.type_of(pattern)});
  results.push_back({.type = binding.type_of("I")});
  for (const TypedTensor& result : results) routine.results.push_back(widened(result.type));
  // Without room for the vectors, it finds only the values.
  const bool skips_vectors = name == "eigh" && !source.op.results.empty() && !source.needs_result(0);
  if (skips_vectors) routine.results[0].shape.back() = 0;
  const std::vector<ir::TensorId> tensors = add_work(source, std::move(routine), operands);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].tensor = skips_vectors && i == 0 ? source.blank_result(0)
                                                : converted(source.builder, tensors[i], results[i].type.element);
  }
  return results;
}

}  // namespace steppe::import
