// Convolution by Fourier transforms. Along each slide the longer of outputs and taps is cut into blocks, and the signal
// into pieces that overlap.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "schedule/cpu/algorithms/convolution.h"

namespace steppe::schedule::cpu {
namespace {

using ir::Compute;
using ir::Expr;
using ir::ScalarId;
using ir::TensorId;
using Integers = std::vector<int64_t>;

// Of the shorter of outputs and taps. With fewer, a block is mostly overlap or too short to fill the lanes.
constexpr int64_t kLeastOverlap = 5;
constexpr size_t kMostDimensions = 3;

// The least multiple of 16 from here on with no prime factor above 5, and few above 2.
int64_t fast_length(int64_t least) {
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int64_t length : {16, 48, 80, 144}) {
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

// The sizes of one variant.
struct Blocks {
  // Transforms are about `growth` times as long as the shorter of outputs and taps.
  Blocks(Convolution whole, int64_t growth) : convolution(std::move(whole)) {
    for (const Slide& slide : convolution.slides) {
      const auto [shorter, longer] = std::minmax(slide.outputs, slide.taps);
      const int64_t count = ceil_div(longer, fast_length(growth * shorter) - shorter + 1);
      const int64_t step = ceil_div(longer, count);
      lengths.push_back(fast_length(step + shorter - 1));
      outputs.push_back(slide.outputs >= slide.taps ? step : slide.outputs);
      taps.push_back(slide.outputs >= slide.taps ? slide.taps : step);
      of_outputs.push_back(ceil_div(slide.outputs, outputs.back()));
      of_taps.push_back(ceil_div(slide.taps, taps.back()));
    }
    groups = convolution.extent_of(convolution.groups);
    rows = convolution.extent_of(convolution.batch) * count_of(of_outputs);
    features = convolution.extent_of(convolution.features);
    terms = convolution.extent_of(convolution.channels) * count_of(of_taps);
  }

  int64_t frequencies() const { return count_of(lengths) / lengths.back() * ((lengths.back() / 2) + 1); }
  double bytes_of(int64_t transforms) const {
    return static_cast<double>(transforms) * 2 * static_cast<double>(frequencies() * size_of(convolution.type));
  }
  int64_t signals() const { return groups * rows * terms; }
  int64_t filters() const { return groups * features * terms; }
  int64_t results() const { return groups * rows * features; }

  double temporary_bytes() const {
    return bytes_of(std::max(signals() + filters() + std::max({signals(), filters(), results()}), 3 * results()));
  }

  double transform_cycles(int64_t transforms) const {
    // For each vector of the signal and each halving of its length.
    constexpr double kButterflies = 4.5;
    const kernel::CpuTarget& target = convolution.target;
    const double bytes = bytes_of(transforms);
    const double passes = 2 * static_cast<double>(lengths.size()) * line_cycles(2 * bytes, target);
    return bytes * ((kButterflies * std::log2(volume(lengths)) / target.vector_bytes) + (passes / kLineBytes)) /
           target.threads;
  }

  double rough_cycles() const {
    // For each vector of real and of imaginary parts in a product, and for each line that is copied.
    constexpr double kMultiplying = 3;
    constexpr double kCopying = 3;
    const kernel::CpuTarget& target = convolution.target;
    const int64_t transforms = signals() + filters() + results();
    const double lines = bytes_of(transforms) / kLineBytes;
    const double products = bytes_of(results()) * static_cast<double>(terms) / target.vector_bytes * kMultiplying;
    return transform_cycles(signals()) + transform_cycles(filters()) + transform_cycles(results()) +
           ((products + (lines * (kCopying + (2 * line_cycles(temporary_bytes(), target))))) / target.threads);
  }

  Convolution convolution;
  // For each slide: the length of a transform, what one block holds, and how many blocks there are.
  Integers lengths;
  Integers outputs;
  Integers taps;
  Integers of_outputs;
  Integers of_taps;
  // Those of the product of matrices at each frequency.
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t features = 1;
  int64_t terms = 1;
};

class Writer {
 public:
  Writer(const Blocks& blocks, ir::Graph& graph) : blocks_(blocks), convolution_(blocks.convolution), graph_(graph) {}

  std::vector<RecipeStep> write() && {
    const TensorId signal = transform(gather_signal(), blocks_.signals(), false, "transforms the signal");
    const TensorId filter = transform(gather_filter(), blocks_.filters(), false, "transforms the filter");
    store(transform(multiply(signal, filter), blocks_.results(), true, "transforms back"));
    return std::move(steps_);
  }

 private:
  // Adds an axis for each extent, and appends their position to `offset`.
  static std::vector<Expr> walk(Rewrite& rewrite, const Integers& extents, Expr& offset) {
    std::vector<Expr> axes = rewrite.compute.add_axes(extents);
    offset = offset * count_of(extents) + index::flatten(axes, extents);
    return axes;
  }

  void walk(Rewrite& rewrite, const std::vector<int>& axes, Expr& offset) const {
    offset = offset * convolution_.extent_of(axes) + convolution_.walk(rewrite, axes);
  }

  TensorId add_signals(int64_t count) {
    return graph_.add_tensor({convolution_.type, {count * count_of(blocks_.lengths)}});
  }
  TensorId add_spectra(int64_t count) {
    return graph_.add_tensor({convolution_.type, {count, blocks_.frequencies(), 2}});
  }

  void add(const Compute& compute, std::string job) { steps_.push_back({finished(compute), {std::move(job)}}); }

  // [group, row, term, place]
  TensorId gather_signal() {
    Rewrite rewrite = convolution_.start();
    Expr offset;
    walk(rewrite, convolution_.groups, offset);
    walk(rewrite, convolution_.batch, offset);
    const std::vector<Expr> output_block = walk(rewrite, blocks_.of_outputs, offset);
    walk(rewrite, convolution_.channels, offset);
    const std::vector<Expr> tap_block = walk(rewrite, blocks_.of_taps, offset);
    std::vector<Expr> places = walk(rewrite, blocks_.lengths, offset);
    for (size_t i = 0; i < places.size(); ++i)
      places[i] += output_block[i] * blocks_.outputs[i] + tap_block[i] * blocks_.taps[i];
    const TensorId tensor = add_signals(blocks_.signals());
    const ScalarId value = convolution_.signal_at(rewrite, places);
    rewrite.compute.stores.push_back({tensor, {offset}, {}, value});
    add(rewrite.compute, "gathers the signal");
    return tensor;
  }

  // [group, feature, term, tap]
  TensorId gather_filter() {
    Rewrite rewrite = convolution_.start();
    Expr offset;
    for (const auto* axes : {&convolution_.groups, &convolution_.features, &convolution_.channels})
      walk(rewrite, *axes, offset);
    const std::vector<Expr> block = walk(rewrite, blocks_.of_taps, offset);
    std::vector<Expr> taps = walk(rewrite, blocks_.lengths, offset);
    for (size_t i = 0; i < taps.size(); ++i) {
      rewrite.exists.require(Expr(blocks_.taps[i] - 1) - taps[i]);
      taps[i] += block[i] * blocks_.taps[i];
    }
    const TensorId tensor = add_signals(blocks_.filters());
    const ScalarId value = convolution_.filter_at(rewrite, taps);
    rewrite.compute.stores.push_back({tensor, {offset}, {}, value});
    add(rewrite.compute, "gathers the filter");
    return tensor;
  }

  TensorId transform(TensorId from, int64_t count, bool is_inverse, std::string job) {
    TensorType signals{convolution_.type, blocks_.lengths};
    signals.shape.insert(signals.shape.begin(), count);
    TensorType spectra{convolution_.type == ElementType::kFloat32 ? ElementType::kComplex64 : ElementType::kComplex128,
                       signals.shape};
    spectra.shape.back() = (spectra.shape.back() / 2) + 1;
    const TensorId to = is_inverse ? add_signals(count) : add_spectra(count);
    Routine routine{.name = "fft",
                    .operands = {is_inverse ? spectra : signals},
                    .results = {is_inverse ? signals : spectra},
                    .parameters = {std::ssize(blocks_.lengths), is_inverse ? 1 : 0, 0}};
    steps_.push_back({ir::Call{std::move(routine), {from}, {to}, convolution_.original->sources[0]},
                      {std::move(job)},
                      blocks_.transform_cycles(count)});
    return to;
  }

  // [group, row, feature, frequency]. The filter is conjugated, as it runs in the direction of the signal.
  TensorId multiply(TensorId signal, TensorId filter) {
    using enum ScalarOp;
    Compute compute = convolution_.start().compute;
    ir::Body& body = compute.body;
    const int64_t frequencies = blocks_.frequencies();
    const Integers shape{blocks_.groups, blocks_.rows, blocks_.features, frequencies};
    const std::vector<Expr> at = compute.add_axes(shape);
    const Expr term = compute.add_axis(blocks_.terms, true);
    const auto load = [&](TensorId tensor, const Expr& outer) {
      const Expr offset = ((outer * blocks_.terms + term) * frequencies + at[3]) * 2;
      const ScalarId real = body.load(tensor, convolution_.type, {offset});
      return std::pair(real, body.load(tensor, convolution_.type, {offset + 1}));
    };
    const auto [a, b] = load(signal, at[0] * blocks_.rows + at[1]);
    const auto [c, d] = load(filter, at[0] * blocks_.features + at[2]);
    const ScalarId real = body.apply(kMultiplyAdd, {a, c, body.apply(kMultiply, {b, d})});
    const ScalarId minus_d = body.apply(kNegate, {d});
    const ScalarId imaginary = body.apply(kMultiplyAdd, {b, c, body.apply(kMultiply, {a, minus_d})});
    const TensorId tensor = add_spectra(blocks_.results());
    for (const ScalarId part : {real, imaginary}) {
      const ScalarId sum = blocks_.terms == 1 ? part : compute.reduce(kAdd, part);
      compute.stores.push_back({tensor, {index::flatten(at, shape) * 2 + std::ssize(compute.stores)}, {}, sum});
    }
    add(compute, "multiplies");
    return tensor;
  }

  void store(TensorId sums) {
    Rewrite rewrite = convolution_.start();
    Expr offset;
    walk(rewrite, convolution_.groups, offset);
    walk(rewrite, convolution_.batch, offset);
    const std::vector<Expr> block = walk(rewrite, blocks_.of_outputs, offset);
    walk(rewrite, convolution_.features, offset);
    std::vector<Expr> outputs = rewrite.compute.add_axes(blocks_.outputs);
    offset = offset * count_of(blocks_.lengths) + index::flatten(outputs, blocks_.lengths);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] += block[i] * blocks_.outputs[i];
    convolution_.store(rewrite, outputs, rewrite.compute.body.load(sums, convolution_.type, {offset}));
    add(rewrite.compute, "stores the result");
  }

  const Blocks& blocks_;
  const Convolution& convolution_;
  ir::Graph& graph_;
  std::vector<RecipeStep> steps_;
};

}  // namespace

void add_fourier(const Problem& problem, int signal_operand, const std::vector<Slide>& slides, Algorithms& to) {
  std::vector<Slide> taken = slides;
  std::erase_if(taken, [](const Slide& slide) {
    return slide.dilation != 1 || std::min(slide.outputs, slide.taps) < kLeastOverlap;
  });
  if (taken.empty() || taken.size() > kMostDimensions) {
    to.rejected.push_back(
        {"FFT", taken.empty() ? fmt::format("it needs at least {} taps and outputs, without dilation", kLeastOverlap)
                              : fmt::format("it takes at most {} dimensions", kMostDimensions)});
    return;
  }
  const Convolution convolution(problem, signal_operand, taken);
  const size_t before = to.possible.size();
  Integers earlier;
  for (const int64_t growth : {2, 4, 8, 16, 64}) {
    const Blocks blocks(convolution, growth);
    if (std::exchange(earlier, blocks.lengths) == blocks.lengths ||
        !is_affordable(convolution, blocks.temporary_bytes()))
      continue;
    to.possible.push_back({fmt::format("FFT of {}", fmt::join(blocks.lengths, "x")),
                           fmt::format("a block of {}", fmt::join(blocks.outputs, "x")), blocks.rough_cycles(),
                           [blocks](ir::Graph& graph) { return Writer(blocks, graph).write(); }});
  }
  if (to.possible.size() == before) to.rejected.push_back({"FFT", "it needs too much memory"});
}

}  // namespace steppe::schedule::cpu
