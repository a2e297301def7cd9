// Winograd's algorithm: tiles of the signal and the filter are transformed, so that a product of matrices for each
// point of a tile does the work of several taps. A slice of the tiles goes through all the steps in the cache.
#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/launch.h"
#include "schedule/cpu/algorithms/convolution.h"
#include "schedule/cpu/algorithms/toom_cook.h"

namespace steppe::schedule::cpu {
namespace {

using ir::Compute;
using ir::Expr;
using ir::ScalarId;
using ir::TensorId;
using Integers = std::vector<int64_t>;

constexpr int kFewPoints = 4;
constexpr int kManyPoints = 6;
// Fewer rows leave a product of matrices waiting for the filter.
constexpr int64_t kLeastTiles = 12;

// Something that slices cut: a group or batch axis, the phases of a dilation, or the tiles along a slide.
struct Cut {
  int64_t extent = 1;
  int64_t size = 1;  // in one slice

  int64_t count() const { return ceil_div(extent, size); }
};

// The sizes of one variant.
struct Tiles {
  Tiles(Convolution whole, Integers points_of_slides)
      : convolution(std::move(whole)), points(std::move(points_of_slides)) {
    for (const std::vector<int>* axes : {&convolution.groups, &convolution.batch}) {
      for (int axis : *axes) cuts.push_back({convolution.original->axes[axis].extent});
    }
    for (const Slide& slide : convolution.slides) cuts.push_back({slide.dilation});
    for (const Slide& slide : convolution.slides) {
      taps.push_back(slide.taps);
      outputs.push_back(points[outputs.size()] - slide.taps + 1);
      cuts.push_back({ceil_div(slide.outputs, slide.dilation * outputs.back())});
    }
    lanes = convolution.target.vector_bytes / size_of(convolution.type);
    channels = convolution.extent_of(convolution.channels);
    features = round_up(convolution.extent_of(convolution.features), lanes);
  }

  // Puts about this many tiles in a slice.
  void slice(int64_t wanted) {
    for (size_t i = cuts.size(); i-- > 0;) {
      const int64_t count = std::max<int64_t>(1, (cuts[i].extent + (wanted / 3)) / wanted);
      cuts[i].size = ceil_div(cuts[i].extent, count);
      wanted = i <= convolution.groups.size() ? 1 : std::max<int64_t>(1, wanted / cuts[i].size);
    }
  }

  int64_t product_over_cuts(int64_t (*number)(const Cut&)) const {
    int64_t product = 1;
    for (const Cut& cut : cuts) product *= number(cut);
    return product;
  }
  int64_t slices() const {
    return product_over_cuts([](const Cut& cut) { return cut.count(); });
  }
  int64_t in_slice() const {
    return product_over_cuts([](const Cut& cut) { return cut.size; });
  }

  double bytes_per_tile() const {
    return (volume(points) + volume(outputs)) * static_cast<double>((channels + features) * size_of(convolution.type));
  }
  double filter_bytes() const {
    return volume(points) * static_cast<double>(channels * features * size_of(convolution.type));
  }

