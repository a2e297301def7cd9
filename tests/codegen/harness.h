// Builds, compiles and runs small kernels on memory that ends at guard pages.
#pragma once

#include <cstddef>
#include <functional>
#include <ostream>
#include <span>
#include <vector>

#include "codegen/cpu/jit.h"
#include "kernel/builder.h"

namespace steppe::codegen {

struct Shape {
  kernel::Isa isa;
  int lanes;
};

std::ostream& operator<<(std::ostream& stream, Shape shape);

std::vector<kernel::Isa> host_isas();
// On each instruction set of the host: one lane, a register's worth, and sixteen.
std::vector<Shape> usual_shapes(ElementType element);
std::vector<ElementType> all_element_types();

// Whole pages of zeros, between two that fault.
class GuardedPages {
 public:
  explicit GuardedPages(size_t bytes);
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// Elements as their bits, zero-extended.
struct Column {
  ElementType element;
  std::vector<uint64_t> bits;
};

uint64_t all_bits(ElementType element);
uint64_t read_element(const void* base, ElementType element, int64_t index);
void write_element(void* base, ElementType element, int64_t index, uint64_t bits);

using Values = std::vector<kernel::Value>;

// Applies `body` to each `shape.lanes` rows of the inputs, whose length must be a multiple of that.
std::vector<Column> map_columns(Shape shape, const std::vector<Column>& inputs,
                                const std::function<Values(kernel::Builder&, const Values&)>& body);

// Holds every value of every element type exactly.
using Exact = long double;

Exact value_of(ElementType element, uint64_t bits);
// The nearest value of a float type, with ties to even.
Exact round_to(ElementType element, Exact value);
// How far apart a float type's values are around `value`.
Exact spacing_at(ElementType element, Exact value);
// Tells zeros apart, but not NaNs.
bool is_same(Exact a, Exact b);

// Zeros, ends of ranges, infinities, NaN and the like.
std::vector<uint64_t> special_bits(ElementType element);
// All pairs of special values, then seeded random ones: some any bits, some of everyday size.
std::vector<Column> sample_pairs(ElementType element, size_t rows);

}  // namespace steppe::codegen
