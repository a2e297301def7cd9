#include "codegen/harness.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "kernel/host.h"

namespace steppe::codegen {
namespace {

constexpr size_t kPage = 4096;

struct BinaryFormat {
  unsigned fraction_bits;
  int bias;
};

BinaryFormat format_of(ElementType element) {
  if (element == ElementType::kFloat16) return {10, 15};
  if (element == ElementType::kBFloat16) return {7, 127};
  return element == ElementType::kFloat32 ? BinaryFormat{23, 127} : BinaryFormat{52, 1023};
}

uint64_t top_bit(ElementType element) { return (all_bits(element) >> 1U) + 1; }

}  // namespace

std::ostream& operator<<(std::ostream& stream, Shape shape) {
  return stream << name_of(shape.isa) << " with " << shape.lanes << " lanes";
}

std::vector<kernel::Isa> host_isas() {
  std::vector isas{kernel::Isa::kSse2, kernel::Isa::kAvx2, kernel::Isa::kAvx512};
  isas.resize(static_cast<size_t>(kernel::host_isa()) + 1);
  return isas;
}

std::vector<Shape> usual_shapes(ElementType element) {
  std::vector<Shape> shapes;
  for (kernel::Isa isa : host_isas()) {
    const int native = kernel::host_target(isa, 1).vector_bytes / size_of(element);
    for (int lanes : std::set{1, native, isa == kernel::Isa::kAvx2 ? 32 : 16}) shapes.push_back({isa, lanes});
  }
  return shapes;
}

std::vector<ElementType> all_element_types() {
  std::vector<ElementType> types;
  for (int i = 0; i <= static_cast<int>(ElementType::kFloat64); ++i) types.push_back(static_cast<ElementType>(i));
  return types;
}

GuardedPages::GuardedPages(size_t bytes) {
  const auto size = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), kPage));
  void* mapping = mmap(nullptr, size + (2 * kPage), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  STEPPE_INVARIANT(mapping != MAP_FAILED);
  bytes_ = {static_cast<std::byte*>(mapping) + kPage, size};
  STEPPE_INVARIANT(mprotect(bytes_.data(), size, PROT_READ | PROT_WRITE) == 0);
}

GuardedPages::~GuardedPages() { munmap(bytes_.data() - kPage, bytes_.size() + (2 * kPage)); }

uint64_t all_bits(ElementType element) {
  return element == ElementType::kBool ? 1 : ~uint64_t{0} >> static_cast<unsigned>(64 - (8 * size_of(element)));
}

uint64_t read_element(const void* base, ElementType element, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(base) + (index * size_of(element)), size_of(element));
  return bits;
}

void write_element(void* base, ElementType element, int64_t index, uint64_t bits) {
  std::memcpy(static_cast<std::byte*>(base) + (index * size_of(element)), &bits, size_of(element));
}

std::vector<Column> map_columns(Shape shape, const std::vector<Column>& inputs,
                                const std::function<Values(kernel::Builder&, const Values&)>& body) {
  const auto rows = static_cast<int64_t>(inputs[0].bits.size());
  STEPPE_INVARIANT(rows % shape.lanes == 0);
  kernel::Builder builder;
  std::deque<GuardedPages> memory;
  std::vector<void*> buffers;
  const auto add_buffer = [&](ElementType element, bool written) {
    const size_t size = rows * size_of(element);
    buffers.push_back(memory.emplace_back(size).bytes().last(size).data());
    return builder.add_buffer({.element = element, .written = written});
  };

  std::vector<Column> outputs;
  builder.loop(builder.index(0), builder.parameter(rows), shape.lanes, [&](kernel::Value row) {
    Values loaded;
    for (const Column& input : inputs) {
      loaded.push_back(builder.load({add_buffer(input.element, false), row}, shape.lanes));
      for (int64_t i = 0; i < rows; ++i) write_element(buffers.back(), input.element, i, input.bits[i]);
    }
    for (kernel::Value result : body(builder, loaded)) {
      outputs.push_back({builder.type_of(result).element, std::vector<uint64_t>(rows)});
      builder.store({add_buffer(outputs.back().element, true), row}, builder.splat(result, shape.lanes));
    }
  });
  const std::vector<int64_t> parameters = builder.parameters();
  compile_function(builder.finish(), shape.isa).entry(buffers.data(), nullptr, parameters.data());

  size_t buffer = inputs.size();
  for (Column& output : outputs) {
    for (int64_t i = 0; i < rows; ++i) output.bits[i] = read_element(buffers[buffer], output.element, i);
    ++buffer;
  }
  return outputs;
}

