#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "codegen/harness.h"

namespace steppe::codegen {
namespace {

using enum ElementType;
using kernel::Builder;
using kernel::Value;

enum class Masking : std::uint8_t { kVector, kScalar, kConstant };
enum class Offsets : std::uint8_t { kConsecutive, kVariable, kConstant };

struct Form {
  Shape shape;
  ElementType element;
  Masking masking = Masking::kVector;
  Offsets offsets = Offsets::kConsecutive;
  uint64_t constant_mask = 0;
};

bool is_on(uint64_t mask, int lane) { return ((mask >> static_cast<unsigned>(lane)) & 1U) != 0; }
uint64_t first_lanes(int count) { return count == 0 ? 0 : ~uint64_t{0} >> static_cast<unsigned>(64 - count); }

// Loads from one guarded buffer and stores into another, at an offset and under a mask that each run chooses.
class MaskedAccess {
 public:
  explicit MaskedAccess(Form form) : form_(form), lanes_(form.shape.lanes), offsets_(lanes_) {
    std::iota(offsets_.begin(), offsets_.end(), 0);
    if (form.offsets != Offsets::kConsecutive) std::ranges::reverse(offsets_);
    for (std::byte& byte : source_.bytes())
      byte = static_cast<std::byte>(form.element == kBool ? random_() % 2 : random_());
    code_ = compile_function(build(), form.shape.isa);
  }

  // At both ends of the buffers and across the boundary of their two pages, with all lanes outside switched off.
  void check_everywhere() {
    const int64_t size = kBytes / size_of(form_.element);
    for (int64_t edge : {int64_t{0}, size / 2, size}) {
      for (int64_t start = edge - lanes_ - 1; start <= edge + 1; ++start) {
        uint64_t inside = 0;
        for (int i = 0; i < lanes_; ++i) {
          if (start + offsets_[i] >= 0 && start + offsets_[i] < size) inside |= uint64_t{1} << static_cast<unsigned>(i);
        }
        for (uint64_t mask : masks_within(inside)) ASSERT_NO_FATAL_FAILURE(check(start, mask));
      }
    }
  }

 private:
  static constexpr int64_t kBytes = 8192;
  static constexpr int64_t kDisplacement = 3;

  kernel::Function build() const {
    Builder builder;
    const kernel::Address from{builder.add_buffer({form_.element}), builder.block_value(0), kDisplacement};
    const kernel::Address to{builder.add_buffer({.element = form_.element, .written = true}), from.offset,
                             kDisplacement};
    const kernel::Address loaded{builder.add_buffer({.element = form_.element, .written = true}), builder.index(0)};
    const Value value = builder.load({builder.add_buffer({form_.element}), builder.index(0)}, lanes_);
    Value mask =
        builder.load({builder.add_buffer({kBool}), builder.index(0)}, form_.masking == Masking::kScalar ? 1 : lanes_);
    if (form_.masking == Masking::kConstant) {
      std::vector<int64_t> bits(lanes_);
      for (int i = 0; i < lanes_; ++i) bits[i] = is_on(form_.constant_mask, i) ? 1 : 0;
      mask = builder.constant(kBool, bits);
    }
    Value offsets = builder.load({builder.add_buffer({kInt64}), builder.index(0)}, lanes_);
    if (form_.offsets == Offsets::kConstant) offsets = builder.constant(kInt64, offsets_);
    if (size_of(form_.element) != 8) offsets = builder.convert(offsets, kInt32);
    if (form_.offsets == Offsets::kConsecutive) {
      builder.store(loaded, builder.load(from, lanes_, mask));
      builder.store(to, value, mask);
    } else {
      builder.store(loaded, builder.gather(from, offsets, mask));
      builder.scatter(to, offsets, value, mask);
    }
    return builder.finish();
  }

  std::vector<uint64_t> masks_within(uint64_t inside) {
    if (form_.masking == Masking::kVector) return {0, inside, inside & random_()};
    if (form_.masking == Masking::kScalar) return {0, inside == first_lanes(lanes_) ? inside : 0};
    if ((form_.constant_mask & ~inside) != 0) return {};
    return {form_.constant_mask};
  }

  void check(int64_t start, uint64_t mask) {
    const ElementType element = form_.element;
    std::array<uint64_t, 64> loaded{};
    std::array<std::uint8_t, 64> flags{};
    loaded.fill(~uint64_t{0});
    for (int i = 0; i < lanes_; ++i) flags[i] = is_on(mask, i) ? 1 : 0;
    std::ranges::fill(target_.bytes(), std::byte{0x55});
    std::vector<std::byte> wanted(target_.bytes().begin(), target_.bytes().end());
    std::byte* source = source_.bytes().data();

    const std::array<void*, 6> buffers{source, target_.bytes().data(), loaded.data(),
                                       source, flags.data(),           offsets_.data()};
    const int64_t offset = start - kDisplacement;
    code_.entry(buffers.data(), &offset, nullptr);

    for (int i = 0; i < lanes_; ++i) {
      const int64_t index = start + offsets_[i];
      ASSERT_EQ(read_element(loaded.data(), element, i), is_on(mask, i) ? read_element(source, element, index) : 0)
          << "lane " << i << " from " << start << " under " << mask;
      if (is_on(mask, i)) write_element(wanted.data(), element, index, read_element(source, element, i));
    }
    ASSERT_EQ(std::memcmp(wanted.data(), target_.bytes().data(), kBytes), 0) << "at " << start << " under " << mask;
  }

