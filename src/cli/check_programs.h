// One program for each kind of GPU kernel.
#pragma once

#include <string>
#include <vector>

#include "steppe/types.h"

namespace steppe::cli {

struct CheckProgram {
  std::string name;
  std::string small;  // which the reference interpreter runs in about a second
  std::string large;  // which keeps a large GPU busy
};

// Each has one result.
std::vector<CheckProgram> check_programs();

// Gives whether two arrays of this type agree to two digits of the second one's largest element.
std::string closeness_program(const TensorType& flat);

}  // namespace steppe::cli
