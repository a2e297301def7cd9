#include "stablehlo/bytecode/decoder.h"

#include <algorithm>
#include <array>
#include <limits>

#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {
namespace {

struct SpecialOp {
  std::string_view dialect;
  std::string_view name;
  Role role;
};

// On one device, Shardy's annotations change nothing. Casts link its ops to VHLO's types.
constexpr auto kSpecialOps = std::to_array<SpecialOp>({
    {"builtin", "module", Role::kModule},
    {"builtin", "unrealized_conversion_cast", Role::kIdentity},
    {"sdy", "data_flow_edge", Role::kIdentity},
    {"sdy", "manual_computation", Role::kInlined},
    {"sdy", "mesh", Role::kDropped},
    {"sdy", "named_computation", Role::kInlined},
    {"sdy", "propagation_barrier", Role::kIdentity},
    {"sdy", "reshard", Role::kIdentity},
    {"sdy", "return", Role::kReturn},
    {"sdy", "sharding_constraint", Role::kIdentity},
    {"sdy", "sharding_group", Role::kDropped},
    {"vhlo", "func_v1", Role::kFunction},
    {"vhlo", "get_tuple_element_v1", Role::kTupleElement},
    {"vhlo", "return_v1", Role::kReturn},
    {"vhlo", "tuple_v1", Role::kTuple},
});

OpKind classify(const OpName& name) {
  constexpr size_t kLongestName = 64;  // spares hashing a long string many times
  OpKind kind;
  if (name.dialect == "vhlo" && name.name.size() <= kLongestName) kind.vhlo = find_vhlo_op(name.name);
  for (const SpecialOp& special : kSpecialOps) {
    if (special.dialect == name.dialect && special.name == name.name) return {special.role, kind.vhlo};
  }
  if (kind.vhlo != nullptr) kind.spec = find_op(kind.vhlo->name);
  if (kind.spec != nullptr) kind.role = Role::kListed;
  return kind;
}

}  // namespace

Decoder::Decoder(std::string_view source) : container(source), kinds_(container.op_names().size()) {
  std::ranges::transform(container.op_names(), kinds_.begin(), classify);
}

Location Decoder::locate(const OpRecord& op) {
  if (ops_ == std::numeric_limits<int>::max()) op.place.fail("too many ops, expected at most {}", ops_);
  return {.line = ++ops_, .origin = origins_.origin(op.location)};
}

AttributeReader::Dictionary Decoder::properties(const OpRecord& op) const {
  Cursor list = op.properties;
  AttributeReader::Dictionary items;
  items.reserve(kind_of(op).vhlo->attributes.size());
  for (const std::string_view name : kind_of(op).vhlo->attributes)
    items.emplace_back(name, container.attribute_index(list));
  list.expect_end();
  return items;
}

size_t Decoder::property(const OpRecord& op, std::string_view name) const {
  for (const auto& [key, index] : properties(op)) {
    if (key == name) return index;
  }
  STEPPE_BUG("no such property");
}

std::string Decoder::name_of(const OpRecord& op) const {
  if (const VhloOp* vhlo = kind_of(op).vhlo) return qualified_name(vhlo->name);
  const OpName& name = container.op_names()[op.name];
  return fmt::format("{}.{}", printable(name.dialect), printable(name.name));
}

void Decoder::fail_unsupported(const OpRecord& op, const Location& location) const {
  const OpKind& kind = kind_of(op);
  const std::string_view dialect = container.op_names()[op.name].dialect;
  if (kind.role != Role::kUnsupported) op.place.fail_corrupt("{} is out of place", name_of(op));
  if (dialect == "vhlo" && kind.vhlo == nullptr) {
    op.place.fail("unknown op {}: the bytecode is corrupt, or newer than this release", name_of(op));
  }
  if (dialect == "func" || dialect == "stablehlo") {
    op.place.fail(
        "got {}, expected the versioned ops of a portable artifact: serialize the program with "
        "jax.export.export(f)(...).mlir_module_serialized, or pass its text",
        name_of(op));
  }
  throw SourceError(location, "unsupported op {}", name_of(op));
}

}  // namespace steppe::stablehlo::bytecode