  Convolution convolution;
  Integers points;  // these three for each slide
  Integers taps;
  Integers outputs;
  std::vector<Cut> cuts;  // outermost first
  int64_t lanes = 1;
  int64_t channels = 1;
  int64_t features = 1;  // in whole vectors
};

// For the convolution's own tensors, which a plan for one slice takes to be in the cache.
double arrival_cycles(const Convolution& convolution) {
  const kernel::CpuTarget& target = convolution.target;
  return convolution.bytes / kLineBytes * line_cycles(convolution.bytes, target) / target.threads;
}

double rough_cycles(const Tiles& tiles) {
  // For each vector of a point or of an output, and the share of the multipliers' rate that the products reach.
  constexpr double kTransforming = 3.5;
  constexpr double kCopying = 5;
  constexpr double kEfficiency = 0.8;
  const kernel::CpuTarget& target = tiles.convolution.target;
  const auto in_slice = static_cast<double>(tiles.in_slice());
  const double filter_lines = tiles.filter_bytes() / kLineBytes;
  const double slice_bytes = in_slice * tiles.bytes_per_tile();
  const double products =
      in_slice * tiles.filter_bytes() / target.vector_bytes / target.multiply_adds_per_cycle / kEfficiency;
  const double transforms = in_slice * static_cast<double>(tiles.channels + tiles.features) /
                            static_cast<double>(tiles.lanes) *
                            ((kTransforming * volume(tiles.points)) + (kCopying * volume(tiles.outputs)));
  const double waiting = (filter_lines * line_cycles(tiles.filter_bytes() + slice_bytes, target)) +
                         (slice_bytes / kLineBytes * line_cycles(slice_bytes / 2, target));
  const double slice = overlap(products, waiting, coefficients_for(target).memory_overlap) + transforms;
  const double rounds =
      tiles.slices() == 1 ? 1.0 / target.threads : static_cast<double>(ceil_div(tiles.slices(), target.threads));
  const double filter = static_cast<double>(tiles.convolution.extent_of(tiles.convolution.groups)) * filter_lines *
                        (kTransforming + (2 * line_cycles(tiles.filter_bytes(), target)));
  return (rounds * slice) + (tiles.convolution.has_fixed_filter ? 0 : filter / target.threads) +
         arrival_cycles(tiles.convolution);
}

class Writer {
 public:
  Writer(const Tiles& tiles, ir::Graph& graph)
      : tiles_(tiles),
        convolution_(tiles.convolution),
        graph_(graph),
        first_tile_cut_(tiles.cuts.size() - tiles.points.size()) {
    for (size_t i = 0; i < tiles.points.size(); ++i) maps_.emplace_back(tiles.points[i], tiles.taps[i]);
    for (const Cut& cut : tiles.cuts) {
      const int slot = origin_slot(static_cast<int>(grid_.size()));
      origins_.push_back(cut.count() == 1 ? 0 : block_symbol(slot, {0, cut.count() - 1}) * cut.size);
      if (cut.count() > 1) grid_.push_back(cut.count());
    }
    // As many features lie together as a register tile takes.
    int64_t vectors = std::max(2, convolution_.target.vector_registers / 8);
    while (tiles.features % (vectors * tiles.lanes) != 0) --vectors;
    panel_ = vectors * tiles.lanes;
  }

  std::vector<RecipeStep> write() && {
    std::vector<RecipeStep> steps;
    const TensorId taps = gather_filter();
    const TensorId filter = transform_filter(taps);
    steps.push_back({std::move(computes_[0]), {"gathers the filter"}});
    steps.push_back({std::move(computes_[1]), {"transforms the filter"}});
    computes_.clear();

    const TensorId patches = gather_signal();
    const TensorId signal = transform_signal(patches);
    const TensorId products = multiply(signal, filter);
    const TensorId sums = transform_products(products);
    store(sums);
    std::vector<std::string> jobs{"gathers the signal", "transforms the signal", "multiplies", "transforms back",
                                  "stores the result"};
    if (grid_.empty()) {
      for (size_t i = 0; i < jobs.size(); ++i) steps.push_back({std::move(computes_[i]), {jobs[i]}});
    } else {
      steps.push_back({SlicedChain{grid_,
                                   static_cast<int64_t>(convolution_.bytes),
                                   std::move(computes_),
                                   {patches, signal, products, sums}},
                       std::move(jobs), arrival_cycles(convolution_)});
    }
    return steps;
  }

 private:
  // The points of a tile lie in planes of their own. An odd count of cache lines in each spreads them over the sets.
  int64_t plane_of(int64_t elements) const {
    const int64_t line = kLineBytes / size_of(convolution_.type);
    return (2 * (ceil_div(elements, line) / 2) + 1) * line;
  }

  TensorId add_tensor(int64_t elements) { return graph_.add_tensor({convolution_.type, {elements}}); }

  ScalarId load(Compute& compute, TensorId tensor, const Expr& offset, ir::Condition guard = {}) const {
    return compute.body.load(tensor, convolution_.type, {offset}, std::move(guard));
  }

