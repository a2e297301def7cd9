#include "ops/small_matrices.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "ops/unrolled.h"

namespace steppe::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The code grows with the cube of the side. Only a batch that fills the lanes pays for compiling the larger ones.
constexpr int64_t kLargestSide = 8;
constexpr int64_t kLargestLoneSide = 6;
constexpr int64_t kManyMatrices = 16;

Entries positions(Entry any, int count) {
  Entries numbers;
  for (int i = 0; i < count; ++i) numbers.push_back(any.integer(i));
  return numbers;
}

void swap_if(Entry condition, Entry& a, Entry& b) {
  std::tie(a, b) = std::pair{condition.select(b, a), condition.select(a, b)};
}

// The power of two at or below a magnitude, and at least the least normal number. Dividing by it is exact.
Entry scale_of(Entry magnitude) {
  const bool is_double = size_of(magnitude.type()) == 8;
  const Entry power = magnitude.bits().apply(ScalarOp::kAnd, magnitude.like(kInfinity).bits()).as(magnitude.type());
  return max(power, power.like(is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min()));
}

Entry with_sign_of(Entry magnitude, Entry source) {
  return (source.bits() < source.bits().like(0)).select(-magnitude, magnitude);
}

void cholesky(Unrolled& code) {
  const bool is_upper = code.parameter(0) == 0;
  Rows a = code.matrix(0, is_upper);
  const int n = static_cast<int>(a.size());
  const Entry zero = a[0][0].like(0);
  Entry status = zero.integer(0);
  for (int j = 0; j < n; ++j) {
    for (int i = j; i < n; ++i) {
      for (int k = 0; k < j; ++k) a[i][j] = a[i][j] - a[i][k] * a[j][k];
    }
    status = status.equals(0).select((a[j][j] > zero).select(status, zero.integer(j + 1)), status);
    a[j][j] = sqrt(a[j][j]);
    for (int i = j + 1; i < n; ++i) {
      a[i][j] = a[i][j] / a[j][j];
      a[j][i] = zero;
    }
  }
  code.set_status(status);
  code.store(0, a, is_upper);
}

// Each system is a point of one more axis. x * a = b is the transpose of a' * x' = b'.
void triangular_solve(Unrolled& code) {
  const bool is_left = code.parameter(0) != 0;
  const bool is_transposed = (code.parameter(3) != 0) == is_left;
  const bool is_lower = (code.parameter(1) != 0) != is_transposed;
  const Rows a = code.matrix(0, is_transposed);
  const int n = static_cast<int>(a.size());
  const Expr system = code.compute().add_axis(code.operand_size(1, is_left ? 1 : 0));
  const auto nth = [&](int step) { return is_lower ? step : n - 1 - step; };
  Entries solved;
  for (int step = 0; step < n; ++step) {
    const int i = nth(step);
    const std::vector<Expr> place = {is_left ? i : system, is_left ? system : i};
    Entry x = code.load(1, place);
    for (int earlier = 0; earlier < step; ++earlier) x = x - a[i][nth(earlier)] * solved[earlier];
    code.store(0, place, solved.emplace_back(code.parameter(2) != 0 ? x : x / a[i][i]));
  }
}

void lu(Unrolled& code) {
  Rows a = code.matrix(0);
  const int rows = code.operand_size(0, 0);
  const int columns = code.operand_size(0, 1);
  const Entries numbers = positions(a[0][0], rows);
  Entries permutation = numbers;
  Entries pivots;
  for (int k = 0; k < std::min(rows, columns); ++k) {
    Entry pivot = numbers[k];
    Entry largest = abs(a[k][k]);
    for (int i = k + 1; i < rows; ++i) {
      const Entry is_larger = abs(a[i][k]) > largest;
      largest = is_larger.select(abs(a[i][k]), largest);
      pivot = is_larger.select(numbers[i], pivot);
    }
    pivots.push_back(pivot);
    for (int i = k + 1; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) swap_if(pivot.equals(i), a[k][j], a[i][j]);
      swap_if(pivot.equals(i), permutation[k], permutation[i]);
    }
    // A singular matrix has factors too.
    const Entry divisor = a[k][k].equals(0).select(largest.like(1), a[k][k]);
    for (int i = k + 1; i < rows; ++i) {
      a[i][k] = a[i][k] / divisor;
      for (int j = k + 1; j < columns; ++j) a[i][j] = a[i][j] - a[i][k] * a[k][j];
    }
  }
  code.store(0, a);
  code.store(1, pivots);
  code.store(2, permutation);
}

