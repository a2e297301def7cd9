#include "index/expr.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "index/rules.h"

namespace steppe::index {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

int64_t checked(__int128_t value) {
  if (value > kLargest || value < -kLargest) throw InputError("the program's index arithmetic does not fit in 64 bits");
  return static_cast<int64_t>(value);
}

// Adds to one end of a range. An end that has saturated stays so.
int64_t widen(int64_t end, int64_t coefficient, int64_t value, int64_t limit) {
  if (end == limit || value == kLargest || value == -kLargest) return limit;
  const __int128_t sum = end + (static_cast<__int128_t>(coefficient) * value);
  return sum >= kLargest || sum <= -kLargest ? limit : static_cast<int64_t>(sum);
}

// Independent of addresses, so that every run builds the same code.
auto order_of(const Atom& atom) { return std::tie(atom.kind, atom.variable, atom.hash); }

// Holds each live atom once. Entries of dead ones are swept as the table grows.
class AtomTable {
 public:
  static AtomTable& instance() {
    static AtomTable* const table = [] {
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().mutex_.unlock(); });
      return new AtomTable;
    }();
    return *table;
  }

  std::shared_ptr<const Atom> intern(Atom atom) {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = atoms_.equal_range(atom.hash);
    for (auto entry = first; entry != last; ++entry) {
      if (auto known = entry->second.lock(); known && is_same(*known, atom)) return known;
    }
    if (atoms_.size() >= sweep_at_) {
      std::erase_if(atoms_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = (2 * atoms_.size()) + kFirstSweep;
    }
    auto result = std::make_shared<const Atom>(std::move(atom));
    atoms_.emplace(result->hash, result);
    return result;
  }

 private:
  static constexpr size_t kFirstSweep = 256;

  static bool is_same(const Atom& left, const Atom& right) {
    const auto identity_of = [](const Atom& atom) {
      return std::tie(atom.kind, atom.variable, atom.dividend, atom.divisor, atom.factors, atom.range.low,
                      atom.range.high, atom.typical, atom.sizes);
    };
    return identity_of(left) == identity_of(right);
  }

  std::mutex mutex_;
  std::unordered_multimap<uint64_t, std::weak_ptr<const Atom>> atoms_;
  size_t sweep_at_ = kFirstSweep;
};

Expr from_atom(Atom atom) {
  if (atom.range.low == atom.range.high) return atom.range.low;
  for (int64_t field : {static_cast<int64_t>(atom.kind), int64_t{atom.variable}, atom.divisor, atom.range.low,
                        atom.range.high, static_cast<int64_t>(atom.dividend.hash())}) {
    atom.hash = hash_combine(atom.hash, field);
  }
  for (const auto& factor : atom.factors) atom.hash = hash_combine(atom.hash, factor->hash);
  if (atom.sizes != 0) atom.hash = hash_combine(hash_combine(atom.hash, atom.sizes), atom.typical);
  return Expr(Term{AtomTable::instance().intern(std::move(atom))});
}

Range multiply(Range left, Range right) {
  Range product{kLargest, -kLargest};
  for (int64_t x : {left.low, left.high}) {
    for (int64_t y : {right.low, right.high}) {
      const auto corner = static_cast<int64_t>(std::clamp<__int128_t>(__int128_t{x} * y, -kLargest, kLargest));
      product = {std::min(product.low, corner), std::max(product.high, corner)};
    }
  }
  return product;
}

Expr multiply(const std::shared_ptr<const Atom>& left, const std::shared_ptr<const Atom>& right) {
  Atom product{.kind = Atom::Kind::kProduct, .range = {1, 1}, .is_size = true};
  for (const auto& atom : {left, right}) {
    product.factors.insert(product.factors.end(), atom->factors.begin(), atom->factors.end());
    if (atom->factors.empty()) product.factors.push_back(atom);
  }
  std::ranges::sort(product.factors, {}, [](const auto& factor) { return order_of(*factor); });
  for (const auto& factor : product.factors) {
    product.range = multiply(product.range, factor->range);
    product.axes |= factor->axes;
    product.sizes |= factor->sizes;
    product.is_size = product.is_size && factor->is_size;
    product.divisions += factor->divisions;
  }
  return from_atom(std::move(product));
}

