#include "compiler/saved/code.h"

#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "steppe/error.h"

namespace steppe::compiler::saved {
namespace {

// A binding must name each field of its struct, so a new one cannot be left out.
#define STEPPE_FIELDS(Struct, ...)                            \
  auto fields_of(std::add_lvalue_reference_t<Struct> value) { \
    auto& [__VA_ARGS__] = value;                              \
    return std::tie(__VA_ARGS__);                             \
  }

STEPPE_FIELDS(TensorType, a, b)
STEPPE_FIELDS(Location, a, b, c, d)
STEPPE_FIELDS(ir::Source, a, b)
STEPPE_FIELDS(BufferRef, a, b)
STEPPE_FIELDS(GridAxis, a, b, c)
STEPPE_FIELDS(Stage, a, b, c, d, e)
STEPPE_FIELDS(TileOrder, a, b)
STEPPE_FIELDS(Launch, a, b, c, d, e, f)
STEPPE_FIELDS(RoutineCall, a, b, c)
STEPPE_FIELDS(Jump, a, b, c)
STEPPE_FIELDS(InPlace, a, b)
STEPPE_FIELDS(Routine, a, b, c, d, e)
STEPPE_FIELDS(LaunchList, a, b, c, d, e, f, g, h, i, j, k)
STEPPE_FIELDS(TuningStatistics, a, b, c, d, e, f, g)
STEPPE_FIELDS(Statistics, a, b, c, d, e, f, g)
STEPPE_FIELDS(schedule::ReportLine, a, b)
STEPPE_FIELDS(schedule::Loser, a, b)
STEPPE_FIELDS(schedule::Piece, a, b, c)
STEPPE_FIELDS(schedule::Traits, a, b, c, d, e, f, g, h, i, j, k, l, m)
STEPPE_FIELDS(Code, a, b, c, d, e)

#undef STEPPE_FIELDS

// Code is saved only for fixed sizes, so what says how they vary is left out.
auto fields_of(ir::Type& type) { return fields_of(static_cast<TensorType&>(type)); }
auto fields_of(schedule::KernelReport& report) {
  auto& [a, b, c, d, e, f, g, h, i, j, points, varying_bytes] = report;
  return std::tie(a, b, c, d, e, f, g, h, i, j);
}

// Writes values, or reads into them, by one walk of their parts.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view unread) : is_reading_(true), unread_(unread) {}

  std::string written() && { return std::move(written_); }

  template <typename Value>
  void transfer(Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      transfer_bytes(&value, sizeof value);
    } else {
      std::apply([&](auto&... fields) { (transfer(fields), ...); }, fields_of(value));
    }
  }

  void transfer(bool& flag) { flag = transfer_number(flag ? 1 : 0, 1) != 0; }
  void transfer(std::string& text) { transfer_block(text); }
  void transfer(std::vector<std::byte>& bytes) { transfer_block(bytes); }

  template <typename Item>
  void transfer(std::vector<Item>& items) {
    const size_t count = transfer_number(items.size(), unread_.size());
    for (size_t i = 0; i < count; ++i) transfer(is_reading_ ? items.emplace_back() : items[i]);
  }

  template <typename Value>
  void transfer(std::optional<Value>& value) {
    if (transfer_number(value ? 1 : 0, 1) != 0) transfer(is_reading_ ? value.emplace() : *value);
  }

  template <typename Value>
  void transfer(std::shared_ptr<const Value>& pointer) {
    if (transfer_number(pointer ? 1 : 0, 1) == 0) return;
    Value value = is_reading_ ? Value() : *pointer;
    transfer(value);
    if (is_reading_) pointer = std::make_shared<const Value>(std::move(value));
  }

  void transfer(Step& step) {
    static_assert(std::variant_size_v<Step> == 3);
    const size_t kind = transfer_number(step.index(), 2);
    if (is_reading_) step = kind == 0 ? Step(Launch()) : kind == 1 ? Step(RoutineCall()) : Step(Jump());
    std::visit([&](auto& alternative) { transfer(alternative); }, step);
  }

 private:
  void check(bool holds) const {
    if (is_reading_ && !holds) throw InputError("the saved program's machine code is damaged");
  }

  void transfer_bytes(void* data, size_t size) {
    if (size == 0) return;
    if (!is_reading_) {
      written_.append(static_cast<const char*>(data), size);
      return;
    }
    check(size <= unread_.size());
    std::memcpy(data, unread_.data(), size);
    unread_.remove_prefix(size);
  }

  size_t transfer_number(size_t number, size_t most) {
    transfer_bytes(&number, sizeof number);
    check(number <= most);
    return number;
  }

  template <typename Block>
  void transfer_block(Block& block) {
    block.resize(transfer_number(block.size(), unread_.size()));
    transfer_bytes(block.data(), block.size());
  }

  bool is_reading_ = false;
  std::string_view unread_;
  std::string written_;
};

}  // namespace

std::string encode(Code code) {
  Archive archive;
  archive.transfer(code);
  return std::move(archive).written();
}

Code decode(std::string_view bytes) {
  Code code;
  Archive(bytes).transfer(code);
  return code;
}

}  // namespace steppe::compiler::saved