// Pivots that name no row swap nothing.
void pivots_to_permutation(Unrolled& code) {
  const Entries pivots = code.vector(0);
  Entries permutation = positions(pivots[0], static_cast<int>(code.parameter(0)));
  for (int k = 0; k < std::ssize(pivots); ++k) {
    for (int i = 0; i < std::ssize(permutation); ++i) {
      if (i != k) swap_if(pivots[k].equals(i), permutation[k], permutation[i]);
    }
  }
  code.store(0, permutation);
}

// Reflects the columns after the kth. The kth holds the reflection's vector below its leading 1.
void reflect(Rows& columns, int k, Entry scale) {
  const Entries& vector = columns[k];
  for (Entries& column : std::span(columns).subspan(k + 1)) {
    Entry sum = column[k];
    for (int i = k + 1; i < std::ssize(column); ++i) sum = sum + vector[i] * column[i];
    const Entry step = scale.equals(0).select(scale, scale * sum);
    column[k] = column[k] - step;
    for (int i = k + 1; i < std::ssize(column); ++i) column[i] = column[i] - step * vector[i];
  }
}

void qr(Unrolled& code) {
  Rows columns = code.matrix(0, true);
  const int rows = code.operand_size(0, 0);
  Entries scales;
  for (int k = 0; k < std::min(rows, code.operand_size(0, 1)); ++k) {
    Entries& column = columns[k];
    const Entry zero = column[k].like(0);
    if (k + 1 == rows) {
      scales.push_back(zero);
      break;
    }
    const std::span<Entry> below = std::span(column).subspan(k + 1);
    Entry largest = zero;
    for (Entry x : below) largest = max(largest, abs(x));
    const Entry is_done = largest.equals(0);
    const Entry unit = scale_of(max(largest, abs(column[k])));
    const Entry head = column[k] / unit;
    Entry squares = head * head;
    for (Entry x : below) squares = squares + (x / unit) * (x / unit);
    const Entry norm = -with_sign_of(sqrt(squares), head);
    for (Entry& x : below) x = is_done.select(x, x / unit / (head - norm));
    column[k] = is_done.select(column[k], norm * unit);
    reflect(columns, k, scales.emplace_back(is_done.select(zero, (norm - head) / norm)));
  }
  code.store(0, columns, true);
  code.store(1, scales);
}

void householder_product(Unrolled& code) {
  Rows columns = code.matrix(0, true);
  const Entries scales = code.vector(1);
  const Entry one = scales[0].like(1);
  for (int k = static_cast<int>(columns.size()) - 1; k >= 0; --k) {
    Entries& column = columns[k];
    const bool reflects = k < std::ssize(scales);
    if (reflects) reflect(columns, k, scales[k]);
    for (int i = 0; i < std::ssize(column); ++i) {
      if (!reflects || i < k) {
        column[i] = one.like(i == k ? 1 : 0);
      } else {
        column[i] = i == k ? one - scales[k] : -scales[k] * column[i];
      }
    }
  }
  code.store(0, columns, true);
}

// Jacobi's rotation that clears a[q][p], on the lower triangle of a matrix whose entries are below 2.
void rotate(Rows& a, int p, int q) {
  const Entry zero = a[q][p].like(0);
  const Entry one = zero.like(1);
  // Far below the rounding error, and far above where the next products would be subnormal and slow.
  const Entry is_negligible = abs(a[q][p]) < zero.like(size_of(zero.type()) == 8 ? 0x1p-100 : 0x1p-36);
  const Entry off = is_negligible.select(zero, a[q][p]);
  const Entry half_gap = (a[q][q] - a[p][p]) * zero.like(0.5);
  const Entry radius = with_sign_of(sqrt(half_gap * half_gap + off * off), half_gap);
  const Entry tangent = off / is_negligible.select(one, half_gap + radius);
  const Entry cosine = one / sqrt(one + tangent * tangent);
  const Entry sine = tangent * cosine;
  a[p][p] = a[p][p] - tangent * off;
  a[q][q] = a[q][q] + tangent * off;
  a[q][p] = zero;
  for (int r = 0; r < std::ssize(a); ++r) {
    if (r == p || r == q) continue;
    Entry& x = a[std::max(r, p)][std::min(r, p)];
    Entry& y = a[std::max(r, q)][std::min(r, q)];
    std::tie(x, y) = std::pair{cosine * x - sine * y, sine * x + cosine * y};
  }
}