// Builds the atoms that `changes` picks anew, with `value_of` their variables.
template <typename Changes, typename ValueOf>
Expr rebuild(const Expr& expr, const Changes& changes, const ValueOf& value_of) {
  Expr result = expr.offset();
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.atom;
    if (!changes(atom)) {
      result += Expr(term);
    } else if (atom.kind == Atom::Kind::kVariable) {
      result += value_of(atom) * term.coefficient;
    } else if (atom.kind == Atom::Kind::kProduct) {
      Expr product = term.coefficient;
      for (const auto& factor : atom.factors) product = product * rebuild(Expr(Term{factor}), changes, value_of);
      result += product;
    } else {
      result += divide(atom.kind, rebuild(atom.dividend, changes, value_of), atom.divisor) * term.coefficient;
    }
  }
  return recombine(result);
}

std::string to_string(const Atom& atom) {
  if (atom.kind == Atom::Kind::kProduct) {
    std::string text;
    for (const auto& factor : atom.factors) text += (text.empty() ? "" : "*") + to_string(*factor);
    return text;
  }
  if (atom.kind == Atom::Kind::kVariable) {
    if (atom.is_size) return fmt::format("n{}", atom.variable - kFirstSize);
    return atom.variable < kMaxAxes ? fmt::format("i{}", atom.variable) : fmt::format("s{}", atom.variable - kMaxAxes);
  }
  return fmt::format("(({}) {} {})", to_string(atom.dividend), atom.kind == Atom::Kind::kQuotient ? '/' : '%',
                     atom.divisor);
}

}  // namespace

Range Expr::range() const {
  Range result{offset_, offset_};
  for (const auto& [atom, coefficient] : terms_) {
    const auto [low, high] = atom->range;
    result.low = widen(result.low, coefficient, coefficient > 0 ? low : high, -kLargest);
    result.high = widen(result.high, coefficient, coefficient > 0 ? high : low, kLargest);
  }
  return result;
}

AxisSet Expr::axes() const {
  AxisSet result = 0;
  for (const Term& term : terms_) result |= term.atom->axes;
  return result;
}

AxisSet Expr::nonlinear_axes() const {
  AxisSet result = 0;
  for (const Term& term : terms_) result |= term.atom->kind == Atom::Kind::kVariable ? 0 : term.atom->axes;
  return result;
}

SizeSet Expr::sizes() const {
  SizeSet result = 0;
  for (const Term& term : terms_) result |= term.atom->sizes;
  return result;
}

bool Expr::is_size() const {
  return std::ranges::all_of(terms_, [](const Term& term) { return term.atom->is_size; });
}

int64_t Expr::coefficient(int variable) const {
  for (const Term& term : terms_) {
    if (term.atom->kind == Atom::Kind::kVariable && term.atom->variable == variable) return term.coefficient;
  }
  return 0;
}

int Expr::divisions() const {
  int result = 0;
  for (const Term& term : terms_) result += term.atom->divisions;
  return result;
}

uint64_t Expr::hash() const {
  uint64_t result = hash_combine(0, offset_);
  for (const Term& term : terms_) result = hash_combine(hash_combine(result, term.atom->hash), term.coefficient);
  return result;
}

Expr operator+(const Expr& left, const Expr& right) {
  Expr sum(checked(static_cast<__int128_t>(left.offset_) + right.offset_));
  sum.terms_.reserve(left.terms_.size() + right.terms_.size());
  auto a = left.terms_.begin();
  auto b = right.terms_.begin();
  while (a != left.terms_.end() && b != right.terms_.end()) {
    if (a->atom == b->atom) {
      const int64_t coefficient = checked(static_cast<__int128_t>(a->coefficient) + b->coefficient);
      if (coefficient != 0) sum.terms_.push_back({a->atom, coefficient});
      ++a;
      ++b;
    } else {
      sum.terms_.push_back(order_of(*a->atom) < order_of(*b->atom) ? *a++ : *b++);
    }
  }
  sum.terms_.insert(sum.terms_.end(), a, left.terms_.end());
  sum.terms_.insert(sum.terms_.end(), b, right.terms_.end());
  return sum;
}

Expr operator*(const Expr& expr, int64_t factor) {
  if (factor == 0) return 0;
  Expr product = expr;
  product.offset_ = checked(static_cast<__int128_t>(expr.offset_) * factor);
  for (Term& term : product.terms_) term.coefficient = checked(static_cast<__int128_t>(term.coefficient) * factor);
  return product;
}

