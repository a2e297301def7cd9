#include "library/matrix/problem.h"

#include <cstring>
#include <mutex>

#include "base/arithmetic.h"
#include "base/error.h"
#include "library/parallel.h"
#include "library/vector/lanes.h"

namespace steppe::library {
namespace {

// Transposes a square with 16 bytes to a side.
template <int Size>
void transpose_square(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step) {
  using Wide = Lanes<std::uint32_t, 4>;
  constexpr int kSide = 16 / Size;
  Wide::Vector rows[kSide];
  for (int i = 0; i < kSide; ++i) rows[i] = Wide::load(from + (i * from_step));
  if constexpr (kSide == 2) Wide::transpose_pairs(rows);
  if constexpr (kSide == 4) {
    for (int round = 0; round < 2; ++round) {
      const auto [a, b, c, d] = rows;
      rows[0] = Wide::shuffle<Wide::Join<0>>(a, c);
      rows[1] = Wide::shuffle<Wide::Join<1>>(a, c);
      rows[2] = Wide::shuffle<Wide::Join<0>>(b, d);
      rows[3] = Wide::shuffle<Wide::Join<1>>(b, d);
    }
  }
  for (int i = 0; i < kSide; ++i) Wide::store(to + (i * to_step), rows[i]);
}

template <int Size>
void transpose_elements(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t rows,
                        int64_t columns) {
  constexpr int kSide = 16 / Size;
  // A tile has a cache line to each side, and passes through a buffer. So each line is touched at one time only, and
  // it does no harm that a pitch of a power of two puts them all in one cache set.
  constexpr int kLine = 64;
  constexpr int kTile = kLine / Size;
  const auto source = [=](int64_t i, int64_t j) { return from + (i * from_step) + (j * Size); };
  const auto target = [=](int64_t i, int64_t j) { return to + (j * to_step) + (i * Size); };
  const int64_t whole_rows = rows / kTile * kTile;
  const int64_t whole_columns = columns / kTile * kTile;
  for (int64_t top = 0; top < whole_rows; top += kTile) {
    for (int64_t left = 0; left < whole_columns; left += kTile) {
      alignas(kLine) std::byte tile[kTile * kLine];
      for (int i = 0; i < kTile; ++i) std::memcpy(tile + (i * kLine), source(top + i, left), kLine);
      for (int j = 0; j < kTile; j += kSide) {
        for (int i = 0; i < kTile; i += kSide) {
          transpose_square<Size>(tile + (i * kLine) + (j * Size), kLine, target(top + i, left + j), to_step);
        }
      }
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      std::memcpy(target(i, j), source(i, j), Size);
  }
}

// Roughly, from the first operand's matrix and the largest one.
double nanoseconds_each(const Routine& routine, int64_t batch) {
  constexpr double kCall = 200;
  constexpr double kPerElement = 4;
  constexpr double kPerProduct = 0.03;
  int64_t elements = 0;
  for (const TensorType& type : routine.operands) elements = std::max(elements, type.element_count() / batch);
  const std::vector<int64_t>& shape = routine.operands[0].shape;
  const bool is_matrix = shape.size() == routine.results.back().shape.size() + 2;
  const int64_t depth = is_matrix ? std::min(shape.back(), shape.end()[-2]) : 0;
  return kCall + (static_cast<double>(elements) * (kPerElement + (kPerProduct * static_cast<double>(depth))));
}

}  // namespace

void transpose(const void* from, int64_t from_pitch, void* to, int64_t to_pitch, int64_t rows, int64_t columns,
               int size) {
  const auto function = size == 4 ? transpose_elements<4> : size == 8 ? transpose_elements<8> : transpose_elements<16>;
  function(static_cast<const std::byte*>(from), from_pitch * size, static_cast<std::byte*>(to), to_pitch * size, rows,
           columns);
}

Problem::Problem(const Routine& routine, std::span<const void* const> operands, std::span<void* const> results,
                 int threads)
    : routine_(routine),
      operands_(operands),
      results_(results),
      threads_(threads),
      batch_rank_(routine.results.back().shape.size()) {}

void Problem::move_to(int64_t index) {
  index_ = index;
  rooms_used_ = 0;
}

void Problem::spoil() const {
  for (size_t i = 0; i < results_.size(); ++i) {
    const TensorType& type = routine_.results[i];
    const int64_t count = count_of(type) * (is_complex(type.element) ? 2 : 1);
    const auto fill = [&]<typename T>(T nan) {
      std::fill_n(static_cast<T*>(results_[i]) + (index_ * count), count, nan);
    };
    if (part_type(type.element) == ElementType::kFloat32) fill(std::numeric_limits<float>::quiet_NaN());
    if (part_type(type.element) == ElementType::kFloat64) fill(std::numeric_limits<double>::quiet_NaN());
  }
}

int64_t Problem::count_of(const TensorType& type) const {
  int64_t count = 1;
  for (size_t axis = batch_rank_; axis < type.shape.size(); ++axis) count *= type.shape[axis];
  return count;
}

void* Problem::next_room(size_t bytes) {
  if (rooms_used_ == rooms_.size()) rooms_.push_back({runtime::allocate_buffer(static_cast<int64_t>(bytes)), bytes});
  STEPPE_INVARIANT(rooms_[rooms_used_].bytes == bytes);
  return rooms_[rooms_used_++].memory.get();
}

RoutineFunction prepare_batch(const Routine& routine, int threads, const Solvers& solvers) {
  const ElementType element = routine.operands[0].element;
  const Solver solver = solvers[(is_complex(element) ? 2 : 0) + (size_of(part_type(element)) == 8 ? 1 : 0)];
  const int64_t batch = routine.results.back().element_count();
  if (batch == 0) return [](auto, auto) {};
  const double each = nanoseconds_each(routine, batch);
  const int useful = threads_for(each * static_cast<double>(batch), threads);
  constexpr double kRangeNanoseconds = 10'000;
  const auto grain = static_cast<int64_t>(std::ceil(kRangeNanoseconds / each));
  const int threads_each = static_cast<int>(std::max<int64_t>(1, useful / batch));
  return [=](std::span<const void* const> operands, std::span<void* const> results) {
    share_ranges(batch, grain, useful, [&](const NextRange& next) {
      lapack::Permit permit;
      const std::scoped_lock lock(permit);
      Problem problem(routine, operands, results, threads_each);
      for (int64_t index = 0, end = 0; next(index, end);) {
        for (; index < end; ++index) {
          problem.move_to(index);
          const int status = solver(problem);
          static_cast<std::int32_t*>(results.back())[index] = status;
          if (status != 0) problem.spoil();
        }
      }
    });
  };
}

}  // namespace steppe::library
