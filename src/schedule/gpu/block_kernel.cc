#include "schedule/gpu/block_kernel.h"

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "schedule/gpu/tile.h"

namespace steppe::schedule::gpu {
namespace {

using kernel::kTileColumns;
using kernel::kTileRows;
using Axes = std::vector<Expr>;

constexpr ElementType kWord = ElementType::kUInt32;

class BlockKernel {
 public:
  BlockKernel(Code& code, const ir::Compute& flat, const BlockPlan& plan)
      : compute_(flat),
        product_(plan.product),
        plan_(plan),
        layout_(plan),
        code_(code),
        builder_(code_.builder()),
        word_type_(plan.uses_tensor_cores() ? kWord : product_.sum_type),
        shared_(code_.add_shared(word_type_, layout_.words)),
        origin_(flat.axes.size()) {}

  void run(const Expr& block) && {
    place_block(block);
    const Value zero = builder_.constant({product_.sum_type, 1}, 0);
    sums_.resize(layout_.in_thread[0] * layout_.in_thread[1]);
    for (Value& sum : sums_) sum = builder_.variable(zero);

    finish_copies(start_copies(first_step_), 0);
    code_.barrier();
    // The next step's loads are under way while this one multiplies. The last one repeats its own.
    code_.loop(first_step_, end_step_, 0, [&](const Expr& step) {
      const Expr stage = remainder(step - first_step_, 2);
      std::deque<Copy> copies;
      if (layout_.steps_in_part != 1) copies = start_copies(code_.at_most(step + 1, layout_.steps - 1));
      if (plan_.uses_tensor_cores()) {
        multiply_tiles(stage);
      } else {
        multiply_fragments(stage);
      }
      finish_copies(std::move(copies), Expr(1) - stage);
      code_.barrier();
    });
    code_.loop(0, layout_.rounds, 0, [&](const Expr& round) {
      pass_sums_on(round);
      code_.barrier();
      store_sums(round);
      if (layout_.rounds > 1) code_.barrier();
    });
  }

 private:
  // One thread's run of a factor, on its way to shared memory.
  struct Copy {
    int side;
    Tile tile;
    Expr across;  // where it starts in the block's tile
    Expr deep;
    Condition exists;
  };

  // Neighbouring blocks share the tile of the longer side, which then comes from memory once.
  void place_block(Expr rest) {
    const auto take = [&](const Expr& count) {
      const Code::Division parts = code_.divide(rest, count);
      rest = parts.quotient;
      return parts.remainder;
    };
    const int first = typical(layout_.tiles[0]) < typical(layout_.tiles[1]) ? 0 : 1;
    for (int side : {first, 1 - first}) tile_numbers_[side] = take(layout_.tiles[side]);
    code_.place(plan_.batch, take(plan_.batch.exact_size()), origin_);
    rest = code_.at_most(rest, plan_.parts - 1);
    if (plan_.parts > 1) code_.bind(kPartSlot, rest);
    first_step_ = rest * layout_.steps_in_part;
    end_step_ = code_.at_most(first_step_ + layout_.steps_in_part, layout_.steps);

    const Expr worker = plan_.uses_tensor_cores() ? quotient(code_.thread(), kernel::kTileThreads) : code_.thread();
    workers_ = {quotient(worker, plan_.workers[1]), remainder(worker, plan_.workers[1])};
    group_ = quotient(remainder(code_.thread(), kernel::kTileThreads), 4);
    quarter_ = remainder(code_.thread(), 4);
  }

  // Places run `number`, or else the last. Gives where it is no other than the one that was asked for.
  Condition place_run(const Space& space, const Expr& number, int run, Axes& axes) {
    const Expr runs = quotient(space.exact_size(), run);
    code_.place(space, code_.at_most(number, runs - 1) * run, axes);
    return Condition::within(number, runs);
  }

  PerAxis sizes_of(std::initializer_list<std::pair<const Space*, int>> runs) const {
    PerAxis sizes(compute_.axes.size(), 1);
    for (const auto& [space, run] : runs) {
      if (run > 1) sizes[space->fastest_axis()] = run;
    }
    return sizes;
  }

  Point point_of(int side, int across, int deep) const {
    Point point(compute_.axes.size());
    if (across > 0) point[plan_.sides[side].fastest_axis()] = across;
    if (deep > 0) point[plan_.depth.fastest_axis()] = deep;
    return point;
  }

