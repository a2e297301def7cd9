#pragma once

#include "runtime/executable.h"
#include "runtime/gpu/device.h"

namespace steppe::compiler {

// Made-up arguments and room for the results, where a program runs. They serve any with the same types and device.
class BlankCall {
 public:
  explicit BlankCall(const runtime::Executable& executable);

  // The seconds of one run. A CPU's is stopped at `limit`, or at the probe's deadline.
  double time(const runtime::Executable& executable, runtime::Probe& probe, double limit);

  // The same for a whole run, without the cost of a probe on a CPU.
  double time(const runtime::Executable& executable);

 private:
  double time_on_host(const runtime::Executable& executable, runtime::Probe* probe, double limit);

  std::vector<Array> on_host_;  // the arguments, and then the results
  std::vector<runtime::gpu::DeviceArray> on_device_;
};

}  // namespace steppe::compiler
