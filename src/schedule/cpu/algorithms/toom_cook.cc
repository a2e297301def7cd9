#include "schedule/cpu/algorithms/toom_cook.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace steppe::schedule::cpu {
namespace {

using ir::ScalarId;
using Row = std::vector<double>;

// The last point is infinity. The others come in pairs of opposite sign, which share half of their arithmetic. Those
// of the six lie on both sides of 1, so their powers stay near 1, and are still exact.
Row finite_points(int points) {
  STEPPE_INVARIANT(points == 4 || points == 6);
  return points == 4 ? Row{0, 1, -1} : Row{0, 0.625, -0.625, 1.5, -1.5};
}

// The coefficients of the polynomial with these roots, lowest first.
Row with_roots(const Row& roots, int length) {
  Row coefficients(length);
  coefficients[0] = 1;
  for (double root : roots) {
    for (int i = length - 1; i >= 0; --i)
      coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - (root * coefficients[i]);
  }
  return coefficients;
}

ScalarId weighted_sum(ir::Body& body, const Row& weights, std::span<const ScalarId> values) {
  using enum ScalarOp;
  // Starting from a term of weight 1 saves a multiplication.
  const auto unit = std::ranges::find(weights, 1.0);
  const size_t first = unit - weights.begin();
  std::optional<ScalarId> sum = unit == weights.end() ? std::nullopt : std::optional(values[first]);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    const ScalarId weight = body.number(body[values[i]].type, weights[i]);
    if (!sum) {
      sum = body.apply(kMultiply, {weight, values[i]});
    } else if (std::abs(weights[i]) == 1) {
      sum = body.apply(weights[i] > 0 ? kAdd : kSubtract, {*sum, values[i]});
    } else {
      sum = body.apply(kMultiplyAdd, {weight, values[i], *sum});
    }
  }
  STEPPE_INVARIANT(sum.has_value());
  return *sum;
}

Row every_other(Row row, size_t first) {
  for (size_t i = 1 - first; i < row.size(); i += 2) row[i] = 0;
  return row;
}

// Whether the second row is the first with its odd entries negated.
bool are_mirrored(const Row& first, const Row& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (second[i] != (i % 2 == 0 ? first[i] : -first[i])) return false;
  }
  return true;
}

std::vector<ScalarId> multiply(ir::Body& body, const Matrix& matrix, std::span<const ScalarId> values) {
  using enum ScalarOp;
  std::vector<ScalarId> results;
  for (size_t i = 0; i < matrix.size(); ++i) {
    Row row = matrix[i];
    if (i + 1 < matrix.size() && are_mirrored(row, matrix[i + 1])) {
      const ScalarId even = weighted_sum(body, every_other(row, 0), values);
      const ScalarId odd = weighted_sum(body, every_other(row, 1), values);
      results.insert(results.end(), {body.apply(kAdd, {even, odd}), body.apply(kSubtract, {even, odd})});
      ++i;
      continue;
    }
    // Sums and differences of a pair of points serve several rows.
    std::vector<ScalarId> paired(values.begin(), values.end());
    for (size_t j = 1; j + 2 < row.size(); j += 2) {
      if (row[j] == 0 || std::abs(row[j]) != std::abs(row[j + 1])) continue;
      paired[j] = body.apply(row[j] == row[j + 1] ? kAdd : kSubtract, {values[j], values[j + 1]});
      row[j + 1] = 0;
    }
    results.push_back(weighted_sum(body, row, paired));
  }
  return results;
}

}  // namespace

ToomCook::ToomCook(int points, int taps) : result(points - taps + 1, Row(points)) {
  const Row all = finite_points(points);
  for (size_t i = 0; i < all.size(); ++i) {
    Row others = all;
    std::erase(others, all[i]);
    signal.push_back(with_roots(others, points));
    double scale = 1;
    for (double other : others) scale *= all[i] - other;
    Row& row = filter.emplace_back();
    for (int tap = 0; tap < taps; ++tap) row.push_back(std::pow(all[i], tap) / scale);
    for (size_t output = 0; output < result.size(); ++output) result[output][i] = std::pow(all[i], output);
  }
  signal.push_back(with_roots(all, points));
  filter.emplace_back(taps).back() = 1;
  result.back().back() = 1;
}

std::vector<ScalarId> transform(ir::Body& body, std::span<const Matrix* const> matrices, std::vector<ScalarId> values) {
  size_t outer = 1;
  for (const Matrix* matrix : matrices) {
    const size_t columns = matrix->front().size();
    const size_t inner = values.size() / outer / columns;
    std::vector<ScalarId> results(outer * matrix->size() * inner);
    for (size_t line = 0; line < outer * inner; ++line) {
      const auto at = [&](size_t count, size_t i) { return ((((line / inner) * count) + i) * inner) + (line % inner); };
      std::vector<ScalarId> along(columns);
      for (size_t i = 0; i < columns; ++i) along[i] = values[at(columns, i)];
      along = multiply(body, *matrix, along);
      for (size_t i = 0; i < along.size(); ++i) results[at(along.size(), i)] = along[i];
    }
    values = std::move(results);
    outer *= matrix->size();
  }
  return values;
}

}  // namespace steppe::schedule::cpu