  std::deque<Copy> start_copies(const Expr& step) {
    std::deque<Copy> copies;
    for (int side : {0, 1}) {
      const auto [across, deep, is_deep_first, group] = plan_.stagings[side];
      const int across_runs = plan_.tile[side] / across;
      const int deep_runs = plan_.step / deep;
      for (int pass = 0; pass < BlockLayout::passes(plan_, side); ++pass) {
        const Expr wanted = code_.thread() + pass * plan_.threads();
        const Expr unit = remainder(wanted, across_runs * deep_runs);
        const int first_runs = is_deep_first ? deep_runs : across_runs;
        const int others = std::min(kRequestThreads / group, across_runs * deep_runs / first_runs);
        const Expr request = quotient(unit, group * others);
        const Expr first = remainder(unit, group) + remainder(request, first_runs / group) * group;
        const Expr second = remainder(quotient(unit, group), others) + quotient(request, first_runs / group) * others;
        const Expr& across_run = is_deep_first ? second : first;
        const Expr& deep_run = is_deep_first ? first : second;
        Axes axes = origin_;
        place_run(plan_.sides[side], tile_numbers_[side] * across_runs + across_run, across, axes);
        const Condition has_terms = place_run(plan_.depth, step * deep_runs + deep_run, deep, axes);
        const PerAxis sizes = sizes_of({{&plan_.sides[side], across}, {&plan_.depth, deep}});
        Copy& copy = copies.emplace_back(Copy{side, Tile(code_, compute_, std::move(axes), sizes), across_run * across,
                                              deep_run * deep, Condition::within(wanted, across_runs * deep_runs)});
        const auto& factors = plan_.uses_tensor_cores() ? product_.narrow_factors : product_.factors;
        copy.tile.restrict(factors[side], product_.domains[side], compute_.reduction_axes(), has_terms & copy.exists);
        for (const Point& point : points_of(sizes, ~AxisSet{0})) copy.tile.start_loading(point);
      }
    }
    return copies;
  }

  Expr start_of(int side, const Expr& stage) const {
    return stage * (layout_.stage_words[0] + layout_.stage_words[1]) + side * layout_.stage_words[0];
  }

  // For multiply-adds: term by term, with a gap that spreads a transposing copy over the banks.
  Expr term_place(int side, const Expr& across, const Expr& deep) const {
    return deep * (plan_.tile[side] + layout_.vector_words) + across +
           quotient(deep, kTermsRoundBanks) * BlockLayout::skew(plan_, side);
  }

  // For tensor cores: row by row. Any two neighbouring rows fill the banks, as their readers need. Each row's vectors
  // are rotated, and rows swapped, so that those which one request writes meet no bank twice either.
  Expr word_place(int side, const Expr& across, const Expr& word) const {
    const Expr run = quotient(across, std::max(2, plan_.stagings[side].across));
    const Expr swapped =
        plan_.stagings[side].across == 1 ? across : quotient(across, 2) * 2 + remainder(across + quotient(run, 4), 2);
    const Expr vector = remainder(quotient(word, 4) + run, 4);
    return (quotient(word, kPanelWords) * plan_.tile[side] + swapped) * kPanelWords + vector * 4 + remainder(word, 4);
  }

  Value word_of(std::span<const Value> terms) {
    const auto number = [&](uint64_t bits) { return builder_.constant({kWord, 1}, bits); };
    if (terms.size() == 1) {
      // Tensor cores drop the low 13 bits, so adding half of those rounds. That must not carry out of a NaN.
      const Value rounded = builder_.apply(ScalarOp::kAdd, {builder_.bitcast(terms[0], kWord), number(0x1000)});
      return code_.where(builder_.apply(ScalarOp::kEqual, {terms[0], terms[0]}), rounded, number(0x7fc00000));
    }
    const ElementType bits = terms.size() == 2 ? ElementType::kUInt16 : ElementType::kUInt8;
    Value word = builder_.convert(builder_.bitcast(terms[0], bits), kWord);
    for (size_t i = 1; i < terms.size(); ++i) {
      const Value term = builder_.convert(builder_.bitcast(terms[i], bits), kWord);
      word = builder_.apply(ScalarOp::kOr,
                            {word, builder_.apply(ScalarOp::kShiftLeft, {term, number(32 / terms.size() * i)})});
    }
    return word;
  }

