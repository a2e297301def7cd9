#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <random>

#include "stablehlo/programs.h"

namespace steppe::stablehlo {
namespace {

constexpr std::array kPrograms = {kPrettyProgram, kGenericProgram};

// Any other exception than InputError fails the test. Gives whether the source was accepted.
bool read_cleanly(std::string_view source) {
  // With no terminator after the text, a sanitizer sees a read past its end.
  const std::vector<char> exact(source.begin(), source.end());
  const std::string error = error_of({exact.data(), exact.size()});
  if (error.empty()) return true;
  EXPECT_TRUE(std::isdigit(error[0])) << error;
  EXPECT_TRUE(std::ranges::all_of(error, [](char c) { return c >= ' ' && c <= '~'; })) << error;
  EXPECT_LT(error.size(), 1000) << error;
  return false;
}

// Runs of letters, runs of digits, and single other characters.
std::vector<std::string_view> split(std::string_view text) {
  const auto kind = [](unsigned char c) { return (std::isalpha(c) || c == '_' ? 1 : 0) + (std::isdigit(c) ? 2 : 0); };
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    size_t length = 1;
    while (kind(text[0]) != 0 && length < text.size() && kind(text[length]) == kind(text[0])) ++length;
    tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

std::string mutate(std::vector<std::string_view> tokens, std::mt19937& random) {
  constexpr std::array<std::string_view, 9> kNumbers = {
      "0", "1", "2", "-1", "33", "1073741824", "72057594037927936", "9223372036854775807", "-9223372036854775808"};
  const auto any_token = [&]() -> std::string_view& { return tokens[random() % tokens.size()]; };
  const char byte = static_cast<char>(random());
  for (int edits = 1 + static_cast<int>(random() % 2); edits > 0; --edits) {
    std::string_view* token = &any_token();
    switch (random() % 5) {
      case 0: *token = ""; break;
      case 1: *token = {&byte, 1}; break;
      case 2: *token = any_token(); break;
      default:
        while (token->empty() || (*token)[0] < '0' || (*token)[0] > '9') token = &any_token();
        *token = kNumbers[random() % kNumbers.size()];
    }
  }
  std::string text;
  for (const std::string_view token : tokens) text += token;
  return text;
}

TEST(Mutation, TruncatedProgramsAreRejected) {
  for (const std::string_view program : kPrograms) {
    for (size_t length = 0; length <= program.rfind('}'); length += 5) {
      EXPECT_FALSE(read_cleanly(program.substr(0, length))) << "length " << length;
    }
  }
}

TEST(Mutation, EditsGiveAModuleOrAnInputError) {
  constexpr int kSeeds = 1000;
  for (const std::string_view program : kPrograms) {
    const std::vector<std::string_view> tokens = split(program);
    int accepted = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      SCOPED_TRACE(seed);
      std::mt19937 random(seed);
      EXPECT_NO_THROW(accepted += read_cleanly(mutate(tokens, random)) ? 1 : 0);
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, kSeeds / 2);
  }
}

}  // namespace
}  // namespace steppe::stablehlo
