// The small linear maps of Winograd's algorithm, which evaluates two polynomials at a few points and interpolates.
#pragma once

#include <vector>

#include "ir/body.h"

namespace steppe::schedule::cpu {

using Matrix = std::vector<std::vector<double>>;

// outputs = result * ((signal * inputs) .* (filter * taps)), with one product for each point.
struct ToomCook {
  // Needs: 4 or 6 points, and fewer taps. It gives points - taps + 1 outputs from `points` inputs.
  ToomCook(int points, int taps);

  Matrix signal;
  Matrix filter;
  Matrix result;
};

// Applies matrices[i] along dimension i of a row-major box of values.
std::vector<ir::ScalarId> transform(ir::Body& body, std::span<const Matrix* const> matrices,
                                    std::vector<ir::ScalarId> values);

}  // namespace steppe::schedule::cpu