  TensorId define(Compute compute, int64_t elements, const std::function<Expr(int64_t)>& offset_of,
                  std::span<const ScalarId> values) {
    const TensorId tensor = add_tensor(elements);
    for (int64_t i = 0; i < std::ssize(values); ++i) compute.stores.push_back({tensor, {offset_of(i)}, {}, values[i]});
    computes_.push_back(finished(compute));
    return tensor;
  }

  TensorId define(Compute compute, int64_t elements, const Expr& offset, ScalarId value) {
    return define(std::move(compute), elements, [&](int64_t) { return offset; }, std::span(&value, 1));
  }

  std::vector<ScalarId> transformed(Compute& compute, Matrix ToomCook::* map, int64_t count,
                                    const std::function<ScalarId(int64_t)>& value_of) const {
    std::vector<const Matrix*> matrices;
    matrices.reserve(maps_.size());
    for (const ToomCook& maps : maps_) matrices.push_back(&(maps.*map));
    std::vector<ScalarId> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = value_of(i);
    return transform(compute.body, matrices, std::move(values));
  }

  int64_t group_count() const { return convolution_.extent_of(convolution_.groups); }
  int64_t real_features() const { return convolution_.extent_of(convolution_.features); }

  // [group, channel, tap, feature]
  TensorId gather_filter() {
    Rewrite rewrite = convolution_.start();
    const Expr group = convolution_.walk(rewrite, convolution_.groups);
    const Expr channel = convolution_.walk(rewrite, convolution_.channels);
    const std::vector<Expr> taps = rewrite.compute.add_axes(tiles_.taps);
    const Expr feature = convolution_.walk(rewrite, convolution_.features);
    const Integers shape{group_count(), tiles_.channels, count_of(tiles_.taps), real_features()};
    const ScalarId value = convolution_.filter_at(rewrite, taps);
    return define(std::move(rewrite.compute), count_of(shape),
                  index::flatten(std::vector{group, channel, index::flatten(taps, tiles_.taps), feature}, shape),
                  value);
  }

  int64_t filter_plane() const { return plane_of(tiles_.channels * tiles_.features); }

  Expr filter_offset(const Expr& group, const Expr& point, const Expr& panel, const Expr& channel,
                     const Expr& inner) const {
    return (group * count_of(tiles_.points) + point) * filter_plane() + (panel * tiles_.channels + channel) * panel_ +
           inner;
  }

  TensorId transform_filter(TensorId taps) {
    Compute compute = convolution_.start().compute;
    const std::vector<Expr> at =
        compute.add_axes(Integers{group_count(), tiles_.features / panel_, tiles_.channels, panel_});
    const Expr feature = at[1] * panel_ + at[3];
    const int64_t count = count_of(tiles_.taps);
    const std::vector<ScalarId> values = transformed(compute, &ToomCook::filter, count, [&](int64_t tap) {
      return load(compute, taps, ((at[0] * tiles_.channels + at[2]) * count + tap) * real_features() + feature,
                  ir::Condition::within(feature, real_features()));
    });
    return define(
        std::move(compute), group_count() * count_of(tiles_.points) * filter_plane(),
        [&](int64_t point) { return filter_offset(at[0], point, at[1], at[2], at[3]); }, values);
  }

  // Of one slice: its tiles, or along each slide the places that those cover if each has `covered` of them.
  Integers slice_shape(const Integers* covered = nullptr) const {
    Integers shape;
    shape.reserve(tiles_.cuts.size());
    for (const Cut& cut : tiles_.cuts) shape.push_back(cut.size);
    for (size_t i = 0; covered != nullptr && i < covered->size(); ++i)
      shape[first_tile_cut_ + i] = ((shape[first_tile_cut_ + i] - 1) * tiles_.outputs[i]) + (*covered)[i];
    return shape;
  }

