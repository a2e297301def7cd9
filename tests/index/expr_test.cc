#include "index/expr.h"

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <map>

#include "base/arithmetic.h"
#include "index/condition.h"
#include "index/rules.h"
#include "steppe/error.h"
#include "support/dice.h"

namespace steppe::index {
namespace {

using Place = std::array<int64_t, 3>;

int64_t value_at(const Expr& expr, const Place& place) {
  return evaluate(expr, [&](int variable) { return place.at(variable); });
}

// An expression beside the plain arithmetic that it was built from.
struct Sample {
  Expr expr;
  std::function<int64_t(const Place&)> truth;
};

class Sampler {
 public:
  explicit Sampler(uint64_t seed) : dice_(seed) {
    for (int64_t& extent : extents_) extent = dice_.pick<int64_t>({1, 2, 3, 4, 6, 8, 12, 50});
  }

  int64_t divisor() { return dice_.pick<int64_t>({2, 3, 4, 6, 8, 12, 24}); }

  Place place() {
    Place result{};
    for (size_t i = 0; i < result.size(); ++i) result[i] = dice_.between(0, extents_[i] - 1);
    return result;
  }

  Sample sample(int depth) {
    const int64_t kind = depth == 0 ? 0 : dice_.between(0, 6);
    if (kind == 0) {
      const auto id = static_cast<int>(dice_.between(0, 2));
      return {axis(id, extents_[id]), [id](const Place& place) { return place[id]; }};
    }
    const Sample x = sample(depth - 1);
    const int64_t c = divisor();
    if (kind == 1) return {quotient(x.expr, c), [=](const Place& p) { return floor_div(x.truth(p), c); }};
    if (kind == 2) return {remainder(x.expr, c), [=](const Place& p) { return floor_mod(x.truth(p), c); }};
    if (kind == 3) return {Expr(c - 5) - x.expr, [=](const Place& p) { return c - 5 - x.truth(p); }};
    if (kind == 4) return {recombine(quotient(x.expr, c) * c + remainder(x.expr, c)), x.truth};
    const Sample y = sample(depth - 1);
    return {recombine(x.expr * c + y.expr), [=](const Place& p) { return (x.truth(p) * c) + y.truth(p); }};
  }

 private:
  test::Dice dice_;
  Place extents_{};
};

TEST(Expr, KeepsItsValueAndStaysInItsRange) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    const Sample sample = sampler.sample(4);
    for (int i = 0; i < 20; ++i) {
      const Place place = sampler.place();
      const int64_t value = sample.truth(place);
      ASSERT_EQ(value_at(sample.expr, place), value) << "seed " << seed << ": " << to_string(sample.expr);
      ASSERT_GE(value, sample.expr.range().low) << "seed " << seed;
      ASSERT_LE(value, sample.expr.range().high) << "seed " << seed;
    }
  }
}

TEST(Rules, EachOneAppliesAndIsRight) {
  std::map<std::string_view, int> uses;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Sampler sampler(seed);
    const Sample dividend = sampler.sample(2);
    const int64_t divisor = sampler.divisor();
    for (const Rule& rule : division_rules()) {
      const auto result = rule.apply(dividend.expr, divisor);
      uses[rule.name] += result ? 1 : 0;
      for (int i = 0; i < 10 && result; ++i) {
        const Place place = sampler.place();
        const auto divide = rule.kind == Atom::Kind::kQuotient ? floor_div : floor_mod;
        ASSERT_EQ(value_at(*result, place), divide(dividend.truth(place), divisor)) << rule.name << ", seed " << seed;
      }
    }
  }
  for (const auto& [name, count] : uses) EXPECT_GT(count, 0) << name;
}

TEST(Expr, SubstitutionComposes) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    Sampler sampler(seed);
    const Sample inner = sampler.sample(3);
    const Expr outer = remainder(axis(0, 24) * 5 + 1, 6) + quotient(axis(0, 24), 4);
    const Expr composed = substitute(outer, std::array{remainder(inner.expr, 24)});
    const Place place = sampler.place();
    ASSERT_EQ(value_at(composed, place), value_at(outer, {floor_mod(inner.truth(place), 24)})) << "seed " << seed;
  }
}

TEST(Expr, AReshapeOfDenseDataHasNoDivisions) {
  const Expr offset = flatten(std::array{axis(0, 35), axis(1, 6)}, std::array<int64_t, 2>{35, 6});
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{2, 3, 5, 7}, {21, 1, 10}, {1, 210}, {7, 3, 2, 5}}) {
    EXPECT_EQ(flatten(unflatten(offset, shape), shape), offset);
  }
}

TEST(Expr, EqualSumsAreEqual) {
  EXPECT_EQ(quotient(axis(0, 9), 2) + axis(1, 4), axis(1, 4) * 3 + quotient(axis(0, 9), 2) - axis(1, 4) * 2);
  EXPECT_NE(axis(0, 9), axis(0, 10));
}

TEST(Expr, NeverWraps) {
  constexpr int64_t kHuge = int64_t{1} << 40U;
  EXPECT_THROW(axis(0, 2) * kHuge * kHuge, InputError);
  EXPECT_EQ((axis(0, kHuge) * kHuge).range().high, std::numeric_limits<int64_t>::max());
}

TEST(Condition, DropsWhatTheRangesProve) {
  EXPECT_TRUE(Condition::within(axis(0, 8) + axis(1, 3), 10).always());
  EXPECT_TRUE(Condition::within(axis(0, 8) + 10, 10).never());
  EXPECT_EQ(Condition::within(axis(0, 8) + axis(1, 3) - 1, 9).margins().size(), 1);
  EXPECT_TRUE(Condition::within(axis(0, 8) * 2 - 4, 20).implies(Condition::within(axis(0, 8) - 1, 20)));
  EXPECT_FALSE(Condition::within(axis(0, 8) - 1, 20).implies(Condition::within(axis(0, 8) - 2, 20)));
}

}  // namespace
}  // namespace steppe::index
