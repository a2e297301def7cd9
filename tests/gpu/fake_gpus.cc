// Preloaded, it lets PyTorch trace fake tensors on GPUs that are absent as it would on present ones.
#include <ATen/native/DispatchStub.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <cstdint>
#include <optional>

// Autograd would ask the driver about the streams of an accelerator.
namespace at::accelerator {
// NOLINTBEGIN(readability-identifier-naming): they stand in for PyTorch's own
std::optional<c10::DeviceType> getAccelerator(bool /*checked*/) { return std::nullopt; }
bool isAccelerator(c10::DeviceType /*type*/) { return false; }
// NOLINTEND(readability-identifier-naming)
}  // namespace at::accelerator

// Its real header takes ten times as long to compile, and the choice below reads no argument.
namespace at::native {
DECLARE_DISPATCH(int64_t (*)(), _fused_sdp_choice_stub)
}

// For indexing and autograd.
extern "C" void register_guards() {
  static const c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::CUDA> cuda;
  static const c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::XPU> xpu;
  c10::impl::DeviceGuardImplRegistrar(c10::DeviceType::CUDA, &cuda);
  c10::impl::DeviceGuardImplRegistrar(c10::DeviceType::XPU, &xpu);
}

// Has `scaled_dot_product_attention` of CUDA tensors take this SDPBackend.
extern "C" void choose_attention(int backend) {
  static int chosen;
  chosen = backend;
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr([]() -> int64_t { return chosen; });
}
