#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "stablehlo/op_list.h"
#include "stablehlo/scanner.h"

namespace steppe::stablehlo {

// Collects the text's loc(...) clauses. They are resolved last, since most refer to aliases at the end of the file.
class Origins {
 public:
  // These take loc(...), if it is next: of the op or function at `place`, or of an alias such as #loc1.
  void parse(Scanner& scanner, const Location& place);
  void parse_alias(Scanner& scanner, std::string_view alias);

  // Sets each Location::origin to the innermost frame, and passes over those of installed packages if there is another.
  // A clause that names no file gives none.
  void fill_in(Module& module);

 private:
  struct Frame {
    std::shared_ptr<const std::string> text;
    bool is_installed = false;
    bool has_function = false;
  };

  struct Alias {
    Scanner contents;
    bool visited = false;
    Frame frame;
  };

  void fill_in(Location& place);
  void fill_in(Region& region);
  Frame innermost(Scanner scanner, int depth);
  Frame call_site(Scanner scanner, int depth);
  Frame named_or_file(Scanner scanner, int depth);
  std::shared_ptr<const std::string> shared(const std::string& text);

  std::map<std::pair<int, int>, Scanner> clauses_;
  std::unordered_map<std::string_view, Alias> aliases_;
  std::unordered_map<std::string, std::shared_ptr<const std::string>> texts_;
};

}  // namespace steppe::stablehlo