  void finish_copies(std::deque<Copy> copies, const Expr& stage) {
    const bool in_words = plan_.uses_tensor_cores();
    const int terms = product_.terms_in_word();
    for (Copy& copy : copies) {
      const int side = copy.side;
      const Staging& staging = plan_.stagings[side];
      const auto element = [&](int across, int deep) { return copy.tile.restricted(point_of(side, across, deep)); };
      for (int i = 0; i < (in_words ? staging.across : staging.deep); ++i) {
        std::vector<Value> words;
        for (int j = 0; j < (in_words ? staging.deep / terms : staging.across); ++j) {
          std::vector<Value> parts(terms);
          for (int k = 0; k < terms; ++k) parts[k] = in_words ? element(i, (terms * j) + k) : element(j, i);
          words.push_back(in_words ? word_of(parts) : parts[0]);
        }
        const Expr place = in_words ? word_place(side, copy.across + i, quotient(copy.deep, terms))
                                    : term_place(side, copy.across, copy.deep + i);
        const kernel::Address address = code_.address(shared_, start_of(side, stage) + place);
        const Value vector = code_.join(words);
        builder_.store(address, vector, code_.test(copy.exists));
      }
    }
  }

  // The row or column of the block's tile that a thread's sum lies in.
  Expr place_of_sum(int side, int number) const {
    const int fragment = layout_.fragment[side];
    const Expr first = workers_[side] + (number / fragment * plan_.workers[side]);
    if (!plan_.uses_tensor_cores()) return first * fragment + (number % fragment);
    return side == 0 ? first * kTileRows + group_ + (number % 2 * 8)
                     : first * kTileColumns + quarter_ * 2 + (number % 2);
  }

  Value& sum_at(int row, int column) { return sums_[(row * layout_.in_thread[1]) + column]; }

  void multiply_fragments(const Expr& stage) {
    code_.loop(0, plan_.step, plan_.step, [&](const Expr& term) {
      std::array<std::vector<Value>, 2> values;
      for (int side : {0, 1}) {
        const int fragment = layout_.fragment[side];
        for (int i = 0; i < layout_.in_thread[side]; i += fragment) {
          const Expr place = start_of(side, stage) + term_place(side, place_of_sum(side, i), term);
          const Value vector = builder_.load(code_.address(shared_, place), fragment);
          for (int j = 0; j < fragment; ++j) values[side].push_back(code_.lane(vector, j));
        }
      }
      for (int row = 0; row < layout_.in_thread[0]; ++row) {
        for (int column = 0; column < layout_.in_thread[1]; ++column) {
          const Value sum = sum_at(row, column);
          builder_.write(
              sum, builder_.apply(ScalarOp::kMultiplyAdd, {values[0][row], values[1][column], builder_.read(sum)}));
        }
      }
    });
  }

  // A sum takes its terms in any order. So a thread loads four neighbouring words at once, and calls them those of two
  // tiles.
  void multiply_tiles(const Expr& stage) {
    const int panels = plan_.step / (kPanelWords * product_.terms_in_word());
    code_.loop(0, panels, panels, [&](const Expr& panel) {
      const auto load = [&](int side, const Expr& across) {
        const Expr place = start_of(side, stage) + word_place(side, across, panel * kPanelWords + quarter_ * 4);
        return builder_.load(code_.address(shared_, place), 4);
      };
      std::array<std::vector<Value>, 2> vectors;
      for (int row = 0; row < layout_.in_thread[0]; ++row) vectors[0].push_back(load(0, place_of_sum(0, row)));
      for (int j = 0; j < layout_.in_thread[1] / 2; ++j)
        vectors[1].push_back(load(1, (workers_[1] + (j * plan_.workers[1])) * kTileColumns + group_));
      for (int half : {0, 2}) multiply_half(vectors, half);
    });
  }

