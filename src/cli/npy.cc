#include "cli/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/element_type.h"
#include "base/text.h"
#include "steppe/error.h"

namespace steppe::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;  // NumPy's own limit

struct TypeCode {
  ElementType type;
  std::string_view code;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {ElementType::kBool, "b1"},
    {ElementType::kInt8, "i1"},
    {ElementType::kInt16, "i2"},
    {ElementType::kInt32, "i4"},
    {ElementType::kInt64, "i8"},
    {ElementType::kUInt8, "u1"},
    {ElementType::kUInt16, "u2"},
    {ElementType::kUInt32, "u4"},
    {ElementType::kUInt64, "u8"},
    {ElementType::kFloat16, "f2"},
    {ElementType::kBFloat16, "V2"},
    {ElementType::kFloat32, "f4"},
    {ElementType::kFloat64, "f8"},
    {ElementType::kComplex64, "c8"},
    {ElementType::kComplex128, "c16"},
    {kRawByte, "V1"},
    {kRawByte, "f1"},  // how NumPy saves float8_e5m2, though it cannot load that
});

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<int64_t>> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) throw InputError("it holds records, but an argument must hold numbers or bools");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = tuple();
      } else {
        throw InputError(fmt::format("its header has the unknown key '{}'", printable(key, 24)));
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) throw InputError("its header lacks 'descr', 'fortran_order' or 'shape'");
    return {{element_type(*descr), *shape}, descr->starts_with('>'), *fortran_order};
  }

 private:
  static ElementType element_type(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
    if (found != kTypeCodes.end()) return found->type;
    throw InputError(fmt::format(
        "its dtype is '{}', but only bools, integers and real or complex floats of up to 64 bits are supported",
        printable(descr, 24)));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw InputError(
        fmt::format("its header is damaged: expected {}, but found \"{}\"", expected, printable(rest_, 24)));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }

  std::string_view quoted() {
    skip_spaces();
    const size_t end = rest_.find_first_of("'\"") == 0 ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("a quoted string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) fail("True or False");
    return false;
  }

  std::vector<int64_t> tuple() {
    std::vector<int64_t> sizes;
    expect("(");
    while (!accept(")")) {
      if (sizes.size() == kMaxRank) fail(fmt::format("at most {} sizes", kMaxRank));
      int64_t& size = sizes.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) fail("a size");
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      accept(",");
    }
    return sizes;
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& contents, size_t count) {
  if (contents.size() < count) throw InputError("the file ends inside its header");
  const std::string_view taken = contents.substr(0, count);
  contents.remove_prefix(count);
  return taken;
}

Header take_header(std::string_view& contents) {
  if (!contents.starts_with(kMagic)) {
    throw InputError(contents.empty() ? "the file is empty" : "not a .npy file, which starts with \\x93NUMPY");
  }
  take(contents, kMagic.size());
  const int version = static_cast<unsigned char>(take(contents, 2)[0]);
  if (version < 1 || version > 3) throw InputError(fmt::format("its .npy version is {}, not 1, 2 or 3", version));
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, take(contents, length_bytes).data(), length_bytes);
  return HeaderParser(take(contents, length)).parse();
}

// Reads in the file's order, where the first axis is the fastest.
void copy_from_fortran_order(std::string_view data, const TensorType& type, char* to) {
  const int size = size_of(type.element);
  std::vector<int64_t> strides(type.shape.size(), size);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * type.shape[axis];
  std::vector<int64_t> index(type.shape.size());
  int64_t offset = 0;
  for (; !data.empty(); data.remove_prefix(size)) {
    std::memcpy(to + offset, data.data(), size);
    for (size_t axis = 0; axis < index.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < type.shape[axis]) break;
      offset -= strides[axis] * type.shape[axis];
      index[axis] = 0;
    }
  }
}

Array decode(std::string_view data) {
  const Header header = take_header(data);
  const int size = size_of(header.type.element);
  const double needed =
      header.type.shape.empty() || std::ranges::min(header.type.shape) > 0 ? volume(header.type.shape) * size : 0;
  if (needed != static_cast<double>(data.size())) {
    throw InputError(fmt::format("{} takes {} bytes, but the file has {} after its header", describe_saved(header.type),
                                 needed, data.size()));
  }
  Array array(header.type);
  if (data.empty()) return array;
  const std::span bytes(static_cast<char*>(array.data()), data.size());
  if (header.fortran_order) {
    copy_from_fortran_order(data, header.type, bytes.data());
  } else {
    std::ranges::copy(data, bytes.begin());
  }
  if (header.big_endian) {
    const int part = size_of(part_type(header.type.element));
    for (size_t start = 0; start < bytes.size(); start += part) std::ranges::reverse(bytes.subspan(start, part));
  }
  if (header.type.element == ElementType::kBool) {
    std::ranges::replace_if(bytes, [](char byte) { return byte != 0; }, 1);
  }
  return array;
}

}  // namespace

ElementType as_saved(ElementType type) { return is_tiny_integer(type) || is_tiny_float(type) ? kRawByte : type; }

std::string describe_saved(const TensorType& type) {
  return type.element == kRawByte ? fmt::format("raw bytes[{}]", fmt::join(type.shape, ", ")) : to_string(type);
}

Array decode_npy(std::string_view contents, std::string_view name) {
  try {
    return decode(contents);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", name, error.what()));
  }
}

std::string npy_header(const TensorType& type) {
  if (type.shape.size() > kMaxRank) {
    throw InputError(fmt::format("a .npy file has at most {} axes, but a result has {}", kMaxRank, type.shape.size()));
  }
  constexpr int64_t kPrefixSize = kMagic.size() + 4;  // with the version and the length
  constexpr int64_t kDataAlignment = 64;
  const std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                       size_of(type.element) == 1 ? '|' : '<',
                                       std::ranges::find(kTypeCodes, as_saved(type.element), &TypeCode::type)->code,
                                       fmt::join(type.shape, ", "), type.shape.size() == 1 ? "," : "");
  const int64_t length = round_up(kPrefixSize + std::ssize(text) + 1, kDataAlignment) - kPrefixSize;
  const std::string version_and_length = {1, 0, static_cast<char>(length % 256), static_cast<char>(length / 256)};
  return fmt::format("{}{}{:<{}}\n", kMagic, version_and_length, text, length - 1);
}

std::string_view npy_data(const Array& array) {
  return {static_cast<const char*>(array.data()), static_cast<size_t>(array.type().byte_size())};
}

}  // namespace steppe::cli
