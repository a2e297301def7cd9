#include "stablehlo/scanner.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "stablehlo/spelling.h"

namespace steppe::stablehlo {
namespace {

constexpr std::string_view kOpeners = "([{<";
constexpr std::string_view kClosers = ")]}>";
// Text that is copied from a web page is indented with it.
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// <cctype> depends on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }
bool starts_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '.' || c == '$'; }
bool continues_name(char c) { return continues_word(c) || c == '-'; }
bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

size_t end_of_run(std::string_view text, size_t from, bool (*belongs)(char)) {
  while (from < text.size() && belongs(text[from])) ++from;
  return from;
}

int saturate(std::int64_t value) {
  return static_cast<int>(std::min<std::int64_t>(value, std::numeric_limits<int>::max()));
}

}  // namespace

Scanner::Scanner(std::string_view source) : rest_(source), line_start_(source.data()) { skip_spaces(); }

Location Scanner::location() const { return {saturate(line_), saturate(rest_.data() - line_start_ + 1)}; }

bool Scanner::at_digit() const { return !at_end() && is_digit(rest_[0]); }

std::string_view Scanner::peek_word() const {
  if (at_end() || !starts_word(rest_[0])) return {};
  return rest_.substr(0, end_of_run(rest_, 1, continues_word));
}

bool Scanner::accept(std::string_view punctuation) {
  if (!at(punctuation)) return false;
  take(punctuation.size());
  return true;
}

bool Scanner::accept_word(std::string_view word) { return peek_word() == word && accept(word); }

void Scanner::expect(std::string_view punctuation) {
  if (!accept(punctuation)) fail_expected(fmt::format("'{}'", punctuation));
}

void Scanner::expect_word(std::string_view word) {
  if (!accept_word(word)) fail_expected(fmt::format("'{}'", word));
}

std::string_view Scanner::word(std::string_view expected) {
  const size_t length = peek_word().size();
  if (length == 0) fail_expected(expected);
  return take(length);
}

std::string_view Scanner::string() {
  if (!at("\"")) fail_expected("a string");
  bool escaped = false;
  for (size_t i = 1; i < rest_.size() && rest_[i] != '\n'; ++i) {
    if (rest_[i] == '"' && !escaped) return take(i + 1).substr(1, i - 1);
    escaped = !escaped && rest_[i] == '\\';
  }
  throw SourceError(location(), "the string does not end, expected '\"' on its line");
}

std::string_view Scanner::word_or_string(std::string_view expected) { return at("\"") ? string() : word(expected); }

std::string_view Scanner::sigil_name(char sigil) {
  const size_t length = at_end() || rest_[0] != sigil ? 0 : end_of_run(rest_, 1, continues_name);
  if (length < 2) fail_expected(sigil == '%' ? "a value such as %0" : fmt::format("a name such as {}name", sigil));
  return take(length);
}

std::string Scanner::symbol() {
  if (!at("@\"")) return std::string(sigil_name('@').substr(1));
  take(1);
  return symbol_name(string());
}

std::string_view Scanner::number() {
  const size_t start = at("-") ? 1 : 0;
  size_t end = end_of_run(rest_, start, is_digit);
  if (end == start) fail_expected("a number");
  const auto has = [&](size_t position, std::string_view set) {
    return position < rest_.size() && is_one_of(rest_[position], set);
  };
  if (rest_.substr(start).starts_with("0x")) {
    end = end_of_run(rest_, start + 2, is_hex_digit);
    if (end == start + 2) fail_expected("a number");
    return take(end);
  }
  if (has(end, ".")) end = end_of_run(rest_, end + 1, is_digit);
  if (has(end, "eE")) {
    const size_t exponent = end + (has(end + 1, "+-") ? 2 : 1);
    end = end_of_run(rest_, exponent, is_digit);
    if (end == exponent) fail_expected("a number");
  }
  return take(end);
}

std::int64_t Scanner::integer() {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (error == std::errc::result_out_of_range) fail_expected("an integer that fits 64 bits");
  const auto length = static_cast<size_t>(end - rest_.data());
  if (error != std::errc() || rest_.substr(length).starts_with('.')) fail_expected("an integer");
  take(length);
  return value;
}

void Scanner::skip_item() {
  const Location start = location();
  std::string closers;
  do {
    if (at_end() || is_one_of(rest_[0], kClosers)) {
      if (closers.empty()) fail_expected("a value");
      if (at_end() || rest_[0] != closers.back()) {
        fail_expected(fmt::format("'{}' in the brackets opened at {}:{}", closers.back(), start.line, start.column));
      }
      closers.pop_back();
    } else if (is_one_of(rest_[0], kOpeners)) {
      closers += kClosers[kOpeners.find(rest_[0])];
    }
    skip_token();
  } while (!closers.empty());
}

void Scanner::skip_value() {
  do {
    skip_item();
  } while (!at_end() && !at(",") && !is_one_of(rest_[0], kClosers));
}

void Scanner::skip_line() {
  const std::int64_t line = line_;
  while (!at_end() && line_ == line) skip_item();
}

void Scanner::skip_location() {
  if (!accept_word("loc")) return;
  if (!at("(")) fail_expected("'('");
  skip_item();
}

void Scanner::fail_expected(std::string_view expected) const {
  if (at_end()) throw SourceError(location(), "expected {}, got the end of the text", expected);
  const bool is_name = continues_name(rest_[0]) || is_one_of(rest_[0], "%@#^!\"");
  const size_t length = at("->") ? 2 : end_of_run(is_name ? rest_ : std::string_view(), 1, continues_name);
  throw SourceError(location(), "expected {}, got '{}'", expected, printable(rest_.substr(0, length)));
}

std::string_view Scanner::take(size_t length) {
  const std::string_view token = rest_.substr(0, length);
  rest_.remove_prefix(length);
  skip_spaces();
  return token;
}

void Scanner::skip_spaces() {
  while (!at_end()) {
    const char next = rest_[0];
    if (next == '\n') {
      rest_.remove_prefix(1);
      line_start_ = rest_.data();
      ++line_;
    } else if (next == ' ' || next == '\t' || next == '\r' || next == '\f') {
      rest_.remove_prefix(1);
    } else if (at(kNoBreakSpace)) {
      rest_.remove_prefix(kNoBreakSpace.size());
    } else if (at("//")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else {
      return;
    }
  }
}

void Scanner::skip_token() {
  if (at("\"")) {
    string();
  } else if (!accept("->")) {
    take(std::max<size_t>(1, end_of_run(rest_, 0, continues_word)));
  }
}

std::string symbol_name(std::string_view quoted) {
  std::string name;
  for (const unsigned char byte : quoted) {
    name += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:02X}", byte);
  }
  return name;
}

std::string unescaped(std::string_view quoted) {
  std::string bytes;
  for (size_t i = 0; i < quoted.size(); ++i) {
    char byte = quoted[i];
    if (byte == '\\' && i + 2 < quoted.size() && is_hex_digit(quoted[i + 1]) && is_hex_digit(quoted[i + 2])) {
      byte = static_cast<char>(std::stoi(std::string(quoted.substr(i + 1, 2)), nullptr, 16));
      i += 2;
    } else if (byte == '\\' && i + 1 < quoted.size()) {
      byte = quoted[++i];
      if (byte == 'n') byte = '\n';
      if (byte == 't') byte = '\t';
    }
    bytes += byte;
  }
  return bytes;
}

}  // namespace steppe::stablehlo
