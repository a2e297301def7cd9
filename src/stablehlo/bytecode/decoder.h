#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stablehlo/bytecode/attributes.h"
#include "stablehlo/bytecode/container.h"
#include "stablehlo/bytecode/origins.h"
#include "stablehlo/bytecode/records.h"
#include "stablehlo/bytecode/types.h"
#include "stablehlo/bytecode/vhlo_ops.h"

namespace steppe::stablehlo::bytecode {

// What the reader does with an op.
enum class Role : std::uint8_t {
  kUnsupported,
  kModule,
  kFunction,
  kListed,  // joins the op list
  kReturn,
  kTuple,
  kTupleElement,
  kIdentity,
  kInlined,  // its region's ops take its place
  kDropped,
};

struct OpKind {
  Role role = Role::kUnsupported;
  const VhloOp* vhlo = nullptr;
  const OpSpec* spec = nullptr;
};

// One file's tables and their readers.
class Decoder {
 public:
  explicit Decoder(std::string_view source);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const OpKind& kind_of(const OpRecord& op) const { return kinds_[op.name]; }

  // Counts the op, so call it once for each, in order.
  Location locate(const OpRecord& op);

  // The attributes that a VHLO op declares.
  AttributeReader::Dictionary properties(const OpRecord& op) const;
  size_t property(const OpRecord& op, std::string_view name) const;

  // As in text: "stablehlo.add".
  std::string name_of(const OpRecord& op) const;
  [[noreturn]] void fail_unsupported(const OpRecord& op, const Location& location) const;

  Container container;
  TypeReader types{container};
  AttributeReader attributes{container, types};
  int64_t partitions = 1;  // the devices that the module is written for

 private:
  OriginReader origins_{container};
  std::vector<OpKind> kinds_;
  int ops_ = 0;
};

}  // namespace steppe::stablehlo::bytecode
