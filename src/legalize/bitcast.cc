// Bits are regrouped from the lowest up, so bytes keep their order in memory.
#include "legalize/elementwise.h"
#include "legalize/expansions.h"

namespace steppe::legalize {
namespace {

// The bits of a real value, in the low ones of an unsigned integer.
Value to_word(Value x) {
  const ElementType word = unsigned_type(bit_width(x.element()));
  if (x.element() == ElementType::kBool) return convert(x, word);
  return is_native(x.element()) ? bitcast(x, word) : reinterpret(x, storage_type(x.type()));
}

// Takes the low bits of a word that may have more.
Value from_word(Value word, ElementType type) {
  word = convert(word, unsigned_type(bit_width(type)));
  if (type == ElementType::kBool) return convert(word & 1, type);
  return is_native(type) ? bitcast(word, type) : reinterpret(word, {type, word.shape()});
}

Values regroup(const Values& words, int width, int new_width) {
  Values result;
  if (new_width <= width) {
    for (const Value word : words) {
      for (int shift = 0; shift < width; shift += new_width) result.push_back(shift == 0 ? word : word >> shift);
    }
    return result;
  }
  int shift = 0;
  for (const Value word : words) {
    const Value wide = convert(word, unsigned_type(new_width));
    if (shift == 0) {
      result.push_back(wide);
    } else {
      result.back() = result.back() | (wide << shift);
    }
    shift = (shift + width) % new_width;
  }
  return result;
}

}  // namespace

Values expand_bitcast(const Site& site) {
  const Value x = site.operands[0];
  const ElementType from = x.element();
  const ElementType to = site.results[0].element;
  if (from == to) return {x};

  Values words;
  for (const Value element : bit_width(from) < bit_width(to) ? unstack(x) : Values{x}) {
    if (is_complex(from)) {
      for (const char* part : {"real", "imag"}) words.push_back(to_word(elementwise(part, part_type(from), {element})));
    } else {
      words.push_back(to_word(element));
    }
  }
  words = regroup(words, bit_width(part_type(from)), bit_width(part_type(to)));

  Values elements;
  for (size_t i = 0; i < words.size(); ++i) {
    elements.push_back(from_word(words[i], part_type(to)));
    if (is_complex(to)) {
      elements.back() = elementwise("complex", to, {elements.back(), from_word(words[++i], part_type(to))});
    }
  }
  return {bit_width(from) > bit_width(to) ? stack(elements) : elements[0]};
}

}  // namespace steppe::legalize