  Form form_;
  int lanes_;
  std::vector<int64_t> offsets_;
  std::mt19937_64 random_{static_cast<uint64_t>(lanes_)};
  GuardedPages source_{kBytes};
  GuardedPages target_{kBytes};
  NativeCode code_;
};

void for_each_form(const std::vector<int>& lane_counts, const std::function<void(Form)>& visit) {
  for (kernel::Isa isa : host_isas()) {
    for (ElementType element : {kBool, kInt8, kBFloat16, kFloat32, kFloat64}) {
      for (int lanes : lane_counts) {
        const Form form{{isa, lanes}, element};
        SCOPED_TRACE(testing::Message() << name_of(element) << " on " << form.shape);
        visit(form);
      }
    }
  }
}

TEST(Memory, VectorMasks) {
  for_each_form({1, 2, 4, 8, 16, 32, 64}, [](Form form) { MaskedAccess(form).check_everywhere(); });
}

TEST(Memory, ScalarMasks) {
  for_each_form({2, 16}, [](Form form) {
    form.masking = Masking::kScalar;
    MaskedAccess(form).check_everywhere();
  });
}

TEST(Memory, ConstantMasks) {
  for_each_form({1, 8, 16}, [](Form form) {
    form.masking = Masking::kConstant;
    for (uint64_t mask : {0x0U, 0xffffU, 0x7U, 0xfff8U, 0x0ff0U, 0x5555U}) {
      form.constant_mask = mask & first_lanes(form.shape.lanes);
      MaskedAccess(form).check_everywhere();
    }
  });
}

TEST(Memory, OneNarrowedLaneLeavesItsNeighboursAlone) {
  for (kernel::Isa isa : host_isas()) {
    constexpr int kLanes = 16;
    std::vector<std::int32_t> wide(kLanes, 7);
    std::vector<std::int16_t> narrow(kLanes, -1);
    Builder builder;
    const Value zero = builder.index(0);
    const int from = builder.add_buffer({kInt32});
    std::vector<int64_t> first_lane(kLanes);
    first_lane[0] = 1;
    // Only the back end finds that this is true.
    const Value some = builder.load({from, zero}, 1);
    const kernel::Mask mask =
        builder.both(builder.constant(kBool, first_lane), builder.apply(ScalarOp::kEqual, {some, some}));
    builder.store({builder.add_buffer({.element = kInt16, .written = true}), zero},
                  builder.convert(builder.load({from, zero}, kLanes), kInt16), mask);
    const std::array<void*, 2> buffers{wide.data(), narrow.data()};
    compile_function(builder.finish(), isa).entry(buffers.data(), nullptr, nullptr);
    EXPECT_EQ(narrow[0], 7);
    EXPECT_EQ(std::ranges::count(narrow, -1), kLanes - 1);
  }
}

TEST(Memory, GatherAndScatter) {
  for_each_form({1, 2, 4, 16, 32}, [](Form form) {
    form.offsets = Offsets::kVariable;
    MaskedAccess(form).check_everywhere();
  });
}

TEST(Memory, GatherAndScatterWithConstants) {
  for_each_form({8}, [](Form form) {
    for (Offsets offsets : {Offsets::kVariable, Offsets::kConstant}) {
      MaskedAccess({form.shape, form.element, Masking::kScalar, offsets}).check_everywhere();
      for (uint64_t mask : {0x00U, 0x1fU, 0xffU}) {
        MaskedAccess({form.shape, form.element, Masking::kConstant, offsets, mask}).check_everywhere();
      }
    }
  });
}

TEST(Memory, GatherTakesNegativeOffsetsAndTheLastLaneOfAScatterWins) {
  for (kernel::Isa isa : host_isas()) {
    std::array<std::int32_t, 4> offsets{-2, 0, -2, 1};
    std::array<float, 4> source{1, 2, 3, 4};
    std::array<float, 4> gathered{};
    std::array<float, 4> scattered{};
    Builder builder;
    const Value zero = builder.index(0);
    const Value lanes = builder.load({builder.add_buffer({kInt32}), zero}, 4);
    const int from = builder.add_buffer({kFloat32});
    builder.store({builder.add_buffer({.written = true}), zero}, builder.gather({from, zero, 2}, lanes));
    builder.scatter({builder.add_buffer({.written = true}), zero, 2}, lanes, builder.load({from, zero}, 4));
    builder.prefetch({from, builder.index(int64_t{1} << 40U)});
    const std::array<void*, 4> buffers{offsets.data(), source.data(), gathered.data(), scattered.data()};
    compile_function(builder.finish(), isa).entry(buffers.data(), nullptr, nullptr);
    EXPECT_EQ(gathered, (std::array<float, 4>{1, 3, 1, 4}));
    EXPECT_EQ(scattered, (std::array<float, 4>{3, 0, 2, 4}));
  }
}

TEST(Shuffle, PicksLanesOfBothOperands) {
  for (ElementType element : {kBool, kFloat16, kFloat32}) {
    const std::vector<Column> in = sample_pairs(element, 2048);
    for (Shape shape : usual_shapes(element)) {
      std::vector<int64_t> sources(shape.lanes);
      for (int i = 0; i < shape.lanes; ++i) sources[i] = ((5 * i) + 1) % (2 * shape.lanes);
      const std::vector<Column> out = map_columns(shape, in, [&](Builder& builder, const Values& x) {
        const Value spread = builder.shuffle(x[0], x[1], {-1, shape.lanes});
        return Values{builder.shuffle(x[0], x[1], sources), builder.shuffle(spread, spread, {1})};
      });
      for (size_t i = 0; i < in[0].bits.size(); ++i) {
        const size_t first = i - (i % shape.lanes);
        const int64_t source = sources[i - first];
        ASSERT_EQ(out[0].bits[i], in[source / shape.lanes].bits[first + (source % shape.lanes)]) << shape;
        ASSERT_EQ(out[1].bits[i], in[1].bits[first]) << shape;
      }
    }
  }
}

}  // namespace
}  // namespace steppe::codegen
