// The part of the CUDA driver's interface that Steppe calls, as of CUDA 12.0. Debian has its header only outside its
// main archive, so it is declared here; tests/gpu/test_absent_targets.py holds each line to NVIDIA's.
#pragma once

#include <cstddef>

namespace steppe::runtime::gpu::cuda {

using Result = int;
using Handle = void*;
using Address = unsigned long long;

constexpr Result kSuccess = 0;
constexpr Result kOutOfMemory = 2;
constexpr Result kNoDevice = 100;
constexpr Result kNotReady = 600;
constexpr int kMultiprocessorCount = 16;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kMostSharedBytesOnRequest = 97;
constexpr int kFunctionSharedBytes = 8;
constexpr int kNotCapturing = 0;
constexpr int kRelaxedCapture = 2;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kUntimedEvent = 2;

struct KernelNode {
  Handle function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

// Each returns a Result: its name here, its symbol, and its parameters.
// clang-format off
#define STEPPE_CUDA_FUNCTIONS(visit)                                                                        \
  visit(init, cuInit, unsigned)                                                                             \
  visit(driver_version, cuDriverGetVersion, int*)                                                           \
  visit(error_name, cuGetErrorName, Result, const char**)                                                   \
  visit(error_text, cuGetErrorString, Result, const char**)                                                 \
  visit(device_count, cuDeviceGetCount, int*)                                                               \
  visit(get_device, cuDeviceGet, int*, int)                                                                 \
  visit(device_name, cuDeviceGetName, char*, int, int)                                                      \
  visit(device_attribute, cuDeviceGetAttribute, int*, int, int)                                             \
  visit(device_memory, cuDeviceTotalMem_v2, size_t*, int)                                                   \
  visit(retain_context, cuDevicePrimaryCtxRetain, Handle*, int)                                             \
  visit(push_context, cuCtxPushCurrent_v2, Handle)                                                          \
  visit(pop_context, cuCtxPopCurrent_v2, Handle*)                                                           \
  visit(finish_context, cuCtxSynchronize, void)                                                             \
  visit(allocate, cuMemAlloc_v2, Address*, size_t)                                                          \
  visit(release, cuMemFree_v2, Address)                                                                     \
  visit(upload, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Handle)                                 \
  visit(download, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Handle)                                     \
  visit(copy, cuMemcpyDtoDAsync_v2, Address, Address, size_t, Handle)                                       \
  visit(create_stream, cuStreamCreate, Handle*, unsigned)                                                   \
  visit(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                                     \
  visit(finish_stream, cuStreamSynchronize, Handle)                                                         \
  visit(capture_status, cuStreamIsCapturing, Handle, int*)                                                  \
  visit(load_module, cuModuleLoadData, Handle*, const void*)                                                \
  visit(unload_module, cuModuleUnload, Handle)                                                              \
  visit(get_function, cuModuleGetFunction, Handle*, Handle, const char*)                                    \
  visit(set_attribute, cuFuncSetAttribute, Handle, int, int)                                                \
  visit(launch, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,         \
        unsigned, Handle, void**, void**)                                                                   \
  visit(create_event, cuEventCreate, Handle*, unsigned)                                                     \
  visit(destroy_event, cuEventDestroy_v2, Handle)                                                           \
  visit(record_event, cuEventRecord, Handle, Handle)                                                        \
  visit(query_event, cuEventQuery, Handle)                                                                  \
  visit(finish_event, cuEventSynchronize, Handle)                                                           \
  visit(elapsed_time, cuEventElapsedTime, float*, Handle, Handle)                                           \
  visit(create_graph, cuGraphCreate, Handle*, unsigned)                                                     \
  visit(destroy_graph, cuGraphDestroy, Handle)                                                              \
  visit(add_node, cuGraphAddKernelNode_v2, Handle*, Handle, const Handle*, size_t, const KernelNode*)       \
  visit(instantiate, cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                      \
  visit(destroy_instance, cuGraphExecDestroy, Handle)                                                       \
  visit(update_node, cuGraphExecKernelNodeSetParams_v2, Handle, Handle, const KernelNode*)                  \
  visit(launch_instance, cuGraphLaunch, Handle, Handle)
// clang-format on

}  // namespace steppe::runtime::gpu::cuda
