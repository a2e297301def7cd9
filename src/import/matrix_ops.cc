#include "import/matrix_ops.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/text.h"
#include "import/matrix_routines.h"
#include "ops/elementwise.h"

namespace steppe::import {
namespace {

// Empty where a result holds only what LAPACK leaves behind.
using Results = std::vector<std::optional<TypedTensor>>;
using Parameters = std::vector<int64_t>;

Results with_status(const RoutineOp& source, std::string_view name, const Parameters& parameters = {}) {
  const std::vector<TypedTensor> results = call_matrix_routine(source, name, parameters);
  return {results.begin(), results.end()};
}

Results without_status(const RoutineOp& source, std::string_view name, const Parameters& parameters = {}) {
  Results results = with_status(source, name, parameters);
  results.pop_back();
  return results;
}

Parameters parse_parameters(const RoutineOp& source, std::string_view text) {
  Parameters parameters;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string item(rest.substr(0, rest.find(',')));
    const char* end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, parameters.emplace_back());
    if (error != std::errc() || stop != end) {
      source.fail("backend_config is {}, expected whole numbers with commas between them", quote(text));
    }
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
  }
  return parameters;
}

// The place in `letters` of the one whose code the attribute holds.
int64_t choice(const RoutineOp& source, std::string_view attribute, std::string_view letters) {
  const int64_t code = source.op.integer(attribute);
  const auto* found = std::ranges::find(letters, code);
  if (found == letters.end()) source.fail("{} is {}, expected the code of a letter of {}", attribute, code, letters);
  return found - letters.begin();
}

int64_t flag(const RoutineOp& source, std::string_view attribute) { return source.op.integer(attribute) != 0 ? 1 : 0; }

bool is_real(const RoutineOp& source) { return !is_complex(source.operand_type(0).element); }

std::optional<TypedTensor> only_if(bool wanted, const std::optional<TypedTensor>& result) {
  return wanted ? result : std::nullopt;
}

Results getrf(const RoutineOp& source) {
  Results results = with_status(source, "lu");
  TypedTensor& pivots = *results[1];
  const ir::Type type = source.builder.graph.type_of(pivots.tensor);
  pivots.tensor = ops::map(source.builder, type, std::array{pivots.tensor}, [](ir::Body& body, const auto& x) {
    return body.apply(ScalarOp::kAdd, {x[0], body.constant(ElementType::kInt32, 1)});
  });
  return {results[0], pivots, results[3]};
}

Results singular_values(const RoutineOp& source, bool iterates) {
  const int64_t mode = choice(source, "mode", "NSA");
  const Results results = with_status(source, "svd", {mode, iterates});
  return {std::nullopt, results[0], only_if(mode != 0, results[1]), only_if(mode != 0, results[2]), results[3]};
}

Results geev(const RoutineOp& source) {
  const Parameters sides = {choice(source, "compute_left", "NV"), choice(source, "compute_right", "NV")};
  Results results = with_status(source, "eig", sides);
  for (size_t side = 0; side < 2; ++side) results[1 + side] = only_if(sides[side] != 0, results[1 + side]);
  if (!is_real(source)) return results;
  const TypedTensor values = *results[0];
  const auto part = [&](int64_t index) {
    const TensorType type{part_type(values.type.element), values.type.shape};
    const auto element = [&](ir::Compute& compute, std::vector<ir::Expr> indices) {
      indices.emplace_back(index);
      return source.builder.graph.load(compute, values.tensor, std::move(indices));
    };
    return TypedTensor{source.builder.define(type, element), type};
  };
  return {part(0), part(1), results[1], results[2], results[3]};
}

Results gees(const RoutineOp& source) {
  choice(source, "sort", "N");
  const int64_t vectors = choice(source, "mode", "NV");
  Results results = with_status(source, "schur", {vectors});
  results[1] = only_if(vectors != 0, results[1]);
  // The eigenvalues, and the count of those that were selected.
  results.insert(results.begin() + 2, is_real(source) ? 3 : 2, std::nullopt);
  return results;
}

Results gehrd(const RoutineOp& source) {
  Results results = with_status(source, "hessenberg");
  const int64_t size = source.operand_type(0).shape.back();
  if (source.op.integer("low") != 1 || source.op.integer("high") != size) {
    source.fail("low and high are {} and {}, expected 1 and {}", source.op.integer("low"), source.op.integer("high"),
                size);
  }
  return results;
}

Results gtsv(const RoutineOp& source) {
  Results results = with_status(source, "tridiagonal_solve", {0});
  results.insert(results.begin(), 3, std::nullopt);
  return results;
}

Results trsm(const RoutineOp& source) {
  return without_status(source, "triangular_solve",
                        {choice(source, "side", "RL"), choice(source, "uplo", "UL"), choice(source, "diag", "NU"),
                         choice(source, "trans_x", "NTC")});
}

