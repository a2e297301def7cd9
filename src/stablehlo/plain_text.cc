#include "stablehlo/plain_text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace steppe::stablehlo {
namespace {

constexpr char32_t kByteOrderMark = 0xFEFF;
constexpr size_t kNowhere = std::string_view::npos;

struct WideEncoding {
  size_t unit_bytes;
  bool is_big_endian;

  char32_t unit_at(std::string_view bytes, size_t position) const {
    char32_t unit = 0;
    for (size_t i = 0; i < unit_bytes; ++i)
      unit = (unit << 8U) | static_cast<std::uint8_t>(bytes[position + (is_big_endian ? i : unit_bytes - 1 - i)]);
    return unit;
  }
};

// UTF-32 or UTF-16, by its mark, or by a first character that is ASCII.
std::optional<WideEncoding> wide_encoding_of(std::string_view source) {
  for (const WideEncoding encoding : std::to_array<WideEncoding>({{4, false}, {4, true}, {2, false}, {2, true}})) {
    if (source.size() < 2 * encoding.unit_bytes) continue;
    const char32_t first = encoding.unit_at(source, 0);
    if (first == kByteOrderMark || (first > 0 && first < 0x80)) return encoding;
  }
  return std::nullopt;
}

void append_utf8(std::string& text, char32_t point) {
  const unsigned tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  const unsigned lead = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(lead | (point >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) text += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
}

std::string decode(std::string_view source, const WideEncoding& encoding) {
  const size_t step = encoding.unit_bytes;
  const auto is_surrogate = [](char32_t unit, char32_t first) { return unit >= first && unit < first + 0x400; };
  std::string text;
  text.reserve(source.size() / step);
  for (size_t i = 0; i + step <= source.size(); i += step) {
    char32_t point = encoding.unit_at(source, i);
    if (is_surrogate(point, 0xD800) && i + (2 * step) <= source.size()) {
      if (const char32_t low = encoding.unit_at(source, i + step); is_surrogate(low, 0xDC00)) {
        point = 0x10000 + ((point - 0xD800) << 10U) + (low - 0xDC00);
        i += step;
      }
    }
    append_utf8(text, point);
  }
  return text;
}

struct Span {
  size_t begin;
  size_t end;
};

// The next line that starts with a fence. No line of MLIR can.
std::optional<Span> next_fence(std::string_view text, size_t from, std::string_view fence) {
  for (size_t at = text.find(fence, from); at != kNowhere;) {
    const size_t before = at == 0 ? kNowhere : text.find_last_not_of(" \t", at - 1);
    const size_t end = std::min(text.find('\n', at), text.size());
    if (before == kNowhere || text[before] == '\n') return Span{at, end};
    at = text.find(fence, end);
  }
  return std::nullopt;
}

int line_of(std::string_view text, size_t position) {
  return static_cast<int>(std::min<int64_t>(std::ranges::count(text.substr(0, position), '\n') + 1, INT32_MAX));
}

// The block that holds the program, among any others that show commands or errors.
std::optional<Span> fenced_block(std::string_view text, std::string_view fence) {
  std::optional<Span> first;
  std::optional<Span> program;
  for (std::optional<Span> opening = next_fence(text, 0, fence); opening;) {
    const std::optional<Span> closing = next_fence(text, opening->end, fence);
    const Span block{opening->end, closing ? closing->begin : text.size()};
    if (!first) first = block;
    const std::string_view contents = text.substr(block.begin, block.end - block.begin);
    if (contents.find("func.func") != kNowhere || contents.find("func @") != kNowhere) {
      if (program) {
        throw SourceError({line_of(text, block.begin), 1}, "got a second Markdown block with a program, expected one");
      }
      program = block;
    }
    opening = closing ? next_fence(text, closing->end, fence) : std::nullopt;
  }
  return program ? program : first;
}

}  // namespace

std::optional<std::string> plain_text(std::string_view source) {
  constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
  std::optional<std::string> changed;
  const auto replace = [&](std::string text) { source = changed.emplace(std::move(text)); };
  if (const std::optional<WideEncoding> encoding = wide_encoding_of(source)) replace(decode(source, *encoding));
  if (source.starts_with(kUtf8Mark)) replace(std::string(source.substr(kUtf8Mark.size())));
  if (source.starts_with("ML") && source.substr(0, 64).find("StableHLO_v") != kNowhere) {
    throw SourceError({1, 1},
                      "got bytecode that was converted as if it were text, as by a shell's '>' on Windows: write its "
                      "bytes to a file that is opened in binary mode");
  }
  if (source.find('\n') == kNowhere && source.find('\r') != kNowhere) {
    std::string text(source);
    std::ranges::replace(text, '\r', '\n');
    replace(std::move(text));
  }
  for (const std::string_view fence : {"```", "~~~"}) {
    if (const std::optional<Span> block = fenced_block(source, fence)) {
      replace(std::string(line_of(source, block->begin) - 1, '\n')
                  .append(source.substr(block->begin, block->end - block->begin)));
      break;
    }
  }
  return changed;
}

}  // namespace steppe::stablehlo
