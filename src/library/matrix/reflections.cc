// Reductions by Householder reflections, which are kept below the diagonal and in a vector of scales.
#include <numeric>

#include "library/matrix/panels.h"
#include "library/matrix/solvers.h"

namespace steppe::library {
namespace {

using lapack::call;
using lapack::Real;

// Applies a panel's reflections to other panels as one block. Unlike ormqr this never writes to the reflections, so
// threads can share them.
template <typename T>
class BlockReflections {
 public:
  BlockReflections(Problem& problem, const Matrix<T>& vectors, const T* scales, int count, int width)
      : vectors_(vectors),
        scales_(scales),
        count_(count),
        triangles_(problem.matrix<T>(width, vectors.columns)),
        work_(problem.matrix<T>(width, vectors.columns + width)) {}

  void prepare(Panel panel) const {
    if (panel.first >= count_) return;
    call<T>(lapack::kLarft, 'F', 'C', vectors_.rows - panel.first, count_in(panel),
            vectors_.at(panel.first, panel.first), vectors_.pitch, scales_ + panel.first, triangles_.at(0, panel.first),
            triangles_.pitch);
  }

  void apply(Panel reflections, char transpose, const Matrix<T>& to, Panel panel) const {
    if (reflections.first >= count_) return;
    call<T>(lapack::kLarfb, 'L', transpose, 'F', 'C', to.rows - reflections.first, panel.count, count_in(reflections),
            vectors_.at(reflections.first, reflections.first), vectors_.pitch, triangles_.at(0, reflections.first),
            triangles_.pitch, to.at(reflections.first, panel.first), to.pitch, work_for(panel), work_.pitch);
  }

  // A square of the panels' width.
  T* work_for(Panel panel) const { return work_.at(0, panel.first); }

 private:
  int count_in(Panel panel) const { return std::min(panel.count, count_ - panel.first); }

  Matrix<T> vectors_;
  const T* scales_;
  int count_;
  Matrix<T> triangles_, work_;
};

template <typename T>
void spread_nan_of_reflections(Problem& problem, T* scales, int count) {
  const int nan = first_nan(scales, count);
  if (nan == count) return;
  problem.spread_nan<T>(0, nan, nan);
  std::fill(scales + nan, scales + count, scales[nan]);
}

template <typename T>
int qr(Problem& problem) {
  const Matrix<T> a = problem.matrix<T>(problem.operand_size(0, 0), problem.operand_size(0, 1));
  const int rank = std::min(a.rows, a.columns);
  if (rank == 0) return 0;
  T* scales = problem.result<T>(1);
  const auto load = [&](Panel panel) { problem.load_columns(0, a, panel.first, panel.count); };
  const auto reduce = [&](Panel panel, T* work, int size) {
    int info = 0;
    call<T>(lapack::kGeqrf, a.rows - panel.first, panel.count, a.at(panel.first, panel.first), a.pitch,
            scales + panel.first, work, size, &info);
  };
  const Panels panels(a.columns, problem.threads());
  if (!panels.are_several()) {
    load({0, a.columns});
    problem.with_workspace<T>([&](T* work, int size) { reduce({0, a.columns}, work, size); });
    problem.store(0, a);
    spread_nan_of_reflections(problem, scales, rank);
    return 0;
  }
  const BlockReflections<T> blocks(problem, a, scales, rank, panels.width());
  panels.factor(
      load, [&](Panel panel, Panel done) { blocks.apply(done, lapack::kAdjoint<T>, a, panel); },
      [&](Panel panel) {
        if (panel.first < rank) reduce(panel, blocks.work_for(panel), panels.width() * panels.width());
        blocks.prepare(panel);
        problem.store_columns(0, a, panel.first, panel.count);
      });
  spread_nan_of_reflections(problem, scales, rank);
  return 0;
}

template <typename T>
int pivoted_qr(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  int* order = problem.result<int>(1);
  if (a.rows == 0 || a.columns == 0) {
    std::iota(order, order + a.columns, 1);
    return 0;
  }
  std::copy_n(problem.operand<int>(1), a.columns, order);
  auto* norms = problem.scratch<Real<T>>(2 * int64_t{a.columns});
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kGeqp3, a.rows, a.columns, a.data, a.pitch, order, problem.result<T>(2), work, size,
            lapack::only_if<lapack::kIsComplex<T>>(norms), &info);
  });
  problem.store(0, a);
  spread_nan_of_reflections(problem, problem.result<T>(2), std::min(a.rows, a.columns));
  return info;
}

template <typename T>
int householder_product(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  if (a.columns == 0) return 0;
  const T* scales = problem.operand<T>(1);
  const int count = problem.operand_size(1, 0);
  const Panels panels(a.columns, problem.threads());
  if (!panels.are_several()) {
    int info = 0;
    problem.with_workspace<T>([&](T* work, int size) {
      call<T>(lapack::kOrgqr, a.rows, a.columns, count, a.data, a.pitch, scales, work, size, &info);
    });
    problem.store(0, a);
    if (const int nan = first_nan(scales, count); nan < count) problem.spread_nan<T>(0, 0, nan);
    return info;
  }
  const BlockReflections<T> blocks(problem, a, scales, count, panels.width());
  const Matrix<T> q = problem.matrix<T>(a.rows, a.columns);
  panels.for_each([&](Panel panel) { blocks.prepare(panel); });
  panels.for_each([&](Panel panel) {
    std::fill(q.at(0, panel.first), q.at(0, panel.end()), T{0});
    for (int j = panel.first; j < panel.end(); ++j) *q.at(j, j) = 1;
    // Later reflections leave these columns of the identity alone.
    for (int first = panel.first; first >= 0; first -= panels.width()) {
      blocks.apply({first, panels.width()}, 'N', q, panel);
    }
    problem.store_columns(0, q, panel.first, panel.count);
  });
  return 0;
}

template <typename T>
int householder_multiply(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  const Matrix<T> c = problem.load<T>(2);
  if (c.rows == 0 || c.columns == 0) return 0;
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kOrmqr, problem.flag(0) ? 'L' : 'R', problem.flag(1) ? lapack::kAdjoint<T> : 'N', c.rows, c.columns,
            problem.operand_size(1, 0), a.data, a.pitch, problem.operand<T>(1), c.data, c.pitch, work, size, &info);
  });
  problem.store(0, c);
  return info;
}

template <typename T>
int hessenberg(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  if (a.rows == 0) return 0;
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kGehrd, a.rows, 1, a.rows, a.data, a.pitch, problem.result<T>(1), work, size, &info);
  });
  problem.store(0, a);
  return info;
}

template <typename T>
int tridiagonal(Problem& problem) {
  const Matrix<T> a = problem.load<T>(0);
  if (a.rows == 0) return 0;
  int info = 0;
  problem.with_workspace<T>([&](T* work, int size) {
    call<T>(lapack::kSytrd, problem.flag(0) ? 'L' : 'U', a.rows, a.data, a.pitch, problem.result<Real<T>>(1),
            problem.result<Real<T>>(2), problem.result<T>(3), work, size, &info);
  });
  problem.store(0, a);
  return info;
}

}  // namespace

const Solvers kQr = STEPPE_SOLVERS(qr);
const Solvers kPivotedQr = STEPPE_SOLVERS(pivoted_qr);
const Solvers kHouseholderProduct = STEPPE_SOLVERS(householder_product);
const Solvers kHouseholderMultiply = STEPPE_SOLVERS(householder_multiply);
const Solvers kHessenberg = STEPPE_SOLVERS(hessenberg);
const Solvers kTridiagonal = STEPPE_SOLVERS(tridiagonal);

}  // namespace steppe::library
