#include "stablehlo/bytecode/container.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include "stablehlo/bytecode/vhlo_ops.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {
namespace {

// Every StableHLO version from 1.0.0 on is written in this version of the container.
constexpr uint64_t kFormatVersion = 6;

// Far more than a real program spends.
constexpr size_t kAllowancePerByte = 256;
constexpr size_t kLeastAllowance = size_t{16} << 20;

enum SectionId : std::uint8_t { kStrings, kDialects, kEntryData, kEntrySizes, kOps, kProperties = 8 };

constexpr std::array kSectionNames = {
    "the string section",   "the dialect section",  "the attribute section",     "the attribute size section",
    "the op section",       "the resource section", "the resource size section", "a dialect's version section",
    "the property section",
};

struct Section {
  size_t id;
  Cursor contents;
};

Section read_section(Cursor& cursor) {
  constexpr std::uint8_t kIsAligned = 0x80;
  const std::uint8_t head = cursor.byte();
  const size_t id = cursor.check_index(head & ~kIsAligned, kSectionNames.size(), "section");
  const uint64_t size = cursor.varint();
  if ((head & kIsAligned) != 0) {
    const uint64_t alignment = cursor.varint();
    if (!std::has_single_bit(alignment)) cursor.fail_corrupt("got alignment {}, expected a power of two", alignment);
    cursor.bytes((0 - cursor.offset()) & (alignment - 1));
  }
  return {id, cursor.part(size, kSectionNames[id])};
}

std::optional<Version> parse_version(std::string_view text) {
  Version version{};
  const char* next = std::to_address(text.begin());
  const char* end = std::to_address(text.end());
  for (size_t i = 0; i < version.size(); ++i) {
    if (i > 0 && (next == end || *next != '.')) return std::nullopt;
    const auto [stop, error] = std::from_chars(i > 0 ? next + 1 : next, end, version[i]);
    if (error != std::errc()) return std::nullopt;
    next = stop;
  }
  return version;
}

// A program from another producer is judged by its ops.
void check_producer(std::string_view producer, const Cursor& place) {
  constexpr std::string_view kPrefix = "StableHLO_v";
  if (!producer.starts_with(kPrefix)) return;
  const std::string_view text = producer.substr(kPrefix.size());
  const std::optional<Version> version = parse_version(text);
  if (!version) place.fail_corrupt("got StableHLO version '{}', expected three numbers", printable(text));
  if (*version > kNewestVersion) {
    place.fail(
        "the bytecode has StableHLO version {}, which is newer than {}: serialize it for that version or an "
        "older one, or upgrade Steppe",
        fmt::join(*version, "."), fmt::join(kNewestVersion, "."));
  }
}

void read_header(Cursor& file) {
  file.bytes(kMagic.size());
  if (const uint64_t format = file.varint(); format != kFormatVersion) {
    file.fail("the bytecode has format version {}, which is {} than the supported version {}", format,
              format > kFormatVersion ? "newer" : "older", kFormatVersion);
  }
  size_t length = 0;
  for (Cursor ahead = file; ahead.byte() != 0;) ++length;
  check_producer(file.bytes(length), file);
  file.byte();
}

Dialect dialect_named(std::string_view name) {
  if (name == "vhlo") return Dialect::kVhlo;
  return name == "builtin" ? Dialect::kBuiltin : Dialect::kOther;
}

}  // namespace

Cursor read_nested_section(Cursor& cursor) {
  const Section section = read_section(cursor);
  if (section.id != kOps) cursor.fail_corrupt("got {}, expected {}", kSectionNames[section.id], kSectionNames[kOps]);
  return section.contents;
}

Container::Container(std::string_view source) : allowance_(kLeastAllowance + (kAllowancePerByte * source.size())) {
  Cursor file(source, 0, "the file");
  read_header(file);
  std::array<std::optional<Cursor>, kSectionNames.size()> sections;
  while (!file.at_end()) {
    const auto [id, contents] = read_section(file);
    if (sections[id]) file.fail_corrupt("{} comes twice", kSectionNames[id]);
    sections[id] = contents;
  }
  file.expect_end();
  const auto section = [&](SectionId id) {
    if (!sections[id]) file.fail("the bytecode is cut short or corrupt: {} is missing", kSectionNames[id]);
    return *sections[id];
  };
  read_strings(section(kStrings));
  const std::vector<std::string_view> dialects = read_dialects(section(kDialects));
  const Cursor sizes = section(kEntrySizes);
  read_entries(sizes, section(kEntryData), dialects);
  read_properties(section(kProperties));
  ops_ = section(kOps);
}

// The lengths come last string first, and count a terminator.
void Container::read_strings(Cursor section) {
  std::vector<uint64_t> lengths(section.count("string"));
  for (uint64_t& length : lengths) {
    length = section.varint();
    if (length == 0) section.fail_corrupt("a string has no terminator");
  }
  strings_.reserve(lengths.size());
  for (; !lengths.empty(); lengths.pop_back())
    strings_.push_back(section.bytes(lengths.back()).substr(0, lengths.back() - 1));
  section.expect_end();
}

std::vector<std::string_view> Container::read_dialects(Cursor section) {
  std::vector<std::string_view> dialects(section.count("dialect"));
  for (std::string_view& dialect : dialects) {
    const auto [name, has_version] = section.flagged();
    dialect = strings_[section.check_index(name, strings_.size(), "string")];
    if (has_version) read_section(section);
  }
  op_names_.reserve(section.count("op name"));
  while (!section.at_end()) {
    const std::string_view dialect = dialects[section.index(dialects.size(), "dialect")];
    for (size_t left = section.count("op name"); left > 0; --left) {
      op_names_.push_back({dialect, strings_[section.check_index(section.flagged().value, strings_.size(), "string")]});
    }
  }
  return dialects;
}

void Container::read_entries(Cursor sizes, Cursor data, const std::vector<std::string_view>& dialects) {
  const auto read = [&](std::vector<StoredEntry>& entries, size_t count, const char* name) {
    entries.reserve(count);
    while (entries.size() < count) {
      const Dialect dialect = dialect_named(dialects[sizes.index(dialects.size(), "dialect")]);
      for (size_t left = sizes.index(count - entries.size() + 1, "a group of size"); left > 0; --left) {
        const auto [size, is_binary] = sizes.flagged();
        entries.push_back({is_binary ? dialect : Dialect::kOther, data.part(size, name)});
      }
    }
  };
  const size_t attributes = sizes.count("attribute");
  const size_t types = sizes.count("type");
  read(attributes_, attributes, "the attribute");
  read(types_, types, "the type");
  sizes.expect_end();
  data.expect_end();
}

void Container::read_properties(Cursor section) {
  properties_.resize(section.count("property list"));
  for (Cursor& list : properties_) list = section.part(section.varint(), "the property list");
  section.expect_end();
}

std::string_view Container::string(Cursor& cursor) {
  const std::string_view text = strings_[cursor.index(strings_.size(), "string")];
  spend(text.size(), cursor);
  return text;
}

Entry Container::open(const StoredEntry& stored) {
  Cursor fields = stored.bytes;
  spend(fields.remaining(), fields);
  const uint64_t code = stored.dialect == Dialect::kOther ? 0 : fields.varint();
  return {stored.dialect, code, fields};
}

void Container::spend(size_t bytes, const Cursor& place) {
  if (bytes > allowance_) place.fail_corrupt("it unfolds to more than {} times its size", kAllowancePerByte);
  allowance_ -= bytes;
}

}  // namespace steppe::stablehlo::bytecode