Exact value_of(ElementType element, uint64_t bits) {
  const bool has_top_bit = (bits & top_bit(element)) != 0;
  if (is_signed_integer(element) && has_top_bit) return static_cast<int64_t>(bits | ~all_bits(element));
  if (!is_float(element)) return bits;
  const auto [fraction_bits, bias] = format_of(element);
  const uint64_t one = uint64_t{1} << fraction_bits;
  const auto exponent = static_cast<int>((bits & ~top_bit(element)) / one);
  Exact magnitude = std::ldexp(static_cast<Exact>((bits % one) + (exponent > 0 ? one : 0)),
                               std::max(exponent, 1) - bias - static_cast<int>(fraction_bits));
  if (exponent > 2 * bias) magnitude = bits % one == 0 ? INFINITY : NAN;
  return has_top_bit ? -magnitude : magnitude;
}

Exact spacing_at(ElementType element, Exact value) {
  const auto [fraction_bits, bias] = format_of(element);
  return std::ldexp(Exact{1}, std::clamp(std::ilogb(value), 1 - bias, bias) - static_cast<int>(fraction_bits));
}

Exact round_to(ElementType element, Exact value) {
  const Exact spacing = spacing_at(element, value);
  const Exact rounded = std::rint(value / spacing) * spacing;
  return std::abs(rounded) >= std::ldexp(Exact{2}, format_of(element).bias) ? rounded * INFINITY : rounded;
}

bool is_same(Exact a, Exact b) { return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b); }

std::vector<uint64_t> special_bits(ElementType element) {
  if (element == ElementType::kBool) return {0, 1};
  const uint64_t top = top_bit(element);
  std::vector<uint64_t> bits;
  if (is_integer(element)) {
    const uint64_t width = uint64_t{8} * size_of(element);
    for (uint64_t value : std::vector<uint64_t>{0, 1, 2, 3, 7, width - 1, width, width + 1, top - 1, top}) {
      bits.insert(bits.end(), {value, -value & all_bits(element)});
    }
    return bits;
  }
  const auto [fraction_bits, bias] = format_of(element);
  const uint64_t octave = uint64_t{1} << fraction_bits;
  const uint64_t one = bias * octave;
  const uint64_t two = one + octave;
  const uint64_t whole = one + (fraction_bits * octave);
  const uint64_t infinity = one + two;
  for (uint64_t value : std::vector<uint64_t>{0, 1, octave - 1, octave, one - octave - 1, one - octave, one - 1, one,
                                              one + 1, one + (octave / 2), two, two + (octave / 4), two + (octave / 2),
                                              whole - 1, whole + 1, infinity - 1, infinity, infinity + (octave / 2)}) {
    bits.insert(bits.end(), {value, value | top});
  }
  return bits;
}

std::vector<Column> sample_pairs(ElementType element, size_t rows) {
  std::vector<Column> columns{{element}, {element}};
  for (uint64_t first : special_bits(element)) {
    for (uint64_t second : special_bits(element)) {
      columns[0].bits.push_back(first);
      columns[1].bits.push_back(second);
    }
  }
  STEPPE_INVARIANT(columns[0].bits.size() <= rows);
  std::mt19937_64 random(rows);
  const auto draw = [&]() -> uint64_t {
    const uint64_t any = random() & all_bits(element);
    if (random() % 3 == 0 || element == ElementType::kBool) return any;
    if (is_integer(element)) return any >> (random() % (uint64_t{8} * size_of(element)));
    const auto [fraction_bits, bias] = format_of(element);
    const uint64_t exponent = bias - 6 + (random() % 14);
    return (any & (top_bit(element) | ((uint64_t{1} << fraction_bits) - 1))) | (exponent << fraction_bits);
  };
  for (Column& column : columns) {
    while (column.bits.size() < rows) column.bits.push_back(draw());
  }
  return columns;
}

}  // namespace steppe::codegen
