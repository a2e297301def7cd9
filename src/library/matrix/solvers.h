// Dense linear algebra. import/matrix_routines.cc has each routine's types and parameters, which follow LAPACK's.
#pragma once

#include "library/matrix/problem.h"

namespace steppe::library {

// elimination.cc
extern const Solvers kCholesky, kLu, kPivotsToPermutation, kTriangularSolve, kTridiagonalSolve;
// reflections.cc
extern const Solvers kQr, kPivotedQr, kHouseholderProduct, kHouseholderMultiply, kHessenberg, kTridiagonal;
// spectra.cc
extern const Solvers kEigh, kSvd, kEig, kSchur;

}  // namespace steppe::library
