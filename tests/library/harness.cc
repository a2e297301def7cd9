#include "library/harness.h"

#include <gtest/gtest.h>

#include <deque>
#include <limits>

#include "kernel/host.h"
#include "support/dice.h"
#include "support/guarded_buffer.h"

namespace steppe::test {
namespace {

template <typename Function>
auto with_type(ElementType type, Function function) {
  switch (type) {
    case ElementType::kInt32: return function(std::int32_t{});
    case ElementType::kFloat32: return function(float{});
    case ElementType::kFloat64: return function(double{});
    case ElementType::kComplex64: return function(std::complex<float>{});
    default: return function(Number{});
  }
}

}  // namespace

Bytes encode(const Numbers& numbers, ElementType type) {
  return with_type(type, [&]<typename T>(T) {
    std::vector<T> elements;
    for (const Number& number : numbers) {
      if constexpr (std::is_arithmetic_v<T>) {
        elements.push_back(static_cast<T>(number.real()));
      } else {
        elements.emplace_back(number);
      }
    }
    return bytes_of(elements);
  });
}

Numbers decode(const Bytes& bytes, ElementType type) {
  return with_type(type, [&]<typename T>(T) {
    const std::vector<T> elements = elements_of<T>(bytes);
    return Numbers(elements.begin(), elements.end());
  });
}

Numbers random_numbers(const TensorType& type, uint64_t seed) {
  constexpr int64_t kSteps = 1 << 20;
  Dice dice(seed);
  Numbers numbers(type.element_count());
  for (Number& number : numbers) {
    number.real(static_cast<double>(dice.between(-kSteps, kSteps)) / kSteps);
    if (is_complex(type.element)) number.imag(static_cast<double>(dice.between(-kSteps, kSteps)) / kSteps);
  }
  return numbers;
}

double epsilon_of(ElementType type) {
  return part_type(type) == ElementType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                  : std::numeric_limits<double>::epsilon();
}

double largest_difference(const Numbers& left, const Numbers& right) {
  EXPECT_EQ(left.size(), right.size());
  double largest = 0;
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    const double difference = std::norm(left[i] - right[i]);
    largest = std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::max(largest, difference);
  }
  return std::sqrt(largest);
}

std::vector<library::Kernels> all_kernels() {
  std::vector kernels = {library::sse2_kernels()};
  if (kernel::host_isa() >= kernel::Isa::kAvx2) kernels.push_back(library::avx2_kernels());
  if (kernel::host_isa() >= kernel::Isa::kAvx512) kernels.push_back(library::avx512_kernels());
  return kernels;
}

std::vector<Bytes> run_routine(const Routine& routine, const RoutineFunction& function,
                               const std::vector<Bytes>& operands) {
  std::deque<GuardedBuffer> buffers;
  std::vector<const void*> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    EXPECT_EQ(std::ssize(operands[i]), routine.operands[i].byte_size());
    GuardedBuffer& buffer = buffers.emplace_back(std::ssize(operands[i]), GuardSide::kEnd);
    std::ranges::copy(operands[i], buffer.data());
    buffer.make_read_only();
    inputs.push_back(buffer.data());
  }
  std::vector<void*> outputs;
  outputs.reserve(routine.results.size());
  for (const TensorType& type : routine.results) {
    outputs.push_back(buffers.emplace_back(type.byte_size(), GuardSide::kEnd).data());
  }
  function(inputs, outputs);
  std::vector<Bytes> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const GuardedBuffer& buffer = buffers[inputs.size() + i];
    EXPECT_TRUE(buffer.margins_intact());
    results.emplace_back(buffer.data(), buffer.data() + routine.results[i].byte_size());
  }
  return results;
}

}  // namespace steppe::test
