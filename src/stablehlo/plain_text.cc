#include "stablehlo/plain_text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace steppe::stablehlo {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kNowhere = std::string_view::npos;

struct Encoding {
  std::string_view mark;
  const char* name;
};

// The first whose mark starts the text.
constexpr auto kEncodings = std::to_array<Encoding>({{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                     {"\xFF\xFE", "UTF-16LE"},
                                                     {"\xFE\xFF", "UTF-16BE"},
                                                     {"\xEF\xBB\xBF", "UTF-8"},
                                                     {"", "UTF-8"}});

const Encoding& encoding_of(std::string_view source) {
  return *std::ranges::find_if(kEncodings, [&](const Encoding& known) { return source.starts_with(known.mark); });
}

// Gives how many of the bytes are valid, and appends those to `text`, if there is one, as UTF-8.
size_t decode(std::string_view bytes, const char* encoding, std::string* text) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    throw Error(fmt::format("the C library cannot decode {}: {}", encoding, std::strerror(errno)));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* next = const_cast<char*>(bytes.data());
  size_t left = bytes.size();
  std::array<char, 1U << 16U> chunk{};
  for (bool has_more = left > 0; has_more;) {
    char* end = chunk.data();
    size_t room = chunk.size();
    has_more = iconv(converter.get(), &next, &left, &end, &room) != 0 && errno == E2BIG;
    if (text != nullptr) text->append(chunk.data(), end);
  }
  return bytes.size() - left;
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

Location place_of(std::string_view text, size_t position) {
  const std::string_view before = text.substr(0, position);
  const auto from_one = [](size_t count) { return static_cast<int>(std::min<size_t>(count + 1, INT32_MAX)); };
  return {from_one(std::ranges::count(before, '\n')), from_one(position - (before.rfind('\n') + 1))};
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
        throw SourceError({place_of(text, block.begin).line, 1},
                          "got a second Markdown block with a program, expected one");
      }
      program = block;
    }
    opening = closing ? next_fence(text, closing->end, fence) : std::nullopt;
  }
  return program ? program : first;
}

}  // namespace

std::string with_invalid_bytes_escaped(std::string_view source) {
  const auto& [mark, encoding] = encoding_of(source);
  const size_t unit = encoding == "UTF-8"sv ? 1 : mark.size();
  std::string text;
  for (source.remove_prefix(mark.size());; source.remove_prefix(std::min(unit, source.size()))) {
    source.remove_prefix(decode(source, encoding, &text));
    if (source.empty()) break;
    text += fmt::format("\\{:02X}", static_cast<std::uint8_t>(source[0]));
  }
  std::ranges::replace(text, '\0', ' ');
  return text;
}

std::optional<std::string> plain_text(std::string_view source) {
  const auto& [mark, encoding] = encoding_of(source);
  source.remove_prefix(mark.size());
  // Text with weights takes gigabytes, so plain UTF-8 is checked and not copied.
  std::optional<std::string> changed;
  const size_t valid = decode(source, encoding, mark.empty() ? nullptr : &changed.emplace());
  const std::string_view invalid = source.substr(valid);
  source = changed ? std::string_view(*changed) : source.substr(0, valid);

  const auto replace = [&](std::string text) { source = changed.emplace(std::move(text)); };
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
  if (const size_t nul = source.find('\0'); nul != kNowhere) {
    throw SourceError(
        place_of(source, nul),
        "got a NUL byte, as in binary data or in UTF-16 without a byte-order mark: save the text as UTF-8");
  }
  if (!invalid.empty()) {
    throw SourceError(place_of(source, source.size()), "the text is not valid {} at {}: save it as UTF-8", encoding,
                      quote(invalid.substr(0, 4)));
  }
  for (const std::string_view fence : {"```", "~~~"}) {
    if (const std::optional<Span> block = fenced_block(source, fence)) {
      replace(std::string(place_of(source, block->begin).line - 1, '\n')
                  .append(source.substr(block->begin, block->end - block->begin)));
      break;
    }
  }
  return changed;
}

}  // namespace steppe::stablehlo
