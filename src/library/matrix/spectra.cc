// Eigenvalues and singular values. Their iterations need not end on input that is not finite, so that fails at once.
#include "library/matrix/solvers.h"

namespace steppe::library {
namespace {

using lapack::call;
using lapack::kIsComplex;
using lapack::only_if;
using lapack::Real;

constexpr int kNotFinite = -1;

// `part` is 'L' or 'U' for a triangle, or 'A' for all.
template <typename T>
bool is_finite(const Matrix<T>& a, char part = 'A') {
  for (int j = 0; j < a.columns; ++j) {
    const bool finite = std::all_of(a.at(part == 'L' ? j : 0, j), a.at(part == 'U' ? j + 1 : a.rows, j), [](T value) {
      return std::isfinite(std::real(value)) && std::isfinite(std::imag(value));
    });
    if (!finite) return false;
  }
  return true;
}

template <typename T>
int eigh(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  const int n = a.rows;
  const char triangle = problem.flag(0) ? 'L' : 'U';
  if (n == 0) return 0;
  if (!is_finite(a, triangle)) return kNotFinite;
  const bool has_vectors = problem.result_size(0, 1) != 0;
  // The sizes that LAPACK documents.
  const int real_size = kIsComplex<T> ? 1 + (5 * n) + (2 * n * n) : 0;
  const int integer_size = 3 + (5 * n);
  auto* reals = problem.scratch<Real<T>>(real_size);
  int* integers = problem.scratch<int>(integer_size);
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kSyevd, has_vectors ? 'V' : 'N', triangle, n, a.data, a.pitch, problem.result<Real<T>>(1), work,
            size, only_if<kIsComplex<T>>(reals), only_if<kIsComplex<T>>(real_size), integers, integer_size, &info);
  });
  if (has_vectors) problem.store(0, a);
  return info;
}

template <typename T>
void set_identity(const Matrix<T>& a) {
  std::fill(a.at(0, 0), a.at(0, a.columns), T{0});
  for (int i = 0; i < std::min(a.rows, a.columns); ++i) *a.at(i, i) = 1;
}

template <typename T>
int svd(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  if (!is_finite(a)) return kNotFinite;
  const char job = "NSA"[problem.parameter(0)];
  const Matrix<T> u = problem.matrix<T>(a.rows, problem.result_size(1, 1));
  const Matrix<T> v = problem.matrix<T>(problem.result_size(2, 0), a.columns);
  const int64_t rank = std::min(a.rows, a.columns);
  const int64_t longer = std::max(a.rows, a.columns);
  int info = 0;
  if (rank == 0) {
    set_identity(u);
    set_identity(v);
  } else {
    // The sizes that LAPACK documents.
    const int64_t real_size = rank * (job == 'N' ? 7 : std::max((5 * rank) + 7, (2 * longer) + (2 * rank) + 1));
    const auto reals = only_if<kIsComplex<T>>(problem.scratch<Real<T>>(kIsComplex<T> ? real_size : 0));
    int* integers = problem.scratch<int>(8 * rank);
    const auto matrices =
        std::tuple(a.rows, a.columns, a.data, a.pitch, problem.result<Real<T>>(0), u.data, u.pitch, v.data, v.pitch);
    problem.with_workspace<T>([&](T* work, int size) {
      if (problem.flag(1)) return call<T>(lapack::kGesvd, job, job, matrices, work, size, reals, &info);
      call<T>(lapack::kGesdd, job, matrices, work, size, reals, integers, &info);
    });
  }
  problem.store(1, u);
  problem.store(2, v);
  return info;
}

// For a real matrix, LAPACK gives a conjugate pair of vectors as the two parts of the first.
template <typename T>
void store_real_vectors(const Matrix<T>& vectors, const T* imaginary, std::complex<T>* result) {
  const int64_t n = vectors.columns;
  for (int64_t j = 0; j < n; ++j) {
    const bool is_pair = imaginary[j] != 0 && j + 1 < n;
    for (int64_t i = 0; i < n; ++i) {
      result[(i * n) + j] = {*vectors.at(i, j), is_pair ? *vectors.at(i, j + 1) : 0};
      if (is_pair) result[(i * n) + j + 1] = std::conj(result[(i * n) + j]);
    }
    if (is_pair) ++j;
  }
}

template <typename T>
int eig(Problem& problem) {
  using Complex = std::complex<Real<T>>;
  const Matrix<T> a = problem.load<T>(0);
  const int n = a.rows;
  if (n == 0) return 0;
  if (!is_finite(a)) return kNotFinite;
  const std::array sides = {problem.matrix<T>(n, problem.flag(0) ? n : 0),
                            problem.matrix<T>(n, problem.flag(1) ? n : 0)};
  auto* reals = problem.scratch<Real<T>>(2 * n);
  Complex* values = problem.result<Complex>(0);
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kGeev, problem.flag(0) ? 'V' : 'N', problem.flag(1) ? 'V' : 'N', n, a.data, a.pitch,
            only_if<kIsComplex<T>>(values), only_if<!kIsComplex<T>>(reals), only_if<!kIsComplex<T>>(reals + n),
            sides[0].data, sides[0].pitch, sides[1].data, sides[1].pitch, work, size, only_if<kIsComplex<T>>(reals),
            &info);
  });
  for (int i = 0; !kIsComplex<T> && i < n; ++i) values[i] = {reals[i], reals[n + i]};
  for (int side = 0; side < 2; ++side) {
    if constexpr (kIsComplex<T>) {
      problem.store(1 + side, sides[side]);
    } else {
      store_real_vectors(sides[side], reals + n, problem.result<Complex>(1 + side));
    }
  }
  return info;
}

template <typename T>
int schur(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  const int n = a.rows;
  if (n == 0) return 0;
  if (!is_finite(a)) return kNotFinite;
  const Matrix<T> vectors = problem.matrix<T>(n, problem.flag(0) ? n : 0);
  T* values = problem.scratch<T>(2 * n);
  auto* reals = problem.scratch<Real<T>>(n);
  const void* for_sorting = nullptr;
  int selected = 0;
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kGees, problem.flag(0) ? 'V' : 'N', 'N', for_sorting, n, a.data, a.pitch, &selected, values,
            only_if<!kIsComplex<T>>(values + n), vectors.data, vectors.pitch, work, size, only_if<kIsComplex<T>>(reals),
            for_sorting, &info);
  });
  problem.store(0, a);
  problem.store(1, vectors);
  return info;
}

}  // namespace

const Solvers kEigh = STEPPE_SOLVERS(eigh);
const Solvers kSvd = STEPPE_SOLVERS(svd);
const Solvers kEig = STEPPE_SOLVERS(eig);
const Solvers kSchur = STEPPE_SOLVERS(schur);

}  // namespace steppe::library
