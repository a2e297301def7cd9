#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace steppe::stablehlo {

// The data that a file's dense_resource constants name.
using Resources = std::map<std::string_view, std::shared_ptr<const std::vector<std::byte>>>;

// A cursor over MLIR text. The parser says what kind of token it wants, since `2x3xf32` and `[0]x[1]` split
// differently from other text. It always rests on a token, past spaces and comments. A copy is a bookmark.
class Scanner {
 public:
  explicit Scanner(std::string_view source);

  Location location() const;
  bool at_end() const { return rest_.empty(); }
  bool at(std::string_view text) const { return rest_.starts_with(text); }
  bool at_digit() const;
  std::string_view peek_word() const;  // empty if no word is next

  bool accept(std::string_view punctuation);
  bool accept_word(std::string_view word);
  void expect(std::string_view punctuation);
  void expect_word(std::string_view word);

  // These throw unless such a token is next.
  std::string_view word(std::string_view expected);
  std::string_view string();  // without its quotes, and with its escapes as written
  std::string_view word_or_string(std::string_view expected);
  std::string_view sigil_name(char sigil);  // such as %0, ^bb0 or #loc1, sigil included
  std::string symbol();                     // @name or @"name", giving the name
  std::string_view number();                // decimal or hexadecimal, with its sign, fraction and exponent
  std::int64_t integer();                   // decimal

  // Calls `element` for each item of a list that commas separate, which may be empty.
  template <typename Element>
  void list(std::string_view open, std::string_view close, const Element& element) {
    expect(open);
    if (accept(close)) return;
    do {
      element();
    } while (accept(","));
    if (!accept(close)) fail_expected(fmt::format("',' or '{}'", close));
  }

  void skip_item();      // one token, or a bracket and all up to its partner
  void skip_value();     // items up to a comma or a closing bracket
  void skip_line();      // the items that start on this line
  void skip_location();  // loc(...), if it is next

  [[noreturn]] void fail_expected(std::string_view expected) const;

  const Resources* resources = nullptr;

 private:
  std::string_view take(size_t length);
  void skip_spaces();
  void skip_token();

  std::string_view rest_;
  const char* line_start_;
  std::int64_t line_ = 1;
};

// A quoted symbol's name, with bytes outside printable ASCII escaped as MLIR prints them.
std::string symbol_name(std::string_view quoted);

// The bytes that a quoted string stands for.
std::string unescaped(std::string_view quoted);

}  // namespace steppe::stablehlo