Results ormqr(const RoutineOp& source) {
  return without_status(source, "householder_multiply", {flag(source, "left"), flag(source, "transpose")});
}

Results syevd(const RoutineOp& source) {
  choice(source, "mode", "VN");
  return with_status(source, "eigh", {choice(source, "uplo", "UL")});
}

Results sytrd(const RoutineOp& source) { return with_status(source, "tridiagonal", {choice(source, "uplo", "UL")}); }
Results potrf(const RoutineOp& source) { return with_status(source, "cholesky", {choice(source, "uplo", "UL")}); }
Results geqrf(const RoutineOp& source) { return without_status(source, "qr"); }
Results orgqr(const RoutineOp& source) { return without_status(source, "householder_product"); }

// After the triangle come whether to sort, and limits for an iteration of XLA's own.
Results xla_eigh(const RoutineOp& source) {
  const std::string_view config = source.op.text("backend_config");
  return without_status(source, "eigh", parse_parameters(source, config.substr(0, config.find(','))));
}

using Adapter = Results (*)(const RoutineOp&);

Adapter adapter_for(std::string target) {
  static const std::map<std::string_view, Adapter> kAdapters = {
      {"Eigh", xla_eigh},
      {"LuDecomposition", [](const RoutineOp& source) { return without_status(source, "lu"); }},
      {"ProductOfElementaryHouseholderReflectors", orgqr},
      {"Qr", geqrf},
      {"lapack_?gees_ffi", gees},
      {"lapack_?geev_ffi", geev},
      {"lapack_?gehrd_ffi", gehrd},
      {"lapack_?geqp3_ffi", [](const RoutineOp& source) { return without_status(source, "pivoted_qr"); }},
      {"lapack_?geqrf_ffi", geqrf},
      {"lapack_?gesdd_ffi", [](const RoutineOp& source) { return singular_values(source, false); }},
      {"lapack_?gesvd_ffi", [](const RoutineOp& source) { return singular_values(source, true); }},
      {"lapack_?getrf_ffi", getrf},
      {"lapack_?gtsv_ffi", gtsv},
      {"lapack_?heevd_ffi", syevd},
      {"lapack_?hetrd_ffi", sytrd},
      {"lapack_?orgqr_ffi", orgqr},
      {"lapack_?ormqr_ffi", ormqr},
      {"lapack_?potrf_ffi", potrf},
      {"lapack_?syevd_ffi", syevd},
      {"lapack_?sytrd_ffi", sytrd},
      {"lapack_?trsm_ffi", trsm},
      {"lapack_?ungqr_ffi", orgqr},
      {"lapack_?unmqr_ffi", ormqr},
      {"tridiagonal_solve_perturbed_ffi",
       [](const RoutineOp& source) { return without_status(source, "tridiagonal_solve", {1}); }},
  };
  // That letter repeats what the operands' type says.
  constexpr std::string_view kPrefix = "lapack_";
  if (target.starts_with(kPrefix) && target.find_first_of("sdcz", kPrefix.size()) == kPrefix.size()) {
    target[kPrefix.size()] = '?';
  }
  const auto found = kAdapters.find(target);
  return found == kAdapters.end() ? nullptr : found->second;
}

std::optional<Results> results_of(const RoutineOp& source) {
  const stablehlo::Op& op = source.op;
  if (op.name == "cholesky") return without_status(source, op.name, {flag(source, "lower")});
  if (op.name == "triangular_solve") {
    const std::string& transpose = op.text("transpose_a");
    return without_status(source, op.name,
                          {flag(source, "left_side"), flag(source, "lower"), flag(source, "unit_diagonal"),
                           transpose == "ADJOINT" ? 2 : int{transpose == "TRANSPOSE"}});
  }
  if (op.name != "custom_call") return std::nullopt;
  constexpr std::string_view kOurs = "steppe_";
  const std::string& target = op.text("call_target_name");
  if (target.starts_with(kOurs) && is_matrix_routine(target.substr(kOurs.size()))) {
    return without_status(source, target.substr(kOurs.size()), parse_parameters(source, op.text("backend_config")));
  }
  const Adapter adapter = adapter_for(target);
  return adapter == nullptr ? std::nullopt : std::optional(adapter(source));
}

}  // namespace

std::optional<std::vector<ir::TensorId>> import_matrix_op(const RoutineOp& source) {
  const std::optional<Results> results = results_of(source);
  if (!results) return std::nullopt;
  source.expect_count("results", source.op.results.size(), results->size());
  std::vector<ir::TensorId> tensors;
  for (const std::optional<TypedTensor>& result : *results) {
    const size_t i = tensors.size();
    if (result) source.expect_result(i, result->type);
    if (!result && source.needs_result(i)) {
      source.fail("result {} is used, but holds nothing that is computed here", i);
    }
    tensors.push_back(result ? result->tensor : source.blank_result(i));
  }
  return tensors;
}

}  // namespace steppe::import