Expr operator*(const Expr& left, const Expr& right) {
  if (right.is_constant()) return left * right.offset_;
  Expr product = right * left.offset_ + (left - left.offset_) * right.offset_;
  for (const Term& a : left.terms_) {
    for (const Term& b : right.terms_) product += multiply(a.atom, b.atom) * a.coefficient * b.coefficient;
  }
  return product;
}

Expr varying_symbol(int id, Range range, int64_t typical, SizeSet sizes) {
  STEPPE_INVARIANT(id >= kMaxAxes && range.low <= range.high && sizes != 0);
  return from_atom({.variable = id, .range = range, .typical = typical, .sizes = sizes, .is_size = id >= kFirstSize});
}

Expr variable(int id, Range range) {
  STEPPE_INVARIANT(range.low <= range.high);
  return from_atom({.variable = id, .range = range, .axes = id < kMaxAxes ? axis_bit(id) : 0});
}

Expr unsimplified_division(Atom::Kind kind, const Expr& dividend, int64_t divisor) {
  const auto divide = [&](int64_t end) { return end == kLargest || end == -kLargest ? end : floor_div(end, divisor); };
  const Range range = dividend.range();
  return from_atom({
      .kind = kind,
      .dividend = dividend,
      .divisor = divisor,
      .range = kind == Atom::Kind::kQuotient ? Range{divide(range.low), divide(range.high)} : Range{0, divisor - 1},
      .axes = dividend.axes(),
      .sizes = dividend.sizes(),
      .is_size = dividend.is_size(),
      .divisions = dividend.divisions() + 1,
  });
}

Expr quotient(const Expr& dividend, int64_t divisor) { return divide(Atom::Kind::kQuotient, dividend, divisor); }
Expr remainder(const Expr& dividend, int64_t divisor) { return divide(Atom::Kind::kRemainder, dividend, divisor); }

Expr substitute(const Expr& expr, std::span<const Expr> values) {
  return rebuild(
      expr, [](const Atom& atom) { return atom.axes != 0; },
      [&](const Atom& atom) -> const Expr& { return values[atom.variable]; });
}

Expr substitute_varying(const Expr& expr, const std::function<Expr(const Atom&)>& value_of) {
  return expr.sizes() == 0 ? expr : rebuild(expr, [](const Atom& atom) { return atom.sizes != 0; }, value_of);
}

Expr flatten(std::span<const Expr> indices, std::span<const int64_t> shape) {
  Expr offset;
  for (size_t i = 0; i < shape.size(); ++i) offset = offset * shape[i] + indices[i];
  return recombine(offset);
}

std::vector<Expr> unflatten(const Expr& offset, std::span<const int64_t> shape) {
  std::vector<Expr> indices(shape.size());
  const auto outermost =
      static_cast<size_t>(std::ranges::find_if(shape, [](int64_t n) { return n > 1; }) - shape.begin());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > outermost; stride *= shape[i]) {
    const Expr steps = quotient(offset, stride);
    indices[i] = i == outermost ? steps : remainder(steps, shape[i]);
  }
  return indices;
}

int64_t evaluate(const Expr& expr, const std::function<int64_t(int)>& value_of) {
  int64_t sum = expr.offset();
  for (const auto& [atom, coefficient] : expr.terms()) {
    if (atom->kind == Atom::Kind::kVariable) {
      sum += coefficient * value_of(atom->variable);
      continue;
    }
    if (atom->kind == Atom::Kind::kProduct) {
      int64_t product = coefficient;
      for (const auto& factor : atom->factors) {
        product *=
            factor->kind == Atom::Kind::kVariable ? value_of(factor->variable) : evaluate(Expr(Term{factor}), value_of);
      }
      sum += product;
      continue;
    }
    const auto division = atom->kind == Atom::Kind::kQuotient ? floor_div : floor_mod;
    sum += coefficient * division(evaluate(atom->dividend, value_of), atom->divisor);
  }
  return sum;
}

std::string to_string(const Expr& expr) {
  std::string text;
  const auto add = [&](int64_t sign, const std::string& magnitude) {
    if (!text.empty()) text += sign < 0 ? " - " : " + ";
    if (text.empty() && sign < 0) text += '-';
    text += magnitude;
  };
  for (const auto& [atom, coefficient] : expr.terms()) {
    const int64_t size = std::abs(coefficient);
    add(coefficient, size == 1 ? to_string(*atom) : fmt::format("{}*{}", size, to_string(*atom)));
  }
  if (expr.offset() != 0 || text.empty()) add(expr.offset(), std::to_string(std::abs(expr.offset())));
  return text;
}

}  // namespace steppe::index
