// The outer format of MLIR bytecode: the header, the sections, and the tables that ops refer to by index.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "stablehlo/bytecode/cursor.h"

namespace steppe::stablehlo::bytecode {

inline constexpr std::string_view kMagic = "ML\xEFR";

// Of attributes and types. kOther includes any that is stored as text.
enum class Dialect : std::uint8_t { kBuiltin, kVhlo, kOther };

struct OpName {
  std::string_view dialect;
  std::string_view name;
};

// An attribute or a type, opened for reading.
struct Entry {
  Dialect dialect;
  std::uint64_t code;  // its kind within the dialect
  Cursor fields;

  bool is(Dialect in, std::uint64_t kind) const { return dialect == in && code == kind; }
};

// The section that `cursor` is at, which must hold ops.
Cursor read_nested_section(Cursor& cursor);

// Views the source and decodes nothing until asked.
class Container {
 public:
  explicit Container(std::string_view source);

  Cursor ops() const { return ops_; }
  const std::vector<OpName>& op_names() const { return op_names_; }
  size_t attribute_count() const { return attributes_.size(); }
  size_t type_count() const { return types_.size(); }

  // These read an index from `cursor`.
  size_t attribute_index(Cursor& cursor) const { return cursor.index(attributes_.size(), "attribute"); }
  size_t type_index(Cursor& cursor) const { return cursor.index(types_.size(), "type"); }
  std::string_view string(Cursor& cursor);
  Cursor properties(Cursor& cursor) const { return properties_[cursor.index(properties_.size(), "property list")]; }

  Entry attribute(size_t index) { return open(attributes_[index]); }
  Entry type(size_t index) { return open(types_[index]); }

  // Entries refer to each other, so a small file could unfold to any size. Whoever unfolds it pays here, in bytes.
  void spend(size_t bytes, const Cursor& place);

 private:
  struct StoredEntry {
    Dialect dialect;
    Cursor bytes;
  };

  void read_strings(Cursor section);
  std::vector<std::string_view> read_dialects(Cursor section);
  void read_entries(Cursor sizes, Cursor data, const std::vector<std::string_view>& dialects);
  void read_properties(Cursor section);
  Entry open(const StoredEntry& stored);

  std::vector<std::string_view> strings_;
  std::vector<OpName> op_names_;
  std::vector<StoredEntry> attributes_;
  std::vector<StoredEntry> types_;
  std::vector<Cursor> properties_;
  Cursor ops_;
  size_t allowance_;
};

}  // namespace steppe::stablehlo::bytecode