// Sweeps are the steps of a fold. They converge quadratically, and the last two are a margin.
void sweep_until_diagonal(Compute& compute, Rows& a) {
  const int n = static_cast<int>(a.size());
  if (n == 2) rotate(a, 0, 1);
  if (n <= 2) return;
  compute.add_axis(n + (size_of(a[0][0].type()) == 8 ? 4 : 3), true);
  for (Entries& row : a) {
    for (Entry& x : row) {
      compute.reductions.push_back({.initial = x.id()});
      x = {compute.body, compute.body.reduced(static_cast<int>(compute.reductions.size()) - 1, x.type())};
    }
  }
  Rows next = a;
  for (int p = 0; p < n; ++p) {
    for (int q = p + 1; q < n; ++q) rotate(next, p, q);
  }
  auto reduction = compute.reductions.begin();
  for (const Entries& row : next) {
    for (Entry x : row) (reduction++)->term = x.id();
  }
}

void eigenvalues(Unrolled& code) {
  Rows a = code.matrix(0, code.parameter(0) == 0);
  const int n = static_cast<int>(a.size());
  Entry largest = a[0][0].like(0);
  for (int i = 0; i < n; ++i) {
    a[i].erase(a[i].begin() + i + 1, a[i].end());
    for (Entry x : a[i]) largest = max(largest, abs(x));
  }
  const Entry unit = scale_of(largest);
  for (Entries& row : a) {
    for (Entry& x : row) x = x / unit;
  }
  sweep_until_diagonal(code.compute(), a);
  Entries values;
  for (int i = 0; i < n; ++i) {
    values.push_back(a[i][i] * unit);
    for (int j = i; j > 0; --j) swap_if(values[j] < values[j - 1], values[j], values[j - 1]);
  }
  code.set_status((largest < largest.like(kInfinity)).select(unit.integer(0), unit.integer(-1)));
  code.store(1, values);
}

bool is_small(const Routine& routine) {
  const TensorType& statuses = routine.results.back();
  const bool is_many = statuses.element_count() >= kManyMatrices;
  int64_t side = routine.name == "pivots_to_permutation" ? routine.parameters[0] : 0;
  for (int64_t size : std::span(routine.operands[0].shape).subspan(statuses.shape.size())) side = std::max(side, size);
  // Vectors keep LAPACK's signs. A rotation waits for the one before, so only full lanes beat LAPACK.
  if (routine.name == "eigh")
    return routine.results[0].element_count() == 0 && side <= (is_many ? kLargestLoneSide : 2);
  return side <= (is_many ? kLargestSide : kLargestLoneSide);
}

}  // namespace

std::optional<std::vector<TensorId>> unroll_routine(const Builder& builder, const Routine& routine,
                                                    std::span<const TensorId> operands, std::span<const Type> results) {
  static const std::map<std::string_view, void (*)(Unrolled&)> kWriters = {
      {"cholesky", cholesky},
      {"eigh", eigenvalues},
      {"householder_product", householder_product},
      {"lu", lu},
      {"pivots_to_permutation", pivots_to_permutation},
      {"qr", qr},
      {"triangular_solve", triangular_solve},
  };
  const auto writer = kWriters.find(routine.name);
  const auto is_unfit = [](const TensorType& type) { return is_complex(type.element) || type.element_count() == 0; };
  if (writer == kWriters.end() || std::ranges::any_of(routine.operands, is_unfit) || !is_small(routine))
    return std::nullopt;
  Unrolled code(builder, routine, operands, results);
  writer->second(code);
  return std::move(code).finish();
}

}  // namespace steppe::ops
