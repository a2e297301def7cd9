#pragma once

#include <string>

#include "compiler/pipeline.h"
#include "schedule/schedule.h"

namespace steppe::compiler {

std::string explain(const schedule::Schedule& schedule, const Statistics& statistics, const kernel::CpuTarget& target);

// Such as "AMD EPYC, avx2, 2 threads".
std::string describe(const kernel::CpuTarget& target);

}  // namespace steppe::compiler
