// Says which of the code generator's instruction sets the tests can run on this processor.
#include <fmt/format.h>

#include <string_view>
#include <vector>

#include "codegen/cpu/matrix_permission.h"
#include "kernel/host.h"

int main() {
  namespace kernel = steppe::kernel;
  std::vector<std::string_view> covered;
  std::vector<std::string_view> missed;
  const auto note = [&](std::string_view name, bool runs) { (runs ? covered : missed).push_back(name); };
  note("SSE2", kernel::host_isa() >= kernel::Isa::kSse2);
  note("AVX2", kernel::host_isa() >= kernel::Isa::kAvx2);
  note("AVX-512", kernel::host_isa() >= kernel::Isa::kAvx512);
  const kernel::DotSet dots = kernel::host_dots(kernel::host_isa());
  note("the bfloat16 dot instruction", (dots & bit_of(kernel::Dot::kVdpbf16ps)) != 0);
  note("VNNI", (dots & bit_of(kernel::Dot::kVpdpbusd)) != 0);
  note("AMX", (dots & kernel::kMatrixDots) != 0 && !steppe::codegen::request_matrix_registers());
  if (missed.empty()) missed.emplace_back("none");
  fmt::print("Instruction sets of {}\n  covered: {}\n  NOT covered: {}\n",
             kernel::host_target(kernel::host_isa(), 1).processor, fmt::join(covered, ", "), fmt::join(missed, ", "));
}
