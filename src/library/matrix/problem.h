// One matrix of a batch, and the room to work on it.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "base/routine.h"
#include "library/matrix/lapack.h"

namespace steppe::library {

// In LAPACK's order, column by column.
template <typename T>
struct Matrix {
  T* data = nullptr;
  int rows = 0;
  int columns = 0;
  int pitch = 1;

  T* at(int64_t row, int64_t column) const { return data + row + (column * pitch); }
};

// Of some elements that lie `step` apart, or else their count.
template <typename T>
int first_nan(const T* values, int count, int64_t step = 1) {
  int i = 0;
  while (i < count && !std::isnan(std::real(values[i * step])) && !std::isnan(std::imag(values[i * step]))) ++i;
  return i;
}

// to[j, i] = from[i, j], for elements of `size` bytes.
void transpose(const void* from, int64_t from_pitch, void* to, int64_t to_pitch, int64_t rows, int64_t columns,
               int size);

// A routine's last result has one status for each matrix, so its shape is the batch's.
class Problem {
 public:
  Problem(const Routine& routine, std::span<const void* const> operands, std::span<void* const> results, int threads);

  void move_to(int64_t index);
  // Fills the results that are not integers with NaN.
  void spoil() const;

  int threads() const { return threads_; }
  int64_t parameter(int i) const { return routine_.parameters[i]; }
  bool flag(int i) const { return parameter(i) != 0; }
  // Of the axes after the batch's.
  int operand_size(int i, int axis) const { return static_cast<int>(routine_.operands[i].shape[batch_rank_ + axis]); }
  int result_size(int i, int axis) const { return static_cast<int>(routine_.results[i].shape[batch_rank_ + axis]); }

  template <typename T>
  const T* operand(int i) const {
    return static_cast<const T*>(operands_[i]) + (index_ * count_of(routine_.operands[i]));
  }
  template <typename T>
  T* result(int i) const {
    return static_cast<T*>(results_[i]) + (index_ * count_of(routine_.results[i]));
  }

  // Each matrix of the batch asks for the same sizes in the same order, and gets the same memory.
  template <typename T>
  T* scratch(int64_t count) {
    return static_cast<T*>(next_room(count * sizeof(T)));
  }

  template <typename T>
  Matrix<T> matrix(int rows, int columns) {
    // A pitch that is a large power of two would put a row in one cache set.
    const int pitch = rows % 64 == 0 ? rows + 16 : rows;
    return {scratch<T>(int64_t{pitch} * columns), rows, columns, pitch};
  }

  template <typename T>
  void load_columns(int i, const Matrix<T>& to, int first, int count) const {
    transpose(operand<T>(i) + first, to.columns, to.at(0, first), to.pitch, to.rows, count, sizeof(T));
  }
  template <typename T>
  void store_columns(int i, const Matrix<T>& from, int first, int count) const {
    transpose(from.at(0, first), from.pitch, result<T>(i) + first, from.columns, count, from.rows, sizeof(T));
  }

  template <typename T>
  Matrix<T> load(int i) {
    const Matrix<T> loaded = matrix<T>(operand_size(i, 0), operand_size(i, 1));
    load_columns(i, loaded, 0, loaded.columns);
    return loaded;
  }
  template <typename T>
  void store(int i, const Matrix<T>& from) const {
    store_columns(i, from, 0, from.columns);
  }

  // OpenBLAS scales by a NaN as if by zero, so a step that meets one leaves finite numbers. This fills the part of a
  // matrix result that they stand in.
  template <typename T>
  void spread_nan(int i, int first_row, int first_column) const {
    const int64_t columns = result_size(i, 1);
    const T nan = std::numeric_limits<lapack::Real<T>>::quiet_NaN();
    for (int64_t row = first_row; row < result_size(i, 0); ++row)
      std::fill(result<T>(i) + (row * columns) + first_column, result<T>(i) + ((row + 1) * columns), nan);
  }

  // Calls `use(work, size)` with the workspace that it asks for when the size is -1, as LAPACK's routines do.
  template <typename T, typename Use>
  void with_workspace(Use use) {
    int64_t size = next_room_bytes() / sizeof(T);
    if (size == 0) {
      T wanted = 0;
      use(&wanted, -1);
      // A float may have rounded the size down.
      size = static_cast<int64_t>(std::min<double>((std::real(wanted) * 1.001) + 1, std::numeric_limits<int>::max()));
    }
    use(scratch<T>(size), static_cast<int>(size));
  }

 private:
  struct Room {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  int64_t count_of(const TensorType& type) const;
  void* next_room(size_t bytes);
  size_t next_room_bytes() const { return rooms_used_ < rooms_.size() ? rooms_[rooms_used_].bytes : 0; }

  const Routine& routine_;
  std::span<const void* const> operands_;
  std::span<void* const> results_;
  int threads_;
  size_t batch_rank_;
  int64_t index_ = 0;
  std::vector<Room> rooms_;
  size_t rooms_used_ = 0;
};

// Gives LAPACK's status. Unless that is 0, the results become NaN.
using Solver = int (*)(Problem&);

// For float, double and their complex types.
using Solvers = std::array<Solver, 4>;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define STEPPE_SOLVERS(name) {name<float>, name<double>, name<std::complex<float>>, name<std::complex<double>>}

RoutineFunction prepare_batch(const Routine& routine, int threads, const Solvers& solvers);

}  // namespace steppe::library
