#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stablehlo/bytecode/container.h"

namespace steppe::stablehlo::bytecode {

// Finds the user's code in the stack trace that a location holds. Each location is decoded once.
class OriginReader {
 public:
  explicit OriginReader(Container& container) : container_(container), frames_(container.attribute_count()) {}

  // "train.py:12 (loss)": the innermost frame outside installed packages, or else the innermost. Null if there is none.
  std::shared_ptr<const std::string> origin(size_t location) { return frame(location, 0).text; }

 private:
  struct Frame {
    std::shared_ptr<const std::string> text;
    bool is_installed = false;
    bool is_bare = false;  // a file and a line, which a name around it completes
  };

  static Frame choose(Frame inner, Frame outer);
  Frame frame(size_t location, int depth);
  Frame decode(size_t location, int depth);
  Frame decode_file(Entry entry);
  std::string_view name(Cursor& fields);

  Container& container_;
  std::vector<std::optional<Frame>> frames_;
};

}  // namespace steppe::stablehlo::bytecode
