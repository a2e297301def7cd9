// Bytecode that no writer would produce, put together here.
#include <gmock/gmock.h>

#include "stablehlo/bytecode/codes.h"
#include "stablehlo/programs.h"

namespace steppe::stablehlo::bytecode {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Each in the longest form.
std::string varints(std::initializer_list<uint64_t> values) {
  std::string bytes;
  for (const uint64_t value : values) {
    bytes += '\0';
    for (int i = 0; i < 8; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

std::string sized(const std::string& bytes) { return varints({bytes.size()}) + bytes; }
std::string section(char id, const std::string& bytes) { return id + sized(bytes); }

// A function `main` without arguments or results, whose ops a test supplies.
struct Draft {
  enum Op : std::uint8_t { kFunction, kReturn, kConstant, kCase };
  static constexpr uint64_t kBool = 0;

  std::vector<std::string> strings = {"vhlo", "builtin", "main", "func_v1", "return_v1", "constant_v1", "case_v1"};
  std::vector<std::string> types = {varints({0}), varints({vhlo::kFunctionType, 0, 0})};
  std::vector<std::pair<uint64_t, std::string>> attributes = {
      {0, varints({vhlo::kArray, 0})}, {0, varints({vhlo::kType, 1})}, {0, varints({vhlo::kString, 2})}};
  std::vector<std::string> properties = {varints({0, 1, 0, 2, 2})};

  uint64_t type(std::string bytes) {
    types.push_back(std::move(bytes));
    return types.size() - 1;
  }
  uint64_t booleans(uint64_t count) { return type(varints({vhlo::kTensorType, 1, 2 * count, kBool})); }

  uint64_t builtin_attribute(std::string bytes) {
    attributes.emplace_back(1, std::move(bytes));
    return attributes.size() - 1;
  }
  uint64_t frame(std::string path, uint64_t line) {
    strings.push_back(std::move(path));
    const uint64_t name = builtin_attribute(varints({builtin::kString, strings.size() - 1}));
    return builtin_attribute(varints({builtin::kFileLocation, name, line, 0}));
  }

  std::string constant(uint64_t tensor, const std::string& data, uint64_t location = 0) {
    attributes.emplace_back(0, varints({vhlo::kTensor, tensor}) + sized(data));
    properties.push_back(varints({attributes.size() - 1}));
    return varints({kConstant}) + '\x42' + varints({location, properties.size() - 1, 1, tensor});
  }

  static std::string region(const std::string& op, uint64_t copies, uint64_t values) {
    return varints({1, values, 2 * (copies + 1)}) + repeated(op, static_cast<int>(copies)) + varints({kReturn}) + '\0' +
           varints({0});
  }

  std::string with_body(const std::string& body) const {
    std::string text = varints({strings.size()});
    for (size_t i = strings.size(); i > 0; --i) text += varints({strings[i - 1].size() + 1});
    for (const std::string& string : strings) text += string + '\0';
    std::string sizes = varints({attributes.size(), types.size()});
    std::string data;
    const auto add = [&](uint64_t dialect, const std::string& bytes) {
      sizes += varints({dialect, 1, (2 * bytes.size()) + 1});
      data += bytes;
    };
    for (const auto& [dialect, bytes] : attributes) add(dialect, bytes);
    for (const std::string& bytes : types) add(0, bytes);
    std::string lists = varints({properties.size()});
    for (const std::string& list : properties) lists += sized(list);
    const std::string ops = varints({2, kFunction}) + '\x50' + varints({0, 0, 3}) + section(4, body);
    return "ML\xEFR" + varints({6}) + '\0' + section(0, text) + section(1, varints({2, 0, 2, 4, 0, 4, 6, 8, 10, 12})) +
           section(2, data) + section(3, sizes) + section(4, ops) + section(8, lists);
  }

  std::string with_value(const std::string& op, uint64_t copies = 1) const {
    return with_body(region(op, copies, copies));
  }
};

std::vector<int> booleans_of(uint64_t count, const std::string& data) {
  Draft draft;
  const Module module = read_module(draft.with_value(draft.constant(draft.booleans(count), data)));
  std::vector<int> values;
  for (const std::byte byte : *module.main().body.ops[0].literal("value").bytes)
    values.push_back(static_cast<int>(byte));
  return values;
}

std::string origin_of(Draft draft, uint64_t location) {
  const Module module = read_module(draft.with_value(draft.constant(draft.booleans(1), "\x01", location)));
  const auto& origin = module.main().body.ops[0].location.origin;
  return origin ? *origin : "none";
}

TEST(BytecodeLimits, BooleansInEachPacking) {
  EXPECT_THAT(booleans_of(3, "\x05"), ElementsAre(1, 0, 1));
  EXPECT_THAT(booleans_of(3, std::string("\x01\x00\xFF", 3)), ElementsAre(1, 0, 1));
  EXPECT_THAT(booleans_of(9, "\x81\x01"), ElementsAre(1, 0, 0, 0, 0, 0, 0, 1, 1));
  EXPECT_THAT(booleans_of(uint64_t{1} << 50, "\xFF"), ElementsAre(1));
}

TEST(BytecodeLimits, OpsShareOneCopyOfAConstant) {
  Draft draft;
  const Module module = read_module(draft.with_value(draft.constant(draft.booleans(16), "ab"), 2));
  const std::vector<Op>& ops = module.main().body.ops;
  EXPECT_EQ(ops[0].literal("value").bytes, ops[1].literal("value").bytes);
}

TEST(BytecodeLimits, AbsurdSizes) {
  Draft draft;
  EXPECT_THAT(error_of(draft.with_value(draft.constant(draft.booleans(uint64_t{1} << 50), "ab"))),
              HasSubstr("a constant has 2 bytes, expected 1125899906842624"));
  EXPECT_THAT(error_of(draft.with_value(draft.constant(draft.booleans(uint64_t{1} << 60), "a"))),
              HasSubstr("is too large"));
  EXPECT_THAT(error_of(draft.with_body(Draft::region("", 0, uint64_t{1} << 40))),
              HasSubstr("got 1099511627776 values, but the op section has only"));
  EXPECT_THAT(error_of(draft.with_value(draft.constant(draft.type(varints({vhlo::kTensorType, 1000})), "a"))),
              HasSubstr("got 1000 axes, expected at most 32"));
}

TEST(BytecodeLimits, DeepRegions) {
  std::string body = Draft::region("", 0, 0);
  for (int i = 0; i < 1000; ++i) body = Draft::region(varints({Draft::kCase}) + '\x10' + varints({0, 2}) + body, 1, 0);
  EXPECT_THAT(error_of(Draft().with_body(body)), HasSubstr("regions nest too deeply"));
}

TEST(BytecodeLimits, TuplesThatUnfold) {
  const auto doubled = [](int levels, uint64_t copies) {
    Draft draft;
    uint64_t type = draft.booleans(1);
    for (int i = 0; i < levels; ++i) type = draft.type(varints({vhlo::kTupleType, 2, type, type}));
    return error_of(draft.with_value(varints({Draft::kCase}) + '\x02' + varints({0, 1, type}), copies));
  };
  EXPECT_THAT(doubled(60, 1), HasSubstr("the tuple is too large"));
  EXPECT_THAT(doubled(1000, 1), HasSubstr("tuples nest too deeply"));
  EXPECT_THAT(doubled(12, 1000), HasSubstr("it unfolds to more than"));

  Draft draft;
  const uint64_t itself = draft.type(varints({vhlo::kTupleType, 1, draft.types.size()}));
  EXPECT_THAT(error_of(draft.with_value(draft.constant(itself, "a"))), HasSubstr("tuples nest too deeply"));
}

TEST(BytecodeLimits, OriginsPreferTheUsersCodeAndSurviveAnyTrace) {
  Draft draft;
  const auto call = [&](uint64_t callee, uint64_t caller) {
    return draft.builtin_attribute(varints({builtin::kCallSiteLocation, callee, caller}));
  };
  const uint64_t library = draft.frame("/lib/site-packages/optax/update.py", 7);
  const uint64_t user = draft.frame("/home/train\n.py", 12);
  const uint64_t mixed = call(library, call(user, draft.frame("main.py", 3)));
  const uint64_t itself = call(draft.attributes.size(), draft.attributes.size());
  uint64_t deep = user;
  for (int i = 0; i < 20000; ++i) deep = call(library, deep);
  EXPECT_EQ(origin_of(draft, mixed), "train\\x0A.py:12");
  EXPECT_EQ(origin_of(draft, itself), "none");
  EXPECT_EQ(origin_of(draft, deep), "update.py:7");
}

}  // namespace
}  // namespace steppe::stablehlo::bytecode
