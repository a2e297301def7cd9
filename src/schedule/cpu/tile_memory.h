// Loads and stores of a tile's vectors, in whatever pattern their offsets make.
#pragma once

#include <set>

#include "schedule/cpu/access_pattern.h"
#include "schedule/cpu/indexer.h"

namespace steppe::schedule::cpu {

// A load or store of a nest.
struct AccessPlace {
  int buffer = 0;
  ElementType type = ElementType::kFloat32;
  Expr offset;
  std::vector<Expr> margins;  // only elements where all hold are touched
  AxisSet dynamic_axes = 0;
  bool prefetches = false;
  bool overruns = false;
};

// What data adds to an access at one point.
struct DynamicPart {
  std::optional<Value> shift;
  kernel::Mask predicate;
};

// One load or store of a nest, at all the points of a tile.
class TileAccess {
 public:
  TileAccess(const Nest& nest, kernel::Builder& builder, Indexer& indexer, AccessPlace place);

  // The points that move together with this one, by ascending address.
  std::vector<Point> group_of(const Point& point) const;

  // One value for each point of a group.
  std::vector<Value> load(const std::vector<Point>& group, DynamicPart part = {});
  void store(const std::vector<Point>& group, std::vector<Value> values, DynamicPart part);
  void prefetch(const Point& point, Value shift);

  bool is_masked() const { return !margins_.empty(); }
  // For points whose lanes are moved alike, by the int32 vector `lane_shifts`. Each has a scalar shift besides.
  std::vector<Value> load_through(const GatherWindow& window, const std::vector<Point>& group,
                                  const std::vector<Value>& row_shifts, Value lane_shifts);

 private:
  // Consecutive elements, and which of the group's each one is.
  struct Chunk {
    kernel::Address address;
    std::vector<std::optional<Owner>> owners;
  };

  Value shifted(Value offset);
  kernel::Address address_of(const Point& point);
  kernel::Address kept_inside(kernel::Address address, const Point& point);
  void prefetch_line(kernel::Address address);
  void prefetch_after(kernel::Address address);
  // With `may_overlap`, the last chunk ends with the last element and so needs no mask.
  std::vector<Chunk> chunks_of(const Point& first, bool may_overlap);
  Lanes test(const std::vector<Point>& group, const Chunk& chunk);
  // The address that the lanes' offsets count from, and those offsets.
  std::pair<kernel::Address, Value> scattered_address(const Point& point);
  Value load_alone(const Point& point);
  void store_alone(const Point& point, Value value);
  Value pick_from_window(kernel::Address start, int vectors, Value places);
  Value zeros(int lanes) { return builder_.constant({type_, lanes}, 0); }
  // The lanes by ascending address; its own inverse.
  int64_t ascending(int64_t lane) const { return stride_ < 0 ? lanes_ - 1 - lane : lane; }

  kernel::Builder& builder_;
  Indexer& indexer_;
  int buffer_;
  ElementType type_;
  Expr offset_;
  std::vector<Expr> margins_;
  int64_t prefetch_distance_;      // in elements; 0 for none
  std::vector<Expr> row_margins_;  // of a load that overruns: those that switch a whole group off
  DynamicPart part_;               // of the group in hand
  std::set<std::pair<Value, int64_t>> prefetched_lines_;
  int lanes_;
  int64_t stride_ = 0;
  bool has_varying_stride_ = false;
  AccessPattern pattern_;
  std::vector<std::pair<int, int64_t>> across_;  // the axes along which a group lies, with their counts
};

}  // namespace steppe::schedule::cpu