  void multiply_half(const std::array<std::vector<Value>, 2>& vectors, int first_word) {
    std::array<std::vector<Value>, 2> words;
    std::vector<Value> variables;
    for (int row = 0; row < layout_.in_thread[0]; row += 2) {
      for (int r = 0; r < 4; ++r) words[0].push_back(code_.lane(vectors[0][row + (r % 2)], first_word + (r / 2)));
      for (int column = 0; column < layout_.in_thread[1]; column += 2) {
        for (int r = 0; r < 4; ++r) variables.push_back(sum_at(row + (r / 2), column + (r % 2)));
      }
    }
    for (Value vector : vectors[1]) {
      for (int r : {0, 1}) words[1].push_back(code_.lane(vector, first_word + r));
    }
    std::vector<Value> before(variables.size());
    std::ranges::transform(variables, before.begin(), [&](Value variable) { return builder_.read(variable); });
    const Value after = builder_.append({.opcode = kernel::Opcode::kMultiplyTiles,
                                         .type = {product_.sum_type, static_cast<int>(before.size())},
                                         .operands = {code_.join(before), code_.join(words[0]), code_.join(words[1])},
                                         .immediates = {static_cast<int64_t>(*product_.dot)}});
    for (int i = 0; i < std::ssize(variables); ++i) builder_.write(variables[i], code_.lane(after, i));
  }

  // Registers cannot be indexed, so each round has its own branch.
  void pass_sums_on(const Expr& round) {
    const int rows = layout_.in_thread[0] / layout_.rounds;
    for (int number = 0; number < layout_.rounds; ++number) {
      code_.when(code_.test(Condition::within(round - number, 1)), [&] {
        for (int row = 0; row < rows; ++row) {
          for (int column = 0; column < layout_.in_thread[1]; column += layout_.fragment[1]) {
            std::vector<Value> words(layout_.fragment[1]);
            for (int i = 0; i < layout_.fragment[1]; ++i)
              words[i] = builder_.bitcast(builder_.read(sum_at((number * rows) + row, column + i)), word_type_);
            const Expr place = place_of_sum(0, row) * layout_.sum_pitch + place_of_sum(1, column);
            const kernel::Address address = code_.address(shared_, place);
            builder_.store(address, code_.join(words));
          }
        }
      });
    }
  }

  // Neighbouring threads take neighbouring columns, whatever their sums were.
  void store_sums(const Expr& round) {
    const int run = plan_.stored_run;
    const int runs = plan_.tile[1] / run;
    const int rows = plan_.tile[0] / layout_.rounds;
    const int64_t passes = ceil_div(rows * runs, plan_.threads());
    code_.loop(0, passes, product_.needs_repair ? 0 : std::min<int64_t>(passes, 2), [&](const Expr& pass) {
      const Expr unit = pass * plan_.threads() + code_.thread();
      const Expr row = quotient(unit, runs);
      const Expr column = remainder(unit, runs);
      Axes axes = origin_;
      Condition exists = Condition::within(row, rows);
      exists &= place_run(plan_.sides[0], tile_numbers_[0] * plan_.tile[0] + round * rows + row, 1, axes);
      exists &= place_run(plan_.sides[1], tile_numbers_[1] * runs + column, run, axes);
      code_.when(code_.test(exists), [&] {
        const PerAxis sizes = sizes_of({{&plan_.sides[1], run}});
        std::vector<Value> sums;
        Tile tile(code_, compute_, axes, sizes, [&](int /*reduction*/, const Point& point) {
          return sums[run == 1 ? 0 : point[plan_.sides[1].fastest_axis()]];
        });
        const int width = std::min(run, layout_.vector_words);
        for (int first = 0; first < run; first += width) {
          const Value words =
              builder_.load(code_.address(shared_, row * layout_.sum_pitch + column * run + first), width);
          for (int i = 0; i < width; ++i) {
            const Point point = point_of(1, first + i, 0);
            const Value sum = repaired(builder_.bitcast(code_.lane(words, i), product_.sum_type), axes, point);
            const Mask has_terms = code_.test(tile.place(product_.has_terms, 0, point));
            sums.push_back(code_.where(has_terms, sum, builder_.constant({product_.sum_type, 1}, 0)));
          }
        }
        tile.store(points_of(sizes, ~AxisSet{0}));
      });
    });
  }

