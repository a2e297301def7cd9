// A sum of products of narrow numbers, written for the dot instructions that could take it.
#pragma once

#include "schedule/cpu/nest.h"

namespace steppe::schedule::cpu {

// Where the lanes may run along any axis, the sum is over words, which each hold a few neighbouring terms of one
// reduction axis. The factors then have the sum's type in name only, and their "product" stands for the instruction's.
struct DotForm {
  ir::Compute compute;
  DotUse use;
};

// For the fastest of those instructions in vectors, and last for one in matrix registers.
std::vector<DotForm> dot_forms(const ir::Compute& flat, kernel::DotSet dots, AxisSet in_windows);

}  // namespace steppe::schedule::cpu