  // Of the place with this row-major number within a tile.
  Expr place_in_slice(std::vector<Expr> tile, const Integers& covered, int64_t number) const {
    const std::vector<Expr> within = index::unflatten(number, covered);
    for (size_t i = 0; i < within.size(); ++i)
      tile[first_tile_cut_ + i] = tile[first_tile_cut_ + i] * tiles_.outputs[i] + within[i];
    return index::flatten(tile, slice_shape(&covered));
  }

  // Puts the rewrite at `local` in its slice, and gives its places along the slides.
  std::vector<Expr> locate(Rewrite& rewrite, const std::vector<Expr>& local) const {
    size_t cut = 0;
    const auto next = [&] {
      const Expr position = origins_[cut] + local[cut];
      rewrite.exists.require(Expr(tiles_.cuts[cut++].extent - 1) - position);
      return position;
    };
    for (const std::vector<int>* axes : {&convolution_.groups, &convolution_.batch}) {
      for (int axis : *axes) rewrite.axes[axis] = next();
    }
    std::vector<Expr> places;
    places.reserve(convolution_.slides.size());
    for (const Slide& slide : convolution_.slides) {
      const size_t along = first_tile_cut_ + places.size();
      places.push_back(next() + (origins_[along] * tiles_.outputs[places.size()] + local[along]) * slide.dilation);
    }
    return places;
  }

  // [place, channel], with the padding
  TensorId gather_signal() {
    Rewrite rewrite = convolution_.start();
    const Integers shape = slice_shape(&tiles_.points);
    const std::vector<Expr> local = rewrite.compute.add_axes(shape);
    const Expr channel = convolution_.walk(rewrite, convolution_.channels);
    const ScalarId value = convolution_.signal_at(rewrite, locate(rewrite, local));
    return define(std::move(rewrite.compute), count_of(shape) * tiles_.channels,
                  index::flatten(local, shape) * tiles_.channels + channel, value);
  }

  int64_t signal_plane() const { return plane_of(tiles_.in_slice() * tiles_.channels); }
  int64_t product_plane() const { return plane_of(tiles_.in_slice() * tiles_.features); }

  // [point, tile, channel]
  TensorId transform_signal(TensorId patches) {
    Compute compute = convolution_.start().compute;
    const std::vector<Expr> tile = compute.add_axes(slice_shape());
    const Expr channel = compute.add_axis(tiles_.channels);
    const int64_t points = count_of(tiles_.points);
    const std::vector<ScalarId> values = transformed(compute, &ToomCook::signal, points, [&](int64_t i) {
      return load(compute, patches, place_in_slice(tile, tiles_.points, i) * tiles_.channels + channel);
    });
    const Expr offset = index::flatten(tile, slice_shape()) * tiles_.channels + channel;
    return define(
        std::move(compute), points * signal_plane(), [&](int64_t point) { return offset + point * signal_plane(); },
        values);
  }

  // [point, tile, feature]
  TensorId multiply(TensorId signal, TensorId filter) {
    Compute compute = convolution_.start().compute;
    const int64_t points = count_of(tiles_.points);
    const Expr point = compute.add_axis(points);
    const Expr panel = compute.add_axis(tiles_.features / panel_);
    const Expr tile = compute.add_axis(tiles_.in_slice());
    const Expr inner = compute.add_axis(panel_);
    const Expr channel = compute.add_axis(tiles_.channels, true);
    Expr group;
    for (size_t i = 0; i < convolution_.groups.size(); ++i) group = group * tiles_.cuts[i].extent + origins_[i];
    const ScalarId left = load(compute, signal, point * signal_plane() + tile * tiles_.channels + channel);
    const ScalarId right = load(compute, filter, filter_offset(group, point, panel, channel, inner));
    const ScalarId sum = compute.reduce(ScalarOp::kAdd, compute.body.apply(ScalarOp::kMultiply, {left, right}));
    return define(std::move(compute), points * product_plane(),
                  point * product_plane() + tile * tiles_.features + panel * panel_ + inner, sum);
  }

