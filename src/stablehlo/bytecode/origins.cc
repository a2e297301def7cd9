#include "stablehlo/bytecode/origins.h"

#include "stablehlo/bytecode/codes.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {
namespace {

// A longer trace loses its outer frames.
constexpr int kMaxDepth = 128;

std::string_view after_last(std::string_view separator, std::string_view text) {
  const size_t found = text.rfind(separator);
  return found == std::string_view::npos ? text : text.substr(found + separator.size());
}

bool is_installed(std::string_view path) {
  return path.find("/site-packages/") != std::string_view::npos ||
         path.find("/dist-packages/") != std::string_view::npos;
}

}  // namespace

OriginReader::Frame OriginReader::choose(Frame inner, Frame outer) {
  const bool take_outer = !inner.text || (inner.is_installed && outer.text && !outer.is_installed);
  Frame chosen = std::move(take_outer ? outer : inner);
  chosen.is_bare = false;
  return chosen;
}

OriginReader::Frame OriginReader::frame(size_t location, int depth) {
  if (!frames_[location]) {
    if (depth == kMaxDepth) return {};
    frames_[location] = Frame();  // what a location that contains itself finds there
    frames_[location] = decode(location, depth + 1);
  }
  return *frames_[location];
}

OriginReader::Frame OriginReader::decode(size_t location, int depth) {
  Entry entry = container_.attribute(location);
  if (entry.dialect != Dialect::kBuiltin) return {};
  const auto next = [&] { return frame(container_.attribute_index(entry.fields), depth); };
  const auto choose_among = [&](size_t count) {
    Frame best;
    for (; count > 0 && (!best.text || best.is_installed); --count) best = choose(std::move(best), next());
    return best;
  };
  switch (entry.code) {
    case builtin::kFileLocation:
    case builtin::kFileRangeLocation: return decode_file(entry);
    case builtin::kCallSiteLocation: return choose_among(2);
    case builtin::kFusedLocation:
    case builtin::kAnnotatedFusedLocation: return choose_among(entry.fields.count("location"));
    case builtin::kNamedLocation: {
      const std::string_view function = name(entry.fields);
      Frame named = next();
      if (!named.is_bare) return named;
      const std::string text = fmt::format("{} ({})", *named.text, printable(after_last("<locals>.", function)));
      return {std::make_shared<const std::string>(text), named.is_installed};
    }
    default: return {};
  }
}

OriginReader::Frame OriginReader::decode_file(Entry entry) {
  const std::string_view path = name(entry.fields);
  if (entry.code == builtin::kFileRangeLocation && entry.fields.count("number") == 0) return {};
  const std::string text = fmt::format("{}:{}", printable(after_last("/", path)), entry.fields.varint());
  return {std::make_shared<const std::string>(text), is_installed(path), true};
}

std::string_view OriginReader::name(Cursor& fields) {
  Entry entry = container_.attribute(container_.attribute_index(fields));
  if (!entry.is(Dialect::kBuiltin, builtin::kString)) fields.fail_corrupt("a location's name is not a string");
  return container_.string(entry.fields);
}

}  // namespace steppe::stablehlo::bytecode