  // A NaN may come from an infinity times a term that does not exist, so it is summed again without those.
  Value repaired(Value sum, Axes axes, const Point& point) {
    if (!product_.needs_repair) return sum;
    const Value result = builder_.variable(sum);
    code_.when(builder_.apply(ScalarOp::kNotEqual, {sum, sum}), [&] {
      builder_.write(result, builder_.constant({product_.sum_type, 1}, 0));
      code_.loop(first_step_ * plan_.step, code_.at_most(end_step_ * plan_.step, plan_.depth.exact_size()), 0,
                 [&](const Expr& term) {
                   code_.place(plan_.depth, term, axes);
                   Tile tile(code_, compute_, axes, sizes_of({}));
                   const Value so_far = builder_.read(result);
                   const auto& [left, right] = product_.factors;
                   const Value next = builder_.apply(ScalarOp::kMultiplyAdd,
                                                     {tile.value(left, point), tile.value(right, point), so_far});
                   builder_.write(result,
                                  code_.where(code_.test(tile.place(compute_.domain, compute_.reduction_axes(), point)),
                                              next, so_far));
                 });
    });
    return builder_.read(result);
  }

  const ir::Compute& compute_;
  const Product& product_;
  const BlockPlan& plan_;
  BlockLayout layout_;
  Code& code_;
  kernel::Builder& builder_;
  ElementType word_type_;
  int shared_;
  Axes origin_;  // with the batch in place
  std::array<Expr, 2> tile_numbers_;
  std::array<Expr, 2> workers_;
  Expr group_;  // these two are g and q of kMultiplyTiles
  Expr quarter_;
  Expr first_step_;
  Expr end_step_;
  std::vector<Value> sums_;
};

}  // namespace

BlockLayout::BlockLayout(const BlockPlan& plan)
    : word_bytes(size_of(plan.product.sum_type)),
      vector_words(kVectorBytes / word_bytes),
      steps(ceil_quotient(plan.depth.exact_size(), plan.step)),
      steps_in_part(ceil_quotient(steps, plan.parts)),
      sum_pitch(plan.tile[1] + (plan.uses_tensor_cores() ? 8 : vector_words)) {
  for (int side : {0, 1}) {
    const int in_worker = plan.tile[side] / plan.workers[side];
    in_thread[side] = !plan.uses_tensor_cores() ? in_worker : 2 * in_worker / (side == 0 ? kTileRows : kTileColumns);
    fragment[side] = plan.uses_tensor_cores() ? 2 : std::min(in_worker, vector_words);
    stage_words[side] = plan.uses_tensor_cores() ? plan.tile[side] * plan.step / plan.product.terms_in_word()
                                                 : ((plan.tile[side] + vector_words) * plan.step) +
                                                       (skew(plan, side) * (plan.step / kTermsRoundBanks - 1));
    tiles[side] = ceil_quotient(plan.sides[side].exact_size(), plan.tile[side]);
  }
  blocks_in_part = tiles[0] * tiles[1] * plan.batch.exact_size();
  constexpr int kAffordableBytes = 20 << 10;
  const int staged = 2 * (stage_words[0] + stage_words[1]);
  const auto sum_words = [&] { return plan.tile[0] / rounds * sum_pitch; };
  while (sum_words() > std::max(staged, kAffordableBytes / word_bytes) && rounds < in_thread[0] / fragment[0])
    rounds *= 2;
  words = std::max(staged, sum_words());
}

int BlockLayout::skew(const BlockPlan& plan, int side) {
  const Staging& staging = plan.stagings[side];
  const bool goes_round =
      !plan.uses_tensor_cores() && staging.is_deep_first && staging.group * staging.deep > kTermsRoundBanks;
  const int rows = kRequestThreads / staging.group;
  return goes_round && rows % 4 == 0 ? rows : 0;
}

int BlockLayout::passes(const BlockPlan& plan, int side) {
  const Staging& staging = plan.stagings[side];
  return static_cast<int>(ceil_div(plan.tile[side] / staging.across * (plan.step / staging.deep), plan.threads()));
}

Lowered lower(const ir::Compute& flat, const BlockPlan& plan) {
  Code code({&flat, 1}, BlockLayout(plan).blocks_in_part * plan.parts, plan.threads());
  BlockKernel(code, flat, plan).run(code.block());
  return std::move(code).finish();
}

void write_in_turns(Code& code, const ir::Compute& flat, const BlockPlan& plan) {
  const BlockLayout layout(plan);
  code.loop(0, layout.blocks_in_part, 0, [&](const Expr& block) {
    BlockKernel(code, flat, plan).run(block);
    if (layout.rounds == 1 && layout.blocks_in_part != 1) code.barrier();
  });
}

}  // namespace steppe::schedule::gpu