  // [output, feature]
  TensorId transform_products(TensorId products) {
    Compute compute = convolution_.start().compute;
    const std::vector<Expr> tile = compute.add_axes(slice_shape());
    const Expr feature = compute.add_axis(tiles_.features);
    const Expr offset = index::flatten(tile, slice_shape()) * tiles_.features + feature;
    const std::vector<ScalarId> values =
        transformed(compute, &ToomCook::result, count_of(tiles_.points),
                    [&](int64_t point) { return load(compute, products, offset + point * product_plane()); });
    return define(
        std::move(compute), count_of(slice_shape(&tiles_.outputs)) * tiles_.features,
        [&](int64_t i) { return place_in_slice(tile, tiles_.outputs, i) * tiles_.features + feature; }, values);
  }

  void store(TensorId sums) {
    Rewrite rewrite = convolution_.start();
    const Integers shape = slice_shape(&tiles_.outputs);
    const std::vector<Expr> local = rewrite.compute.add_axes(shape);
    const Expr feature = convolution_.walk(rewrite, convolution_.features);
    const ScalarId sum = load(rewrite.compute, sums, index::flatten(local, shape) * tiles_.features + feature);
    convolution_.store(rewrite, locate(rewrite, local), sum);
    computes_.push_back(finished(rewrite.compute));
  }

  const Tiles& tiles_;
  const Convolution& convolution_;
  ir::Graph& graph_;
  size_t first_tile_cut_;
  std::vector<ToomCook> maps_;
  Integers grid_;
  std::vector<Expr> origins_;  // of the slice, along each cut
  int64_t panel_ = 1;
  std::vector<Compute> computes_;
};

void add_variants(Tiles tiles, Algorithms& to) {
  const std::string name = fmt::format("Winograd F({}, {})", fmt::join(tiles.outputs, "x"), fmt::join(tiles.taps, "x"));
  const std::string shared_error = fmt::format("a tile of {}", fmt::join(tiles.outputs, "x"));
  const kernel::CpuTarget& target = tiles.convolution.target;
  const double fitting = static_cast<double>(target.l2_bytes) / 2 / tiles.bytes_per_tile();
  const int64_t least = std::max(kLeastTiles, static_cast<int64_t>(fitting));
  const auto groups = static_cast<double>(tiles.convolution.extent_of(tiles.convolution.groups));
  int64_t earlier = 0;
  for (int64_t wanted : {least / 2, least, 2 * least, 4 * least}) {
    tiles.slice(wanted);
    if (std::exchange(earlier, tiles.in_slice()) == tiles.in_slice()) continue;
    const double slice_bytes = static_cast<double>(tiles.in_slice()) * tiles.bytes_per_tile();
    if (!is_affordable(tiles.convolution, (groups * tiles.filter_bytes()) + (target.threads * slice_bytes))) {
      if (wanted == least / 2) to.rejected.push_back({name, "it needs too much memory"});
      return;
    }
    to.possible.push_back(
        {name, shared_error, rough_cycles(tiles), [tiles](ir::Graph& graph) { return Writer(tiles, graph).write(); }});
  }
}

}  // namespace

void add_winograd(const Problem& problem, int signal_operand, const std::vector<Slide>& slides, Algorithms& to) {
  // The error grows with the points of each dimension, and the code with their product.
  constexpr size_t kMostDimensions = 2;
  constexpr int64_t kLeastOutputs = 2;
  bool applies = false;
  for (const int points : {kManyPoints, kFewPoints}) {
    std::vector<Slide> taken = slides;
    std::erase_if(taken, [&](const Slide& slide) { return slide.taps >= points || slide.outputs < kLeastOutputs; });
    const size_t most = points == kManyPoints ? kMostDimensions : kMostDimensions + 1;
    if (taken.size() > most) taken.erase(taken.begin(), taken.end() - static_cast<std::ptrdiff_t>(most));
    if (taken.empty()) continue;
    applies = true;
    add_variants({Convolution(problem, signal_operand, taken), Integers(taken.size(), points)}, to);
  }
  if (!applies) to.rejected.push_back({"Winograd", fmt::format("it needs at most {} taps", kManyPoints - 1)});
}

}  // namespace steppe::schedule::cpu
